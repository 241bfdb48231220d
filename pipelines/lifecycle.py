"""Does what `crawl`, `run` and `tag` share: holds the output folder, loads the images, publishes, and tidies up."""

import errno
import itertools
import os
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any

from ..sources.inputs import find_parts
from ..store import files
from ..store.errors import RunError, damaged_file
from ..store.logins import without_logins
from ..store.process import close_all
from ..store.shards import Piece
from ..store.snapshot import MODEL_FILE, Snapshot, find_snapshot
from ..store.upkeep import sweeping
from ..store.upkeep.lease import lease
from ..store.upkeep.ownership import claim
from ..store.upkeep.publishing import ModelSource, prune_snapshots, publish
from ..store.work import Work, read_checked
from .engine.executor import Executor, Progress
from .engine.runners import make_runner
from .settings import Settings
from .shrinkage import check_shrinkage, full_name
from .stages.catalog import Catalog, catalog_images
from .stages.fetch import load_images
from .stages.read import Inputs, Rows

Location = str | os.PathLike[str]
DEFAULTS = Settings()


def find_inputs(typed: dict[str, Location | None], settings: Settings) -> Inputs:
    names = {collection: os.fspath(location) for collection, location in typed.items() if location is not None}
    return {
        collection: (without_logins(name), find_parts(name, settings.reading, main=collection == next(iter(typed))))
        for collection, name in names.items()
    }


def table_files(pieces: list[Piece]) -> list[str]:
    """Returns the files to publish for a table. One without rows still has a file, which gives its columns."""
    return [piece.location for piece in [piece for piece in pieces if piece.rows] or pieces[:1]]


@dataclass
class Job:
    """Holds the state of one attempt at a command, while it has the output folder."""

    command: str
    executor: Executor
    settings: Settings
    inputs: Inputs
    earlier: Snapshot | None
    may_prune: Callable[[], bool]
    started: float
    counts: dict[str, Any] = field(default_factory=dict)

    def load(self, rows: Rows, before_fetching: Callable[[], object] = lambda: None) -> Catalog:
        requested = load_images(self.executor, rows, self.settings, before_fetching)
        catalog = catalog_images(self.executor, rows)
        if self.earlier and not self.settings.running.allow_shrink:
            check_shrinkage(self.command, self._names, catalog.statuses, self.earlier)
        self.counts |= {"rows": catalog.statuses, "failing_hosts": catalog.failing_hosts, "requested": requested}
        return catalog

    @property
    def _names(self) -> dict[str, str]:
        return {collection: name for collection, (name, _) in self.inputs.items()}

    def publish(self, tables: dict[str, list[str]], model: ModelSource | None, facts: dict[str, Any]) -> Snapshot:
        work = self.executor.work
        for location in itertools.chain(*tables.values(), model.locations if model else ()):
            if files.is_local(location) and re.fullmatch(MODEL_FILE, location.rpartition("/")[2]):
                read_checked(location)  # it is named by its content, and perhaps no stage has read it
        timings = {**self.executor.seconds, "total": time.monotonic() - self.started}
        common = {
            "earlier": self._kept(),
            "command": self.command,
            "inputs": self._names,
            "locations": {collection: full_name(name) for collection, name in self._names.items()},
            "settings": {name: value for group in asdict(self.settings).values() for name, value in group.items()},
            "counts": self.counts,
            "timings": {title: round(seconds, 2) for title, seconds in timings.items()},
            "used": sweeping.record_used(work, self.executor.needed),
        }
        snapshot = publish(work.out, tables, model, common | facts)
        self._prune(snapshot)
        return snapshot

    def _kept(self) -> list[str]:
        """Names the earlier snapshots that stay. The last run's is always among them, since `diff` needs it."""
        most = self.settings.running.keep_snapshots - 1
        if not self.earlier or not most:
            return []
        names = [self.earlier.name, *self.earlier.manifest["earlier"]][:most]
        return list(dict.fromkeys([*names, self.earlier.last_run().name]))

    def _prune(self, snapshot: Snapshot) -> None:
        """Removes old snapshots and work files, unless another run is at work or has published since."""
        current = find_snapshot(snapshot.out) if self.may_prune() else None
        if current and current.name == snapshot.name:
            kept = sweeping.kept_snapshots(snapshot)
            prune_snapshots(snapshot.out, [each.name for each in kept])
            files.remove_all(self.executor.superseded - self.executor.needed)
            sweeping.sweep(self.executor.work, kept)


def run_job(
    command: str,
    out: Location,
    inputs: Inputs,
    settings: Settings,
    beam_args: Sequence[str],
    progress: Progress | None,
    perform: Callable[[Job], Snapshot],
) -> Snapshot:
    """Calls `perform` while holding `out`. If that meets a damaged work file, deletes the file and starts again."""
    started, folder, runner = time.monotonic(), files.absolute(out), make_runner(settings.running, beam_args)
    removed: set[str] = set()
    try:
        claim(folder)
        with lease(Work(folder)) as may_prune:
            while True:
                work = Work(folder)
                executor = Executor(work, runner, progress, sweeping.remove_damaged(work))
                job = Job(command, executor, settings, inputs, find_snapshot(folder), may_prune, started)
                try:
                    return _attempt(job, perform)
                except RunError as error:
                    if (
                        (location := damaged_file(error)) is None
                        or location in removed
                        or not location.startswith(work.at(""))
                    ):
                        raise
                    files.remove(location)
                    removed.add(location)
    except OSError as error:
        raise RunError(f"cannot use {folder}: {error}") from error


def _attempt(job: Job, perform: Callable[[Job], Snapshot]) -> Snapshot:
    """Calls `perform` and tidies up after it. If it fills a local disk, makes room there before raising its error."""
    work = job.executor.work
    try:
        return perform(job)
    except (OSError, RunError) as error:
        if files.is_local(work.out) and any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT)):
            current = find_snapshot(work.out)
            kept = sweeping.kept_snapshots(current) if current else []
            prune_snapshots(work.out, [each.name for each in kept])
            sweeping.make_room(work, kept, job.executor.found)
        raise
    finally:
        close_all()
        with suppress(OSError):  # the next run removes what is left
            sweeping.remove_scratch(work)
