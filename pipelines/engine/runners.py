"""Sets up Beam's runners, and keeps the traps of each in one place."""

import argparse
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions, _BeamArgumentParser
from apache_beam.runners.portability.fn_api_runner.fn_runner import FnApiRunner
from apache_beam.runners.runner import create_runner

from ...store.errors import InputError, RunError
from ...store.process import cores
from ..settings import RunnerSettings
from .distributed import Mailbox, Steps
from .local import fused
from .progress import Progress, Watcher
from .steps import Stepped

J = TypeVar("J", bound=Stepped)
_DASK = "apache_beam.runners.dask.dask_runner.DaskRunner"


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
    spread: Callable[[], beam.PTransform] = beam.Reshuffle  # deals a step's tasks out to the workers
    gather: Callable[[], beam.PTransform] = lambda: beam.CombineGlobally(_any_one).without_defaults()

    def run(self, job: J, progress: Progress | None) -> J:
        """Runs all of a job's steps as one Beam pipeline, and returns the job as they left it."""
        watcher = Watcher(job.executor.work, progress)
        try:
            with watcher.watching():
                pipeline = beam.Pipeline(self.make(), self.options)
                if self.one_process:
                    with fused(job, watcher, pipeline):
                        _run(pipeline)
                    return job
                steps = Steps(Mailbox(job.executor.work))
                steps.start(job, pipeline, self.spread, self.gather)
                _run(pipeline)
                return steps.finished(job)
        except Exception as error:
            raise _cause(error) from error


def _any_one(names: Iterable[str]) -> str:
    return max(names, default="")


def _run(pipeline: beam.Pipeline) -> None:
    result = pipeline.run()
    try:
        result.wait_until_finish()
    finally:
        if client := getattr(result, "client", None):  # the Dask runner opens one a pipeline
            client.close()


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
    """Returns Beam's own batch engine, which opens no port. `DirectRunner` would first download Prism."""
    options = _checked([f"--direct_num_workers={settings.workers or 0}", *beam_args])
    direct = options.view_as(DirectOptions)
    workers, one_process = direct.direct_num_workers or cores(), direct.direct_running_mode != "multi_processing"
    direct.direct_num_workers = 1 if one_process else workers
    return Runner(FnApiRunner, options, workers, one_process)


def _dask(settings: RunnerSettings, beam_args: Sequence[str]) -> Runner:
    try:
        from apache_beam.runners.dask.dask_runner import DaskOptions, DaskRunner
        from distributed import Client

        from .on_dask import Repartition
    except ImportError:
        raise InputError("the Dask runner needs tagmine's `dask` extra") from None
    options = _checked([*beam_args, f"--runner={_DASK}"])
    dask = options.view_as(DaskOptions)
    dask.npartitions, dask.partition_size = None, 1  # else Beam warns of its default
    if not (dask.address or dask.scheduler_file):
        raise InputError("the Dask runner needs a cluster: give --dask_client_address")
    try:
        with Client(dask.address, scheduler_file=dask.scheduler_file, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=600)
            threads: Any = client.nthreads()
    except OSError as error:
        raise RunError(f"cannot use the Dask cluster: {error}") from None
    workers = settings.workers or sum(threads.values())
    return Runner(
        DaskRunner,
        options,
        workers,
        one_process=False,
        spread=lambda: Repartition(4 * workers),  # so that an idle worker finds some to take over
        gather=lambda: Repartition(1) | beam.CombineGlobally(_any_one).without_defaults(),
    )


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
