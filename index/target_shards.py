"""Builds and reads one shard of the targets' index: ids, vectors, and codes of two bits a value that FAISS scans.

Nothing is trained, so a shard depends on its own targets alone. All of the codes are scanned, because a text's vector
lies far from every image's, where inverted lists would have to be searched almost whole. A shard is stored as an Arrow
file, which can be mapped into memory, so that a search reads only the vectors that it compares.
"""

import ctypes
import mmap
from functools import cached_property
from typing import Any

import faiss
import numpy as np
import pyarrow as pa

from ..store import files
from ..store.columns import pack, unpack
from ..store.errors import damaged
from ..store.shards import Piece, read_shard

# The best four levels for a normal variable (Max 1960), and the boundary between the two on each side of zero.
_LEVELS, _BOUNDARY = np.array([-1.510, -0.4528, 0.4528, 1.510], np.float32), 0.9816
_BLOCK_VALUES = 1 << 18  # so that a block of vectors stays in the processor's cache
# Unlike CDLL, PyDLL keeps the GIL, which a thread would otherwise have to win back after each of thousands of calls.
_madvise = ctypes.PyDLL(None).madvise
_madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


class TargetShard:
    """Holds some targets, one row for each distinct image. Threads may share it."""

    def __init__(self, rows: pa.RecordBatch, is_mapped: bool = False) -> None:
        self._rows, self._is_mapped = rows, is_mapped
        self.ids, self.uris = rows["image_id"], rows["uri"]  # lists, since one image may have several ids
        self._halves = unpack(rows["vector"], np.uint8)

    def __len__(self) -> int:
        return len(self._rows)

    @classmethod
    def of_targets(cls, targets: Piece) -> TargetShard:
        """Reads a piece of the prepared targets. It has no codes, so it is searched exactly."""
        table = read_shard([targets], columns=["key", "vector", "image_id", "uri"])
        return cls(table.drop_columns("key").combine_chunks().to_batches()[0])

    @classmethod
    def open(cls, stored: Piece) -> TargetShard:
        """Opens what `with_codes` wrote. A local file is mapped, and stays readable if a later run deletes it."""
        open_file = pa.memory_map if files.is_local(stored.location) else files.open_input
        with open_file(stored.location) as stream:
            data = stream.read_buffer()
        try:
            rows = pa.ipc.open_file(data).get_batch(0)
            rows.validate(full=True)
            shard = cls(rows, files.is_local(stored.location))
        except OSError, ValueError, KeyError:
            raise damaged(stored.location) from None
        if shard._is_mapped:  # reading ahead of each vector would fetch the whole file for one shortlist
            _advise(mmap.MADV_RANDOM, [shard._halves.ctypes.data], shard._halves.nbytes)
        return shard

    def with_codes(self) -> pa.Buffer:
        """Returns the shard's file. Each value is coded by how far it lies from its mean in this shard."""
        step = max(1, _BLOCK_VALUES * 2 // self._halves.shape[1])
        sample = self.vectors(slice(0, 4096))  # rows are in the order of a hash
        mean, spread = sample.mean(axis=0), sample.std(axis=0)
        blocks = (self.vectors(slice(start, start + step)) for start in range(0, len(self), step))
        codes = np.vstack([_code(block - mean, spread) for block in blocks])
        rows = self._rows.append_column("code", pack(codes)).replace_schema_metadata({"spread": spread.tobytes().hex()})
        with pa.ipc.new_file(sink := pa.BufferOutputStream(), rows.schema) as writer:
            writer.write_batch(rows)
        return sink.getvalue()

    def vectors(self, rows: np.ndarray | slice) -> np.ndarray:
        """Returns some rows' (rows, dimensions) vectors. FAISS widens them faster than NumPy does."""
        if self._is_mapped and not isinstance(rows, slice):  # the disk then reads them side by side, and not in turn
            width = self._halves.shape[1]
            _advise(mmap.MADV_WILLNEED, (self._halves.ctypes.data + width * rows.astype(np.int64)).tolist(), width)
        return faiss.ScalarQuantizer(self._halves.shape[1] // 2, faiss.ScalarQuantizer.QT_fp16).decode(
            self._halves[rows]
        )

    def shortlist(self, query: np.ndarray, count: int, among: np.ndarray | None = None) -> np.ndarray:
        """Returns the `count` rows, of all or of those given, whose codes have the largest product with the query.

        It returns them all if the shard has no codes.
        """
        rows = np.arange(len(self)) if among is None else among
        if len(rows) <= count or "code" not in self._rows.schema.names:
            return rows
        scanner = self._scanner if among is None else _scanner(unpack(self._rows["code"], np.uint8)[among])
        spread = np.frombuffer(bytes.fromhex(self._rows.schema.metadata[b"spread"].decode()), np.float32)
        found = scanner.search(np.pad(query * spread, (0, scanner.d - len(query)))[None], count)[1][0]
        return rows[np.sort(found[found >= 0])]

    @cached_property
    def _scanner(self) -> Any:
        return _scanner(unpack(self._rows["code"], np.uint8))


def _advise(advice: int, addresses: list[int], length: int) -> None:
    """Tells the system how some parts of a mapped file will be read."""
    for address in addresses:
        before = address % mmap.PAGESIZE
        _madvise(address - before, before + length, advice)


def _code(offsets: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Returns each value's level, four to a byte with the first in the lowest bits."""
    levels = np.zeros((len(offsets), -(-offsets.shape[1] // 4) * 4), np.uint8)
    for boundary in (-_BOUNDARY, 0, _BOUNDARY):
        levels[:, : offsets.shape[1]] += offsets > boundary * spread
    fours = levels.view("<u4")
    return (fours | fours >> 6 | fours >> 12 | fours >> 18).astype(np.uint8)


def _scanner(codes: np.ndarray) -> Any:
    """Returns a FAISS fast-scan index. To FAISS, each two values' levels are a 4-bit code of a product quantiser."""
    pairs = 2 * codes.shape[1]
    plain: Any = faiss.IndexPQ(2 * pairs, pairs, 4, faiss.METRIC_INNER_PRODUCT)
    centres = np.column_stack([np.tile(_LEVELS, 4), np.repeat(_LEVELS, 4)])
    faiss.copy_array_to_vector(np.tile(centres.ravel(), pairs), plain.pq.centroids)
    plain.is_trained = True
    plain.add_sa_codes(codes)
    return faiss.IndexPQFastScan(plain)
