"""Sets up Beam's runners, and keeps the traps of each in one place."""

import argparse
import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions, _BeamArgumentParser
from apache_beam.runners.portability.fn_api_runner.fn_runner import FnApiRunner
from apache_beam.runners.runner import create_runner

from ...store.errors import InputError, RunError
from ...store.process import cores
from ..settings import RunnerSettings
from .stage import Output, Stage

_DASK = "apache_beam.runners.dask.dask_runner.DaskRunner"
# Beam warns that threads give no parallelism. Ours do: the work is in libraries that release the GIL.
logging.getLogger(FnApiRunner.__module__).addFilter(lambda record: "direct_num_workers is not" not in str(record.msg))


class _Options(PipelineOptions):
    """Caches the views of Beam's options. Beam would parse the command line again for each of a pipeline's dozens."""

    def view_as(self, cls: Any) -> Any:
        views = self.__dict__.setdefault("_views", {})
        if cls not in views:
            views[cls] = super().view_as(cls)
        return views[cls]


@dataclass(frozen=True)
class Runner:
    make: Callable[[], Any]
    options: PipelineOptions
    workers: int
    one_process: bool

    def run(self, tasks: Sequence[Any], stage: Stage, record: Callable[[Output], None]) -> None:
        """Runs a stage's tasks, and calls `record` with each output.

        The pipeline has one terminal and takes its parallelism from `Create`, which is all that every runner gets
        right. A lone task that would run in this process anyway is called directly, which saves building the pipeline.
        """
        try:
            if self.one_process and len(tasks) == 1:
                return record(stage.output_of(tasks[0]))
            pipeline = beam.Pipeline(self.make(), self.options)
            _ = (
                pipeline
                | "Tasks" >> beam.Create(tasks, reshuffle=len(tasks) > 1)
                | stage
                | "Record" >> beam.Map(record)
            )
            result = pipeline.run()
            try:
                result.wait_until_finish()
            finally:
                if client := getattr(result, "client", None):  # the Dask runner opens one a pipeline
                    client.close()
        except Exception as error:
            raise _cause(error) from error


def _cause(error: Exception) -> Exception:
    """Recovers a worker's exception, which reaches the driver with Beam's additions, or only as a traceback's text."""
    text = re.sub(r" \[while running '.*", "", str(error))
    if isinstance(error, InputError | RunError):
        return type(error)(text)
    if ours := re.findall(r"errors\.(InputError|RunError): (.*)", text):
        kind, message = ours[-1]
        return InputError(message) if kind == "InputError" else RunError(message)
    lines = text.strip().splitlines() or [""]
    return RunError(lines[-1] if "Traceback" in text else f"{type(error).__name__}: {lines[0]}")


def make_runner(settings: RunnerSettings, beam_args: Sequence[str]) -> Runner:
    name = settings.runner.lower().rpartition(".")[2].removesuffix("runner")
    if name in ("direct", "fnapi"):
        return _direct(settings, beam_args)
    if name == "dask":
        return _dask(settings, beam_args)
    try:
        create_runner(settings.runner)
    except (ValueError, ImportError) as error:
        raise InputError(f"cannot use the runner {settings.runner}: {str(error).splitlines()[0]}") from None
    options = PipelineOptions([*beam_args, f"--runner={settings.runner}"])
    return Runner(lambda: create_runner(settings.runner), options, settings.workers or cores(), one_process=False)


def _direct(settings: RunnerSettings, beam_args: Sequence[str]) -> Runner:
    """Returns Beam's own batch engine on threads, which opens no port. `DirectRunner` would first download Prism."""
    options = _checked([f"--direct_num_workers={settings.workers or 0}", *beam_args])
    direct = options.view_as(DirectOptions)
    direct.direct_num_workers = direct.direct_num_workers or cores()
    return Runner(FnApiRunner, options, direct.direct_num_workers, direct.direct_running_mode != "multi_processing")


def _dask(settings: RunnerSettings, beam_args: Sequence[str]) -> Runner:
    try:
        from apache_beam.runners.dask.dask_runner import DaskOptions, DaskRunner
        from distributed import Client
    except ImportError:
        raise InputError("the Dask runner needs tagmine's `dask` extra") from None
    options = _checked([*beam_args, f"--runner={_DASK}"])
    dask = options.view_as(DaskOptions)
    dask.npartitions, dask.partition_size = None, 1  # else 128 tasks go to one worker
    if not (dask.address or dask.scheduler_file):
        raise InputError("the Dask runner needs a cluster: give --dask_client_address")
    try:
        with Client(dask.address, scheduler_file=dask.scheduler_file, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=600)
            threads: Any = client.nthreads()
    except OSError as error:
        raise RunError(f"cannot use the Dask cluster: {error}") from None
    return Runner(DaskRunner, options, settings.workers or sum(threads.values()), one_process=False)


def _checked(arguments: list[str]) -> PipelineOptions:
    """Parses Beam's options and refuses unknown ones. Beam would ignore them, and so hide a misspelt one of ours."""
    parser = _BeamArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False, conflict_handler="resolve")
    for group in PipelineOptions.__subclasses__():
        group._add_argparse_args(parser)
    try:
        unknown = parser.parse_known_args(arguments)[1]
    except argparse.ArgumentError as error:
        raise InputError(str(error)) from None
    if unknown:
        raise InputError(f"unknown option or argument {unknown[0]}")
    return _Options(arguments)
