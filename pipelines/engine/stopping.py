"""Keeps what a driver has started elsewhere from outliving it."""

import functools
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import grpc


@contextmanager
def interrupted_by_sigterm() -> Iterator[None]:
    """Treats a scheduler's SIGTERM as Ctrl-C, which cancels the cluster's job. A program's own handler is kept."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
        yield


@contextmanager
def stopping_job_server(runner: Any) -> Iterator[None]:
    """Stops the job server, if the runner starts one. Beam leaves that to `atexit`, which the command skips."""
    with ExitStack() as stack:
        if make_server := getattr(runner, "default_job_server", None):

            def make_and_note(options: Any) -> Any:
                _hush_workers()
                stack.callback((server := make_server(options)).stop)
                return server

            runner.default_job_server = make_and_note
        yield


@functools.cache
def _hush_workers() -> None:
    """Keeps Beam's workers in this process from printing a traceback when their job server has gone."""
    report = threading.excepthook

    def report_others(failure: Any) -> None:
        is_beams = failure.thread and failure.thread.name.startswith(("run_worker_", "read_grpc_client_inputs"))
        if not (is_beams and isinstance(failure.exc_value, grpc.RpcError)):
            report(failure)

    threading.excepthook = report_others
