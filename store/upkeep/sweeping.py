"""Deleting the work files that are damaged or that no snapshot needs, and making room after a full disk."""

import contextlib
import json
import shutil
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor

from .. import files
from ..errors import RunError
from ..shards import Piece
from ..snapshot import Snapshot, older_snapshot
from ..work import Work, read_checked, read_data

_TAIL = 4096  # bytes
_SPARE_ROOM = 16 << 20


def record_used(work: Work, locations: Iterable[str]) -> str:
    """Store the list of the files that a job could reuse. Gives the name under which its manifest refers to it."""
    names = sorted(map(work.name_of, locations))
    return work.name_of(work.put("used", json.dumps(names).encode(), ".json").location)


def kept_snapshots(current: Snapshot) -> list[Snapshot]:
    older = (older_snapshot(current.out, name) for name in current.manifest["earlier"])
    return [current, current.last_run(), *filter(None, older)]


def unneeded(work: Work, kept: list[Snapshot]) -> list[files.File]:
    """The files, other than lasting ones, that neither a rerun nor a kept snapshot's `why` can use.

    The current snapshot comes first, and then its last run.
    """
    needed = set()
    for number, snapshot in enumerate(kept):
        with contextlib.suppress(FileNotFoundError, RunError):
            if listing := snapshot.manifest.get("searchable"):
                needed.update(map(work.at, [listing, *_texts_in(read_data(Piece(work.at(listing), 0)))]))
        with contextlib.suppress(FileNotFoundError, RunError):
            if number < 2 and (used := snapshot.manifest.get("used")):
                needed.update(map(work.at, [used, *json.loads(read_checked(work.at(used)))]))
    return [file for file in work.own_files() if file.location not in needed and not work.is_lasting(file.location)]


def _texts_in(data: object) -> list[str]:
    """All texts in plain data, and so the names of all work files that it refers to."""
    if isinstance(data, dict | list):
        return [text for item in (data.values() if isinstance(data, dict) else data) for text in _texts_in(item)]
    return [data] if isinstance(data, str) else []


def sweep(work: Work, kept: list[Snapshot]) -> None:
    files.remove_all(file.location for file in unneeded(work, kept))
    for kind in ("scratch", "progress"):
        files.remove_if_empty(work.at(kind))


def remove_scratch(work: Work) -> None:
    folder = work.scratch("").rstrip("/")
    files.remove_all(file.location for file in work.own_files(folder))
    files.remove_if_empty(work.at(folder))


def remove_damaged(work: Work) -> list[files.File]:
    """Delete the files that are empty or cut short, so that their work is done again. Gives the others.

    This reads only each file's end. Damage further in is found by checksums, when the file is used.
    """
    found = work.own_files()
    with ThreadPoolExecutor(16) as pool:
        is_whole = list(pool.map(_ends_well, found))
    files.remove_all(file.location for file, whole in zip(found, is_whole, strict=True) if not whole)
    return [file for file, whole in zip(found, is_whole, strict=True) if whole]


def _ends_well(file: files.File) -> bool:
    suffix = file.location.rpartition(".")[2]
    if suffix not in ("parquet", "npz") or not file.size:
        return file.size > 0 or suffix == "partial"  # another run may be writing that
    try:
        with files.open_input(file.location) as stream:
            tail = stream.read_at(min(_TAIL, file.size), max(0, file.size - _TAIL))
    except FileNotFoundError:  # another run's scratch file
        return False
    return tail.endswith(b"PAR1") if suffix == "parquet" else b"PK\5\6" in tail


def make_room(work: Work, kept: list[Snapshot], before: Collection[files.File]) -> None:
    """After a run has filled a local disk, free enough of it for the published run to be done again.

    All that the failed run can compute anew goes. If that is too little, it also gives up the last pictures and
    vectors that it had itself added: `before` lists the work files that it found.
    """
    sweep(work, kept)
    earlier = {file.location for file in before}
    wanted = _SPARE_ROOM + 2 * sum(file.size for file in before if "/work/pictures/" not in file.location)
    added = [file for file in work.own_files() if work.is_lasting(file.location) and file.location not in earlier]
    for file in sorted(added, key=lambda file: -file.modified):
        if shutil.disk_usage(work.at("")).free >= wanted:
            return
        files.remove(file.location)
