"""Writes the targets as the methods will see them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ....features.encoders.encoder import Encoded
from ....model.preparing import Centring
from ....store.columns import images_table, stored_regions, unpack
from ....store.images import Images
from ....store.lists import whole
from ....store.shards import Piece, Shard, read_shard, total_rows
from ...engine.executor import Executor
from ...engine.stage import Output, Outputs, Stage, Tally
from ..fit.vocabulary import open_vocabulary
from ..ingest.vectors import vectors_of

_SHARD_BYTES = 64 << 20


def prepared_images(rows: pa.Table, vectors: list[Piece], vocabulary: Piece, trained: Piece, *, boxes: bool) -> Images:
    """Joins pooled rows with their vectors. `boxes` asks for the regions that have boxes, which only targets need."""
    found = vectors_of(vectors, rows["key"].to_numpy(), boxes=boxes)
    encoded = Encoded(unpack(found["vector"], np.float32), stored_regions(found))
    return Centring.read(trained).prepare(rows, encoded, open_vocabulary(vocabulary).matrix(whole(rows["terms"])))


@dataclass(eq=False)
class PrepareTargets(Stage):
    """Joins the targets with their centred vectors and their tags. Tasks are `Shard`s of the contents' keys."""

    targets: list[Piece]  # pooled
    vectors: list[Piece]
    vocabulary: Piece
    trained: Piece
    title = "Preparing the targets"

    def perform(self, task: Shard, tally: Tally) -> Output:
        if not len(rows := read_shard(self.targets, task)):
            return Output()
        table = images_table(prepared_images(rows, self.vectors, self.vocabulary, self.trained, boxes=True))
        table = table.append_column("image_id", rows["image_id"]).append_column("uri", rows["uri"])
        tally.add(len(rows))
        return Output({"targets": [self.work.put_keyed("targets", table)]})


def prepare_targets(
    executor: Executor, targets: list[Piece], vectors: list[Piece], vocabulary: Piece, trained: Piece
) -> Outputs:
    count = total_rows(targets)
    size = sum(piece.size for piece in vectors) * count / total_rows(vectors)
    stage = PrepareTargets(executor.work, targets, vectors, vocabulary, trained)
    return executor.submit(stage, executor.shards(size, _SHARD_BYTES), count)
