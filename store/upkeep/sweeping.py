"""Deletes the work files that are damaged or that no snapshot needs, and makes room on a full disk."""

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
    """Stores the list of the files that a rerun could reuse, and returns the list's name for the manifest."""
    names = sorted(map(work.name_of, locations))
    return work.name_of(work.put("used", json.dumps(names).encode(), ".json").location)


def kept_snapshots(current: Snapshot) -> list[Snapshot]:
    """Returns the current snapshot, its last run, and then the earlier snapshots that it keeps."""
    older = (older_snapshot(current.out, name) for name in current.manifest["earlier"])
    return [current, current.last_run(), *filter(None, older)]


def unneeded(work: Work, kept: list[Snapshot]) -> list[files.File]:
    """Lists the work files, other than lasting ones, that neither a rerun nor a kept snapshot's `why` can use.

    `kept` starts with the current snapshot, and then its last run.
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
    """Returns all texts in plain data, which include the names of all work files that it refers to."""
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
    """Deletes the work files that are empty or cut short, so that their work is done again, and returns the others.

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
    """Frees enough of a local disk that a run has filled for the published run to be done again.

    It deletes all that the failed run can compute anew. If that is too little, it also deletes the last pictures and
    vectors that this run added. `before` lists the work files that were there when it began.
    """
    sweep(work, kept)
    earlier = {file.location for file in before}
    wanted = _SPARE_ROOM + 2 * sum(file.size for file in before if "/work/pictures/" not in file.location)
    added = [file for file in work.own_files() if work.is_lasting(file.location) and file.location not in earlier]
    for file in sorted(added, key=lambda file: -file.modified):
        if shutil.disk_usage(work.at("")).free >= wanted:
            return
        files.remove(file.location)
