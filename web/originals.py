"""Finds single pictures of a finished run, in the stored packs or in local files. It never fetches."""

import contextlib
import threading
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ..index.lookups import among
from ..store import files
from ..store.hashes import keys_of
from ..store.pictures import read_original
from ..store.records import RECORDS
from ..store.shards import Piece, Shard, read_shard
from ..store.work import Work
from .sorted_copy import SortedCopy

Place = tuple[str, int]  # a pack's location, and a picture's key in it
_CONTENTS = pa.schema({"key": pa.int64(), "sha256": pa.string(), "pack": pa.string()})


class Originals:
    """Reads the bytes that thumbnails are made from. Threads may share it."""

    def __init__(self, out: str) -> None:
        self._work, self._lock = Work(out), threading.Lock()
        self._contents: SortedCopy | None = None

    def recorded(self, uris: Sequence[str]) -> dict[str, Place]:
        """Returns, by SHA-256, where the records say that the pictures of these URIs are stored."""
        keys, places = keys_of(uris).tolist(), {}
        wanted = pc.field("uri").isin(among(uris)) & pc.field("pack").is_valid()
        for piece in self._work.pieces("records") if uris else ():
            with contextlib.suppress(FileNotFoundError):  # a run has just merged it into another
                records = read_shard([piece], Shard(min(keys), max(keys)), _CONTENTS.names, RECORDS, wanted)
                places |= {row["sha256"]: (self._work.at(row["pack"]), row["key"]) for row in records.to_pylist()}
        return places

    def read(self, uri: str | None, sha256: str, place: Place | None) -> bytes | None:
        """Returns a picture from its recorded place, its file or any pack, or None if it is gone or has changed."""
        data = (place and _stored(place, sha256)) or (uri and read_original(uri, sha256))
        return data or ((place := self._unrecorded(sha256)) and _stored(place, sha256)) or None

    def _unrecorded(self, sha256: str) -> Place | None:
        """Finds a picture that has no record, as one that came inside a table has none. It lists every pack once."""
        with self._lock:
            rows = self._contents.rows([sha256]).to_pylist() if self._contents else []
            if self._contents is None or (rows and not files.exists(rows[0]["pack"])):  # `gc` has rewritten it
                self._contents = SortedCopy(_CONTENTS, self._list_packs(), "sha256")
                rows = self._contents.rows([sha256]).to_pylist()
        return (rows[0]["pack"], rows[0]["key"]) if rows else None

    def _list_packs(self) -> Iterator[pa.RecordBatch]:
        for pack in self._work.pieces("pictures"):
            with contextlib.suppress(FileNotFoundError):
                held = read_shard([pack], columns=["key", "sha256"])
                yield from held.append_column("pack", pa.repeat(pack.location, len(held))).to_batches()


def _stored(place: Place, sha256: str) -> bytes | None:
    try:
        rows = read_shard([Piece(place[0], 0)], Shard(place[1], place[1]), where=pc.field("sha256") == sha256)
    except FileNotFoundError:
        return None
    return rows["data"][0].as_py() if len(rows) else None
