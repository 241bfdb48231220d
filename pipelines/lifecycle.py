"""What `crawl` and `run` share: holding the output folder, loading the images, and publishing."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

from threadpoolctl import threadpool_limits

from ..sources.inputs import find_parts
from ..store import files
from ..store.errors import RunError
from ..store.lease import lease
from ..store.process import close_all
from ..store.shards import Piece
from ..store.snapshot import Snapshot, claim, find_snapshot, prune_snapshots, publish
from ..store.work import Work
from .engine.executor import Executor, Progress
from .engine.runners import make_runner
from .settings import Settings
from .stages.catalog import Catalog, catalog_images
from .stages.fetch import load_images
from .stages.read import Inputs, Rows

Location = str | os.PathLike[str]
DEFAULTS = Settings()


def find_inputs(typed: dict[str, Location | None], settings: Settings) -> Inputs:
    names = {collection: os.fspath(location) for collection, location in typed.items() if location is not None}
    return {
        collection: (name, find_parts(name, settings.reading, main=collection == "reference"))
        for collection, name in names.items()
    }


def table_files(pieces: list[Piece]) -> list[str]:
    """A table without rows still has one file, which gives its columns."""
    return [piece.location for piece in [piece for piece in pieces if piece.rows] or pieces[:1]]


@dataclass
class Job:
    executor: Executor
    settings: Settings
    inputs: Inputs
    earlier: Snapshot | None
    may_prune: Callable[[], bool]
    started: float
    counts: dict[str, Any] = field(default_factory=dict)

    def load(self, rows: Rows, *, keeps_unused: bool) -> Catalog:
        requested = load_images(self.executor, rows, self.settings)
        catalog = catalog_images(self.executor, rows, keeps_unused=keeps_unused)
        self.counts |= {"rows": catalog.statuses, "failing_hosts": catalog.failing_hosts, "requested": requested}
        return catalog

    def publish(self, command: str, tables: dict[str, list[str]], facts: dict[str, Any]) -> Snapshot:
        earlier = [self.earlier.manifest["snapshot"], *self.earlier.manifest["earlier"]] if self.earlier else []
        timings = {**self.executor.seconds, "total": time.monotonic() - self.started}
        common = {
            "earlier": earlier[: self.settings.running.keep_snapshots - 1],
            "command": command,
            "inputs": {collection: name for collection, (name, _) in self.inputs.items()},
            "settings": {name: value for group in asdict(self.settings).values() for name, value in group.items()},
            "counts": self.counts,
            "timings": {title: round(seconds, 2) for title, seconds in timings.items()},
        }
        return publish(self.executor.work.out, tables, common | facts)

    def prune_snapshots(self, snapshot: Snapshot) -> bool:
        """False, and nothing is removed, if another run is at work or has published since."""
        if not self.may_prune():
            return False
        current = find_snapshot(snapshot.out)
        if current is None or current.manifest["snapshot"] != snapshot.manifest["snapshot"]:
            return False
        kept = [snapshot.manifest["snapshot"], snapshot.last_run().manifest["snapshot"], *snapshot.manifest["earlier"]]
        prune_snapshots(snapshot.out, kept)
        return True


@contextmanager
def open_job(
    out: Location, inputs: Inputs, settings: Settings, beam_args: Sequence[str], progress: Progress | None
) -> Iterator[Job]:
    started, work = time.monotonic(), Work(files.absolute(out))
    runner = make_runner(settings.running, beam_args)
    try:
        claim(work.out)
        # Tasks set the thread limits of the whole process; leaving the block restores the caller's.
        with lease(work) as may_prune, threadpool_limits(None):
            yield Job(Executor(work, runner, progress), settings, inputs, find_snapshot(work.out), may_prune, started)
    except OSError as error:
        raise RunError(f"cannot use {work.out}: {error}") from error
    finally:
        close_all()
