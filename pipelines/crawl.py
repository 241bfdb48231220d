"""The job that only fetches."""

from collections.abc import Sequence

from ..store.options import check
from ..store.snapshot import Snapshot
from .engine.executor import Progress
from .lifecycle import DEFAULTS, Location, find_inputs, open_job, table_files
from .settings import Settings
from .stages.prune import prune_crawl
from .stages.read import read_rows


def crawl(
    source: Location,
    *,
    out: Location,
    settings: Settings = DEFAULTS,
    beam_args: Sequence[str] = (),
    progress: Progress | None = None,
) -> Snapshot:
    """Fetch, and publish `images/`. No picture in `out` is dropped, and an index there stays published."""
    check(settings)
    inputs = find_inputs({"reference": source}, settings)
    with open_job(out, inputs, settings, beam_args, progress) as job:
        catalog = job.load(read_rows(job.executor, inputs, settings), keeps_unused=True)
        tables, facts = {}, {}
        if job.earlier and (run := job.earlier.last_run()).manifest["command"] == "run":
            tables = {name: run.locations(name) for name in run.manifest["files"]}
            facts = {"run": run.manifest}
        snapshot = job.publish("crawl", {**tables, "images": table_files(catalog.images)}, facts)
        if job.prune_snapshots(snapshot):
            prune_crawl(job.executor)
        return snapshot
