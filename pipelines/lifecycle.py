"""Does what `crawl`, `run` and `tag` share: holds the output folder, runs the steps, publishes, and tidies up."""

import errno
import itertools
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from ..sources.inputs import find_parts
from ..sources.serials import apart_from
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
from .engine.executor import Executor
from .engine.progress import Progress
from .engine.runners import make_runner
from .engine.steps import Stepped
from .settings import Settings
from .shrinkage import full_name
from .stages.ingest.read import Inputs

Location = str | os.PathLike[str]
DEFAULTS = Settings()


def find_inputs(typed: dict[str, Location | None], settings: Settings) -> Inputs:
    names = {collection: os.fspath(location) for collection, location in typed.items() if location is not None}
    first = next(iter(typed))
    parts = {own: find_parts(name, settings.reading, main=own == first) for own, name in names.items()}
    if len(parts) > 1:
        parts["reference"] = apart_from(parts["reference"], parts["targets"])
    return {collection: (without_logins(name), parts[collection]) for collection, name in names.items()}


def table_files(pieces: list[Piece]) -> list[str]:
    """Returns the files to publish for a table. One without rows still has a file, which gives its columns."""
    return [piece.location for piece in [piece for piece in pieces if piece.rows] or pieces[:1]]


class Draft(NamedTuple):
    """Holds what a job has made, for the driver to publish."""

    tables: dict[str, list[str]]
    model: ModelSource | None
    facts: dict[str, Any]  # for the manifest


@dataclass
class Job(Stepped):
    """Holds the state of one attempt at a command. Its last step sets `draft`."""

    command: str
    settings: Settings
    inputs: Inputs
    earlier: Snapshot | None
    one_process: bool
    draft: Draft | None = None

    @property
    def names(self) -> dict[str, str]:
        return {collection: name for collection, (name, _) in self.inputs.items()}


def _publish(job: Job, started: float) -> Snapshot:
    assert job.draft
    work, (tables, model, facts) = job.executor.work, job.draft
    for location in itertools.chain(*tables.values(), model.locations if model else ()):
        if files.is_local(location) and re.fullmatch(MODEL_FILE, location.rpartition("/")[2]):
            read_checked(location)  # it is named by its content, and perhaps no stage has read it
    timings = {**job.executor.seconds, "total": time.monotonic() - started}
    common = {
        "earlier": _kept(job),
        "command": job.command,
        "inputs": job.names,
        "locations": {collection: full_name(name) for collection, name in job.names.items()},
        "settings": {name: value for group in asdict(job.settings).values() for name, value in group.items()},
        "counts": job.counts,
        "timings": {title: round(seconds, 2) for title, seconds in timings.items()},
        "used": sweeping.record_used(work, job.executor.needed),
    }
    return publish(work.out, tables, model, common | facts)


def _kept(job: Job) -> list[str]:
    """Names the earlier snapshots that stay. The last run's is always among them, since `diff` needs it."""
    most = job.settings.running.keep_snapshots - 1
    if not job.earlier or not most:
        return []
    names = [job.earlier.name, *job.earlier.manifest["earlier"]][:most]
    return list(dict.fromkeys([*names, job.earlier.last_run().name]))


def _prune(snapshot: Snapshot, executor: Executor) -> None:
    """Removes old snapshots and work files, unless another run has published since."""
    if (current := find_snapshot(snapshot.out)) and current.name == snapshot.name:
        kept = sweeping.kept_snapshots(snapshot)
        prune_snapshots(snapshot.out, [each.name for each in kept])
        files.remove_all(executor.superseded - executor.needed)
        sweeping.sweep(executor.work, kept)


def run_job(
    command: str,
    out: Location,
    inputs: Inputs,
    settings: Settings,
    beam_args: Sequence[str],
    progress: Progress | None,
    steps_of: Callable[[Job], list[Callable[[], object]]],
) -> Snapshot:
    """Runs a job's steps and publishes, while holding `out`. A damaged work file is deleted, and it starts again."""
    started, folder, runner = time.monotonic(), files.absolute(out), make_runner(settings.running, beam_args)
    removed: set[str] = set()
    try:
        claim(folder)
        with lease(Work(folder)) as may_prune:
            while True:
                found = sweeping.remove_damaged(work := Work(folder))
                executor = Executor(work, runner.workers, found)
                job = Job(executor, command, settings, inputs, find_snapshot(folder), runner.one_process)
                try:
                    with _tidying_up(work, found):
                        job.steps = steps_of(job)
                        job = runner.run(job, progress)
                        snapshot = _publish(job, started)
                        if may_prune():
                            _prune(snapshot, job.executor)
                        return snapshot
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


@contextmanager
def _tidying_up(work: Work, found: list[files.File]) -> Iterator[None]:
    """Tidies up after an attempt. If that filled a local disk, makes room there before raising its error."""
    try:
        yield
    except (OSError, RunError) as error:
        if files.is_local(work.out) and any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT)):
            current = find_snapshot(work.out)
            kept = sweeping.kept_snapshots(current) if current else []
            prune_snapshots(work.out, [each.name for each in kept])
            sweeping.make_room(work, kept, found)
        raise
    finally:
        close_all()
        with suppress(OSError):  # the next run removes what is left
            sweeping.remove_scratch(work)
