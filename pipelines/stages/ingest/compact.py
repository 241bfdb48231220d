"""Gathers the pictures of many small packs, which slow hosts and nightly runs leave, into hash buckets."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....store.checkpoints import PIECE_BYTES
from ....store.records import RECORDS, write_pack
from ....store.shards import ROW_GROUPS, Piece, even_shards, read_shard, scaled, shard_count
from ....store.spans import Span, covering, read_span, spans
from ...engine.executor import Executor
from ...engine.stage import Output, Stage, Tally

MOST_SMALL_PACKS = 2 * ROW_GROUPS


@dataclass(eq=False)
class CompactPacks(Stage):
    """Writes the pictures of some packs again, a pack a shard, with records that name the new packs.

    Tasks are `Span`s of the URIs' keys.
    """

    packs: list[Piece]
    records: list[Piece]
    title = "Compacting pictures"

    def perform(self, task: Span, tally: Tally) -> Iterator[Output]:
        is_moved = pc.field("pack").isin([self.work.name_of(piece.location) for piece in self.packs])
        records = read_shard(self.records, covering(task), schema=RECORDS, where=is_moved)
        for shard, found in zip(task, read_span(self.packs, task), strict=True):
            if not len(pictures := _largest_copies(found)):
                continue
            held = [*pictures.select(["key", "sha256"]).to_pydict().values(), _sizes(pictures).tolist()]
            pack = write_pack(self.work, pictures, held)
            own = records.filter((pc.field("key") >= shard.first) & (pc.field("key") <= shard.last))
            # A nanosecond newer, so that these count even if a crash leaves old records whose pack has gone.
            changed = {"pack": pa.repeat(self.work.name_of(pack.location), len(own)), "time": pc.add(own["time"], 1)}
            for name, column in changed.items():
                own = own.set_column(RECORDS.get_field_index(name), name, column)
            self.work.put_keyed("records", own)
            tally.add(len(pictures))
            yield Output({"packs": [pack]})


def _sizes(pictures: pa.Table) -> np.ndarray:
    return pc.binary_length(pictures["data"]).to_numpy()


def _largest_copies(pictures: pa.Table) -> pa.Table:
    """Keeps one copy of each URI's picture, since a record cannot tell two in one pack apart."""
    ranked = pictures.select(["key", "sha256"]).append_column("row", pa.arange(0, len(pictures)))
    ranked = ranked.take(np.argsort(-_sizes(pictures), kind="stable"))
    rows = ranked.group_by(["key", "sha256"], use_threads=False).aggregate([("row", "first")])["row_first"]
    return pictures.take(np.sort(rows))


def small_packs(executor: Executor) -> list[Piece]:
    """Returns the packs to compact, once there are many. Those of pictures in the input's own rows stay as they are."""
    packs = [piece for piece in executor.stored("pictures") if piece.location not in executor.needed]
    small = [piece for piece in packs if piece.size < scaled(PIECE_BYTES) / 8]
    return small if len(small) > MOST_SMALL_PACKS else []


def compaction_tasks(packs: list[Piece], workers: int) -> list[Span]:
    return spans(even_shards(shard_count(sum(piece.size for piece in packs), PIECE_BYTES)), workers)
