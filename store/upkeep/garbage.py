"""Implements `tagmine gc`, which deletes all that is stored of images that the current snapshot does not list."""

import operator
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .. import files
from ..errors import InputError, RunError
from ..hashes import content_keys, keys_of
from ..records import newest_in
from ..shards import Piece, even_shards, read_shard, shard_count
from ..snapshot import MODEL, Snapshot, find_snapshot, snapshot_files
from ..work import Work, write_keyed
from .lease import lease
from .ownership import MARK, REPORT, is_report
from .publishing import remove_snapshots
from .sweeping import kept_snapshots, remove_damaged, unneeded

_SHARD_BYTES = 64 << 20


@dataclass
class Garbage:
    """Counts what was deleted or, in a dry run, would be."""

    pictures: int = 0
    vectors: int = 0
    sketches: int = 0
    records: int = 0  # each is the outcome of reading a URL or a path
    snapshots: list[str] = field(default_factory=list)
    report: bool = False
    bytes: int = 0


@dataclass(frozen=True)
class _Listed:
    """Holds the images of some snapshots, as sorted keys."""

    uris: np.ndarray
    contents: np.ndarray
    pictures: np.ndarray  # the key of a row's name, mixed with that of its content


def collect_garbage(out: str | os.PathLike[str], *, dry_run: bool = False) -> Garbage:
    """Deletes all that an output folder holds of unlisted images, and returns how much that was.

    It is safe to interrupt: what is in use is never touched, or else is written anew before the old file goes.
    """
    work = Work(files.absolute(out))
    if not files.exists(f"{work.out}/{MARK}"):
        raise InputError(f"{out} is not an output folder of tagmine")
    try:
        with lease(work) as may_prune:
            if not may_prune():
                raise RunError(f"another run is writing to {work.out}")
            if (current := find_snapshot(work.out)) is None:
                raise InputError(f"nothing is published in {out}, so nothing says which images to keep")
            if not dry_run:
                remove_damaged(work)
            return _collect(work, current, dry_run)
    except OSError as error:
        raise RunError(f"cannot use {work.out}: {error}") from error


def _collect(work: Work, current: Snapshot, dry_run: bool) -> Garbage:
    snapshots, garbage = kept_snapshots(current), Garbage()
    listed = _listed(snapshots[: 2 if "run" in current.manifest else 1])
    kept = snapshots[:2] + [older for older in snapshots[2:] if _may_stay(older, current, listed)]
    stale = {name: own for name, own in snapshot_files(work.out).items() if name not in [s.name for s in kept]}
    whole = unneeded(work, kept)
    garbage.snapshots = list(stale)
    garbage.bytes = sum(file.size for own in (whole, *stale.values()) for file in own)
    report = f"{work.out}/{REPORT}"
    # The report of an earlier snapshot may show pictures that have been removed since.
    if is_report(report) and current.last_run().manifest["published"].encode() not in (
        page := files.read_bytes(report)
    ):
        garbage.report, garbage.bytes = True, garbage.bytes + len(page)
    if not dry_run:
        remove_snapshots(work.out, garbage.snapshots)
        files.remove_all([*(file.location for file in whole), *[report] * garbage.report])

    # Pieces that are deleted whole come first, to make room for rewriting the others.
    for kind, piece, wanted in sorted(_wanted_rows(work, listed), key=lambda found: bool(found[2].any())):
        setattr(garbage, kind, getattr(garbage, kind) + int(np.count_nonzero(~wanted)))
        garbage.bytes += round(piece.size * np.mean(~wanted))
        if not dry_run:
            _keep_rows(work, piece, wanted)
    return garbage


def _listed(snapshots: Sequence[Snapshot]) -> _Listed:
    uris, contents, pictures = ([np.empty(0, np.int64)] for _ in range(3))
    for snapshot in snapshots:
        for rows in snapshot.dataset("images").to_batches(columns=["uri", "image_id", "sha256"]):
            uris.append(keys_of(pc.coalesce(rows["uri"], rows["image_id"]).to_pylist()))
            is_read = rows["sha256"].is_valid().to_numpy(zero_copy_only=False)
            contents.append(content_keys(rows["sha256"].drop_null()))
            # A row without a URI may have had no id either, and then its picture is stored under an empty name.
            nameless = rows["uri"].filter(is_read).is_null().to_numpy(zero_copy_only=False)
            pictures += [uris[-1][is_read] ^ contents[-1], contents[-1][nameless] ^ keys_of([""])]
    return _Listed(*(np.unique(np.concatenate(keys)) for keys in (uris, contents, pictures)))


def _may_stay(older: Snapshot, current: Snapshot, listed: _Listed) -> bool:
    """Checks that an older snapshot holds only images that are still listed.

    A snapshot of `tag` does not list its model's images, so it may stay only if its model is the current one.
    That of a crawl holds a copy of its run, whose images it does not list either.
    """
    models = ([name.rpartition("/")[2] for name in own.manifest.get(MODEL, [])] for own in (older, current))
    if older.last_run().manifest["command"] == "tag" and operator.ne(*models):
        return False
    if "run" in older.manifest and older.last_run().name != current.last_run().name:
        return False
    held = _listed([older])
    return bool(_among(held.uris, listed.uris).all() and _among(held.contents, listed.contents).all())


def _among(keys: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    return np.searchsorted(ascending, keys, "left") < np.searchsorted(ascending, keys, "right")


def _wanted_rows(work: Work, listed: _Listed) -> Iterator[tuple[str, Piece, np.ndarray]]:
    """Yields each lasting piece that has rows to drop, as its kind, the piece, and a mask of the rows that stay."""
    records = work.pieces("records")
    found = {
        "records": ((piece, _among(_keys(piece), listed.uris)) for piece in records),
        "vectors": ((piece, _among(_keys(piece), listed.contents)) for piece in work.pieces("vectors")),
        "sketches": ((piece, _among(_keys(piece), listed.contents)) for piece in work.pieces("sketches")),
        "pictures": _wanted_pictures(work, records, listed),
    }
    return ((kind, piece, wanted) for kind, own in found.items() for piece, wanted in own if not wanted.all())


def _keys(piece: Piece) -> np.ndarray:
    return read_shard([piece], columns=["key"])["key"].to_numpy()


def _wanted_pictures(work: Work, records: list[Piece], listed: _Listed) -> Iterator[tuple[Piece, np.ndarray]]:
    """Yields each pack, with a mask of the pictures that stay.

    Of several copies of a picture, the one that its record names stays. With no record, the newest does.
    """
    packs = sorted(work.own_files("pictures"), key=lambda file: -file.modified)
    pieces = [Piece(file.location, file.size) for file in packs if file.location.endswith(".parquet")]
    if not pieces:
        return
    tables = (read_shard([piece], columns=["key", "sha256"]) for piece in pieces)
    pictures = [table["key"].to_numpy() ^ content_keys(table["sha256"]) for table in tables]
    sizes, keys = list(map(len, pictures)), np.concatenate(pictures)
    places = keys ^ np.repeat(keys_of(work.name_of(piece.location) for piece in pieces), sizes)
    recorded = _recorded_places(records)
    order = np.argsort(~_among(places, recorded), kind="stable")
    wanted = np.zeros(len(keys), bool)
    wanted[order[np.unique(keys[order], return_index=True)[1]]] = True
    wanted &= _among(keys, listed.pictures) & ~_among(keys ^ keys_of([""]), recorded)  # the file is read where it lies
    yield from zip(pieces, np.split(wanted, np.cumsum(sizes)[:-1]), strict=True)


def _recorded_places(records: list[Piece]) -> np.ndarray:
    """Returns a sorted key for each good record, which mixes its URI, its content, and its pack or an empty name."""
    places = []
    shards = even_shards(shard_count(sum(piece.size for piece in records), _SHARD_BYTES))
    for known in newest_in(records, tuple(shards)):
        stored = known.filter(pc.field("status") == "ok")
        packs = keys_of(stored["pack"].fill_null("").to_pylist())
        places.append(stored["key"].to_numpy() ^ content_keys(stored["sha256"]) ^ packs)
    return np.sort(np.concatenate(places))


def _keep_rows(work: Work, piece: Piece, wanted: np.ndarray) -> None:
    kind = work.name_of(piece.location).rpartition("/")[0]
    rows: pa.Table | None = read_shard([piece]).filter(wanted) if wanted.any() else None
    if rows is not None and kind == "pictures":  # in place, since records name it
        with files.writing(piece.location) as stream:
            return write_keyed(rows, stream)
    if rows is not None:
        work.put_keyed(kind, rows)
    files.remove(piece.location)
