"""Implements `crawl`, which only fetches the images."""

from collections.abc import Sequence

from ..store import files
from ..store.options import check
from ..store.snapshot import MODEL, Snapshot
from ..store.upkeep.publishing import ModelSource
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
    """Fetches the images of `source`, and publishes `images/`. An index in `out` stays published."""
    check(settings)
    inputs = find_inputs({"reference": source}, settings)
    return run_job("crawl", out, inputs, settings, beam_args, progress, _crawl)


def _crawl(job: Job) -> Snapshot:
    catalog = job.load(read_rows(job.executor, job.inputs, job.settings))
    tables, model, facts = {}, None, {}
    if job.earlier and (run := job.earlier.last_run()).manifest["command"] != "crawl":
        tables, facts = run.folders, {"run": run.manifest}
        if own := tables.pop(MODEL, None):
            model = ModelSource(files.read_bytes(own[0]), own[1:])
    return job.publish({**tables, "images": table_files(catalog.images)}, model, facts)
