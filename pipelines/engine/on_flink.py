"""Runs a pipeline on a Flink cluster through its REST API, so that the driver needs no Java.

Beam packs the pipeline into a jar and uploads it. Following and cancelling the job are done here, since Beam asks for
both in ways that Flink 2 does not answer.
"""

import os
import time
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import requests
from apache_beam.options.pipeline_options import FlinkRunnerOptions, PipelineOptions
from apache_beam.portability.api import beam_job_api_pb2
from apache_beam.runners.portability.flink_runner import FlinkRunner
from apache_beam.runners.portability.flink_uber_jar_job_server import FlinkBeamJob, FlinkUberJarJobServer

from ...store.errors import RunError
from .failures import last_error, our_error

# Without checkpoints, Flink gives up at the first lost task manager. A restart skips the tasks that have finished.
RESTARTS = {
    "restart-strategy.type": "fixed-delay",
    "restart-strategy.fixed-delay.attempts": "10",
    "restart-strategy.fixed-delay.delay": "5 s",
}
_PATIENCE = 120  # seconds for which the job manager may not answer while a job runs


class ClusterRunner(FlinkRunner):
    def __init__(self, master: str) -> None:
        super().__init__()
        self._master = self.add_http_scheme(master).rstrip("/")

    def free_slots(self) -> int:
        return _ask(self._master, requests.get, "v1/overview")["slots-available"]

    def default_job_server(self, options: PipelineOptions) -> Any:
        options.view_as(FlinkRunnerOptions).flink_master = "[auto]"  # the jar is run by the cluster itself
        return _JobServer(self._master, options)


class _JobServer(FlinkUberJarJobServer):
    def __init__(self, master: str, options: PipelineOptions) -> None:
        super().__init__(master, options)
        os.rmdir(self._temp_dir)  # Beam neither uses nor removes it

    def create_beam_job(self, job_id: str, job_name: str, pipeline: Any, options: Any) -> Any:
        return _Job(self._master_url, self.executable_jar(), job_id, job_name, pipeline, options, self._artifact_port)


class _Job(FlinkBeamJob):
    _flink_job_id = None

    def request(self, method: Any, path: str, expected_status: int = 200, **kwargs: Any) -> Any:
        if path.endswith("/run"):
            kwargs["json"]["flinkConfiguration"] = RESTARTS
        return _ask(self._master_url, method, path, **kwargs)

    def run(self) -> None:
        """Submits the job. An interrupt waits for Flink's answer, which says what there is to cancel."""
        try:
            with ThreadPoolExecutor(1) as pool:
                pool.submit(super().run).result()
        except BaseException:
            with suppress(RunError):
                self.cancel()
            raise
        finally:
            Path(self._jar).unlink(missing_ok=True)
            self.delete_jar()  # the job has a copy of its own

    def cancel(self) -> None:
        if self._flink_job_id:
            self.request(requests.patch, f"v1/jobs/{self._flink_job_id}")

    def get_message_stream(self) -> Generator[Any]:
        yield from ()

    def get_state_stream(self) -> Generator[Any]:
        """Yields the job's state every second, and raises its failure. No restart would mend one of our own errors."""
        yield from self._state_history
        answered = time.monotonic()
        while True:
            try:
                state = self.get_state()
                history = self.request(requests.get, f"v1/jobs/{self._flink_job_id}/exceptions")["exceptionHistory"]
            except RunError:
                if time.monotonic() > answered + _PATIENCE:
                    raise
            else:
                answered, traces = time.monotonic(), [entry["stacktrace"] for entry in history["entries"]]
                if ours := our_error("\n".join(traces)):
                    raise ours
                if state[0] == beam_job_api_pb2.JobState.CANCELLED:
                    raise RunError("the job was cancelled on Flink; the same command carries on from here")
                if state[0] == beam_job_api_pb2.JobState.FAILED:
                    raise RunError(f"the job failed on Flink: {last_error(traces[0] if traces else '')}")
                yield state
            time.sleep(1)


def _ask(master: str, method: Any, path: str, **more: Any) -> Any:
    try:
        response = method(f"{master}/{path}", timeout=(10, 300), **more)
        answer = response.json()
    except requests.RequestException as error:
        raise RunError(f"no Flink cluster answers at {master}: {type(error).__name__}") from None
    if not response.ok:
        trace = "\n".join(answer.get("errors", ())).removesuffix("End of exception on server side>")
        raise RunError(f"Flink refused {path}: {last_error(trace)}")
    return answer
