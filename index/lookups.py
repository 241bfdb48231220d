"""Looks up a few images of a published collection, by one scan that holds little in memory. It does not import Beam."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..store import files
from ..store.errors import InputError
from ..store.hashes import content_keys
from ..store.logins import without_logins
from ..store.schemas import IMAGES
from ..store.shards import Piece, read_shard
from ..store.snapshot import Snapshot

Row = dict[str, Any]


def scan(snapshot: Snapshot, columns: Sequence[str], wanted: pc.Expression) -> Iterator[pa.RecordBatch]:
    """Yields the rows of `images/` that pass a filter, in batches."""
    dataset = snapshot.dataset("images")
    return dataset.to_batches(columns=list(columns), filter=wanted, batch_readahead=1, fragment_readahead=2)


def among(texts: Iterable[str]) -> pa.Array:
    """Returns texts as a set of values for Arrow's `isin`, which has a type even if it is empty."""
    return pa.array(list(texts), pa.string())


def _rows_named(targets: pa.Table, ids: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Returns the row numbers of the targets that have any of these ids."""
    names = targets["image_id"].combine_chunks()
    return np.unique(pc.list_parent_indices(names).filter(pc.is_in(names.flatten(), ids)))


def find_targets(targets: Sequence[Piece], ids: Iterable[str]) -> Iterator[pa.Table]:
    """Yields the prepared targets that have any of these ids, as the methods saw them."""
    wanted = among(ids)
    for piece in targets:
        if len(rows := _rows_named(read_shard([piece], columns=["key", "image_id"]), wanted)):
            yield read_shard([piece]).take(rows)


def target_rows(snapshot: Snapshot, ids: Iterable[str]) -> dict[str, Row]:
    """Returns the row of `images/` for each target's id."""
    batches = scan(snapshot, image_columns(snapshot), pc.field("image_id").isin(among(ids)) & _good(snapshot.targets))
    return {row["image_id"]: row for batch in batches for row in batch.to_pylist()}


def first_targets(snapshot: Snapshot, most: int) -> list[Row]:
    """Returns the first rows of `images/` that are readable targets."""
    return snapshot.dataset("images").head(most, image_columns(snapshot), _good(snapshot.targets)).to_pylist()


def image_columns(snapshot: Snapshot) -> list[str]:
    """Returns tagmine's own columns of `images/`, of which an older snapshot lacks some."""
    held = snapshot.dataset("images").schema.names
    return [name for name in IMAGES.names if name in held]


def target_id(snapshot: Snapshot, name: str) -> str:
    """Returns the id of the target that has `name` as its id, or else as its URL or path."""
    uris = [name, without_logins(name)] if "://" in name else [name, files.absolute(name)]
    wanted = ((pc.field("image_id") == name) | pc.field("uri").isin(uris)) & _good(snapshot.targets)
    if not (ids := [found for batch in scan(snapshot, ["image_id"], wanted) for found in batch[0].to_pylist()]):
        raise InputError(f"{name!r} is not a target that the run in {snapshot.out} could read")
    return name if name in ids else ids[0]


def reference_rows(snapshot: Snapshot, keys: Iterable[int]) -> dict[int, Row]:
    """Returns a row of `images/` for each reference image's content key."""
    prefixes = among(map(hash_prefix, keys))
    wanted = pc.utf8_slice_codeunits(pc.field("sha256"), 0, 15).isin(prefixes) & _good("reference")
    return {
        key: row
        for batch in scan(snapshot, image_columns(snapshot), wanted)
        for key, row in zip(content_keys(batch["sha256"]).tolist(), batch.to_pylist(), strict=True)
    }


def hash_prefix(key: int) -> str:
    """Returns how the `sha256` of the image with a content key starts. A key is the first 63 bits of that hash."""
    return f"{key >> 3:015x}"


def _good(collection: str) -> pc.Expression:
    return (pc.field("collection") == collection) & (pc.field("status") == "ok")


def annotations_of(snapshot: Snapshot, ids: Iterable[str]) -> pa.Table:
    columns = ["image_id", "keyword", "score"]
    return snapshot.dataset("annotations").to_table(columns, pc.field("image_id").isin(among(ids)))
