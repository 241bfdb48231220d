"""Sets up Beam's runners, and keeps the traps of each in one place."""

import argparse
import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import (
    DirectOptions,
    FlinkRunnerOptions,
    PipelineOptions,
    PortableOptions,
    WorkerOptions,
    _BeamArgumentParser,
)
from apache_beam.runners.portability.fn_api_runner.fn_runner import FnApiRunner
from apache_beam.runners.runner import create_runner

from ...store.errors import InputError, RunError
from ...store.process import cores
from ..settings import RunnerSettings
from .distributed import Mailbox, Steps
from .failures import cause
from .local import fused
from .progress import Progress, Watcher
from .steps import Stepped
from .stopping import interrupted_by_sigterm, stopping_job_server

_DASK = "apache_beam.runners.dask.dask_runner.DaskRunner"
_HOUR = 3_600_000  # in milliseconds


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

    def run[J: Stepped](self, job: J, progress: Progress | None) -> J:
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
                with interrupted_by_sigterm(), stopping_job_server(pipeline.runner):
                    _run(pipeline)
                return steps.finished(job)
        except Exception as error:
            if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):  # Beam wraps it within a transform
                raise KeyboardInterrupt from None
            raise cause(error) from error


def _any_one(names: Iterable[str]) -> str:
    return max(names, default="")


def _run(pipeline: beam.Pipeline) -> None:
    result = pipeline.run()
    try:
        result.wait_until_finish()
    except BaseException:
        with suppress(Exception):  # it has ended already, or its runner cannot cancel
            result.cancel()
        raise
    finally:
        if client := getattr(result, "client", None):  # the Dask runner opens one a pipeline
            client.close()


def make_runner(settings: RunnerSettings, beam_args: Sequence[str]) -> Runner:
    name = settings.runner.lower().rpartition(".")[2].removesuffix("runner")
    if name in ("direct", "fnapi"):
        return _direct(settings, beam_args)
    if name == "dask":
        return _dask(settings, beam_args)
    if name == "flink" and not _has_job_server(PipelineOptions(list(beam_args))):
        return _flink(settings, beam_args)
    if name == "spark":  # else it ends the Python workers after every step, and they load the model again
        beam_args = [f"--environment_cache_millis={_HOUR}", *beam_args]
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
        from apache_beam.runners.dask.dask_runner import DaskOptions
        from distributed import Client

        from .on_dask import Repartition, UnfusedDaskRunner
    except ImportError:
        raise InputError("the Dask runner needs Dask: in tagmine's clone, run pip install '.[dask]'") from None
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
        UnfusedDaskRunner,
        options,
        workers,
        one_process=False,
        spread=lambda: Repartition(4 * workers),  # so that an idle worker finds some to take over
        gather=lambda: Repartition(1) | beam.CombineGlobally(_any_one).without_defaults(),
    )


def _has_job_server(options: PipelineOptions) -> bool:
    """Says whether a Flink job goes through Beam's Java job server, and not straight to a cluster."""
    portable, master = options.view_as(PortableOptions), options.view_as(FlinkRunnerOptions).flink_master
    return bool(portable.job_endpoint or master == "[local]" or (master == "[auto]" and portable.environment_type))


def _flink(settings: RunnerSettings, beam_args: Sequence[str]) -> Runner:
    """Returns a runner that takes the cluster's free slots, and uses the worker pool beside each task manager."""
    from .on_flink import ClusterRunner

    given = ["--job_name=tagmine", "--flink_submit_uber_jar", *beam_args, "--runner=FlinkRunner"]
    options = _checked(given, java_options=True)
    flink, portable = options.view_as(FlinkRunnerOptions), options.view_as(PortableOptions)
    if flink.flink_master == "[auto]":
        raise InputError("the Flink runner needs a cluster: give --flink_master")
    if (jar := flink.flink_job_server_jar) and "://" not in jar and not os.path.isfile(jar):
        raise InputError(f"--flink_job_server_jar names no file: {jar}")
    if not (portable.environment_type or options.view_as(WorkerOptions).sdk_container_image):
        portable.environment_type = "EXTERNAL"  # Beam would start its own Docker image, which lacks tagmine
        portable.environment_config = portable.environment_config or "localhost:50000"
    master = flink.flink_master
    if flink.parallelism < 1:
        slots = ClusterRunner(master).free_slots()
        if not slots:
            raise RunError("the Flink cluster has no free slot: start task managers, or give --parallelism to wait")
        flink.parallelism = min(slots, settings.workers or slots)
    return Runner(lambda: ClusterRunner(master), options, settings.workers or flink.parallelism, one_process=False)


def _checked(arguments: list[str], *, java_options: bool = False) -> PipelineOptions:
    """Parses Beam's options and refuses unknown ones. Beam would ignore them, and so hide a misspelt one of ours.

    A Java runner has options that Python does not know. Those have underscores, which none of ours has.
    """
    parser = _BeamArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False, conflict_handler="resolve")
    for group in PipelineOptions.__subclasses__():
        group._add_argparse_args(parser)
    try:
        unknown = parser.parse_known_args(arguments)[1]
    except argparse.ArgumentError as error:
        raise InputError(str(error)) from None
    if java_options:
        unknown = [word for word in unknown if re.fullmatch(r"--[^_=]*(=.*)?", word)]
    if unknown:
        raise InputError(f"unknown option or argument {unknown[0]}")
    return _Options(arguments)
