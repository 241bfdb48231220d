"""Reads the pictures of a finished run again, from their files or from the packs. It never fetches."""

import hashlib
import os
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from . import files
from .errors import damaged
from .hashes import content_keys
from .records import RECORDS
from .shards import read_shard
from .work import Work


def read_original(uri: str, sha256: str) -> bytes | None:
    """Returns a file's bytes, or None if the URI names no file that can be read, or the file has changed."""
    if files.is_local(uri) and not (uri.startswith("/") and os.path.isfile(uri)):
        return None
    try:
        data = files.read_bytes(uri)
    except OSError:
        return None
    return data if hashlib.sha256(data).hexdigest() == sha256 else None


def stored_pictures(work: Work, keys: np.ndarray) -> Iterator[tuple[str, bytes]]:
    """Yields the stored picture of each content key that has one, with the SHA-256 of the file that it was made from.

    Each pack is opened once. Only if a picture has no record, as one that came inside a table has none, are the other
    packs opened too.
    """
    keys = np.unique(keys)
    if not len(keys):
        return
    packs = [piece.location for piece in work.pieces("pictures")]
    numbers = {work.name_of(location): number for number, location in enumerate(packs)}
    homes = np.full(len(keys), -1)  # the pack that each picture's record names
    for piece in work.pieces("records"):
        records = read_shard([piece], columns=["key", "sha256", "pack"], schema=RECORDS).drop_null()
        rows, places = _among(keys, records["sha256"])
        homes[places] = [numbers.get(name, -1) for name in records["pack"].take(rows).to_pylist()]
    is_done = np.zeros(len(keys), bool)
    named, is_homeless = set(np.unique(homes).tolist()), homes < 0
    for number, location in enumerate(packs):
        if number in named or not is_done[is_homeless].all():
            yield from _read_pack(location, keys, homes, number, is_done)


def _read_pack(
    location: str, keys: np.ndarray, homes: np.ndarray, number: int, is_done: np.ndarray
) -> Iterator[tuple[str, bytes]]:
    """Yields the wanted pictures that belong to this pack or to none, and marks them as done."""
    with files.open_input(location) as stream:
        try:
            pack = pq.ParquetFile(stream, page_checksum_verification=True)
            hashes = pack.read(["sha256"], use_threads=False)["sha256"]
            starts = np.cumsum([0, *(pack.metadata.row_group(group).num_rows for group in range(pack.num_row_groups))])
            held, pictures = -1, pa.chunked_array([], pa.binary())
            for row, place in zip(*_among(keys, hashes), strict=True):
                if is_done[place] or homes[place] not in (number, -1):
                    continue
                if (group := int(np.searchsorted(starts, row, "right")) - 1) != held:
                    held, pictures = group, pack.read_row_group(group, ["data"], use_threads=False)["data"]
                is_done[place] = True
                yield hashes[row].as_py(), pictures[row - starts[group]].as_py()
        except OSError, pa.ArrowInvalid:
            raise damaged(location) from None


def _among(keys: np.ndarray, hashes: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows of the hashes whose content keys are among the sorted `keys`, and their places there."""
    own = content_keys(hashes)
    places = np.minimum(np.searchsorted(keys, own), len(keys) - 1)
    rows = np.flatnonzero(keys[places] == own)
    return rows, places[rows]
