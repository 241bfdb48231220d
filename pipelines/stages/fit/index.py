"""Trains the FAISS index on a sample, fills it shard by shard, and tunes its search."""

from dataclasses import asdict, dataclass

import numpy as np

from ....index.build import POINTS_A_LIST, encode_shard, list_count, train_index, with_projection
from ....index.recall import QUERIES, tune_effort
from ....index.reference import ReferenceFiles, lowest_keys, open_reference
from ....model.preparing import Centring
from ....store.columns import images_of, images_table
from ....store.shards import Piece, Shard, read_shard
from ....store.work import read_data
from ...engine.stage import Output, Stage, Tally
from ..ingest.vectors import sampled_vectors
from ..tag.prepare import prepared_images
from .reference_rows import ReferenceRows

_MEAN_SAMPLE = 30_000


@dataclass(eq=False)
class TrainIndex(Stage):
    """Trains an empty index, and measures the mean that all vectors are centred on.

    Its one task is the FAISS factory string.
    """

    reference: ReferenceRows
    centred: bool  # False for scans: word vectors come centred, and a few pages' mean would only distort them
    title = "Training the index"
    threads = None

    def perform(self, task: str, tally: Tally) -> Output:
        points = list_count(task) * POINTS_A_LIST
        keys = lowest_keys(self.reference.rows, max(points, _MEAN_SAMPLE))["key"].to_numpy()
        sample = sampled_vectors(self.reference.vectors, keys)
        centring = Centring.measure(sample if self.centred else 0 * sample[:1])
        sample = centring.vectors(sample[: max(points, 1)])
        trained = {"mean": centring.mean, "index": train_index(factory := with_projection(task, sample), sample)}
        return Output({"trained": [self.work.put_data("trained", trained)]}, {"factory": factory})


@dataclass(eq=False)
class FillIndex(Stage):
    """Writes the reference as the methods will see it, and its index. Tasks are `Shard`s of the contents' keys."""

    reference: ReferenceRows
    vocabulary: Piece
    trained: Piece
    title = "Filling the index"

    def perform(self, task: Shard, tally: Tally) -> Output:
        if not len(rows := read_shard(self.reference.rows, task)):
            return Output()
        images = prepared_images(rows, self.reference.vectors, self.vocabulary, self.trained, boxes=False)
        tally.add(len(rows))
        return Output(
            {
                "reference": [self.work.put_keyed("reference", images_table(images))],
                "index": [self.work.put_data("index", encode_shard(read_data(self.trained)["index"], images.vectors))],
                "counts": [self.work.put_data("counts", images.tags.sum(axis=0, dtype=np.int64))],
            }
        )


@dataclass(eq=False)
class TuneSearch(Stage):
    """Finds how hard the index must be searched to reach the target recall.

    Its one task is the number of inverted lists. The queries are reference images, each left out of its own results.
    """

    reference: ReferenceFiles
    title = "Measuring recall"
    threads = None

    def perform(self, task: int, tally: Tally) -> Output:
        queries = images_of(lowest_keys(self.reference.images, QUERIES), self.reference.words)
        effort, recall = tune_effort(open_reference(self.reference), queries, task)
        return Output(facts={"effort": asdict(effort), "recall_at_10": recall})
