"""Implements `crawl`, which only fetches the images."""

from collections.abc import Callable, Sequence

from ..store import files
from ..store.options import check
from ..store.snapshot import MODEL, Snapshot
from ..store.upkeep.publishing import ModelSource
from .engine.progress import Progress
from .lifecycle import DEFAULTS, Draft, Location, find_inputs, run_job, table_files
from .loading import Loading
from .settings import Settings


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
    return run_job("crawl", out, inputs, settings, beam_args, progress, lambda job: _Crawl(job).steps())


class _Crawl(Loading):
    def steps(self) -> list[Callable[[], object]]:
        return [*super().steps(), self.draft]

    def draft(self) -> None:
        tables, model, facts = {}, None, {}
        if self.job.earlier and (run := self.job.earlier.last_run()).manifest["command"] != "crawl":
            tables, facts = run.folders, {"run": run.manifest}
            if own := tables.pop(MODEL, None):
                model = ModelSource(files.read_bytes(own[0]), own[1:])
        self.job.draft = Draft({**tables, "images": table_files(self.catalog.images)}, model, facts)
