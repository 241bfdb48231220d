"""The job that only fetches."""

from collections.abc import Sequence

from ..store.options import check
from ..store.snapshot import Snapshot
from .engine.executor import Progress
from .lifecycle import DEFAULTS, Job, Location, find_inputs, run_job, table_files
from .settings import Settings
from .stages.read import read_rows


def crawl(
    source: Location,
    *,
    out: Location,
    settings: Settings = DEFAULTS,
    beam_args: Sequence[str] = (),
    progress: Progress | None = None,
) -> Snapshot:
    """Fetch, and publish `images/`. An index in `out` stays published."""
    check(settings)
    inputs = find_inputs({"reference": source}, settings)
    return run_job("crawl", out, inputs, settings, beam_args, progress, _crawl)


def _crawl(job: Job) -> Snapshot:
    catalog = job.load(read_rows(job.executor, job.inputs, job.settings))
    tables, facts = {}, {}
    if job.earlier and (run := job.earlier.last_run()).manifest["command"] == "run":
        tables = {name: run.locations(name) for name in run.manifest["files"]}
        facts = {"run": run.manifest}
    return job.publish({**tables, "images": table_files(catalog.images)}, facts)
