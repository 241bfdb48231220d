"""Stages: train the FAISS index on a sample, fill it shard by shard, and tune its search."""

from dataclasses import asdict, dataclass, replace

import numpy as np
import pyarrow as pa

from ...index.build import POINTS_A_LIST, fill_index, list_count, train_index, with_projection
from ...index.recall import QUERIES, tune_effort
from ...index.reference import ReferenceFiles, lowest_keys
from ...mining.vocabulary.words import Vocabulary
from ...model.centring import Centring
from ...store.columns import images_of, images_table, stored_regions, unpack
from ...store.images import Images, unit
from ...store.lists import whole
from ...store.objects import read_object
from ...store.shards import Piece, Shard, read_shard, total_rows
from ...store.work import read_arrays
from ..engine.stage import Output, Stage, Tally
from ..model import open_reference
from .encode import sampled_vectors, vectors_of
from .pool import Pooled

_MEAN_SAMPLE = 30_000


@dataclass(eq=False)
class TrainIndex(Stage):
    """One task: the FAISS factory string. Also measures the mean that all vectors are centred on."""

    reference: list[Piece]
    vectors: list[Piece]
    centred: bool  # word vectors come centred, and a few pages' mean would only distort them
    title = "Training the index"
    threads = None

    def perform(self, task: str, tally: Tally) -> Output:
        points = list_count(task) * POINTS_A_LIST
        keys = lowest_keys(self.reference, max(points, _MEAN_SAMPLE))["key"].to_numpy()
        sample = unit(sampled_vectors(self.vectors, keys))
        mean = sample.mean(axis=0, dtype=np.float64).astype(np.float32) * self.centred
        sample = unit(sample[: max(points, 1)] - mean)
        arrays = {"mean": mean, "index": train_index(factory := with_projection(task, sample), sample)}
        return Output({"trained": [self.work.put_arrays("trained", arrays)]}, {"factory": factory})


@dataclass(eq=False)
class FillIndex(Stage):
    """Tasks are `Shard`s of the contents' keys. Writes both collections as the methods will see them."""

    pooled: Pooled
    vectors: list[Piece]
    vocabulary: Piece
    trained: Piece
    title = "Filling the index"

    def perform(self, task: Shard, tally: Tally) -> Output:
        vocabulary, trained = read_object(self.work, self.vocabulary, [Vocabulary]), read_arrays(self.trained)
        reference, targets = (read_shard(pieces, task) for pieces in (self.pooled.reference, self.pooled.targets))
        vectors = vectors_of(self.vectors, task, np.union1d(reference["key"], targets["key"]))
        pieces, centring = {}, Centring.read(self.trained)
        if len(reference):
            images = _images(reference, vectors, centring, vocabulary)
            if images.regions and images.regions.boxes is not None:  # only targets are searched by region
                images = replace(images, regions=None)
            pieces["reference"] = [self.work.put_keyed("reference", images_table(images))]
            pieces["index"] = [self.work.put("index", fill_index(trained["index"], images.vectors), ".faiss")]
            pieces["counts"] = [self.work.put_arrays("counts", {"counts": images.tags.sum(axis=0, dtype=np.int64)})]
        if len(targets):
            table = images_table(_images(targets, vectors, centring, vocabulary))
            table = table.append_column("image_id", targets["image_id"]).append_column("uri", targets["uri"])
            pieces["targets"] = [self.work.put_keyed("targets", table)]
        tally.add(len(reference))
        return Output(pieces)


def _images(pooled: pa.Table, vectors: pa.Table, centring: Centring, vocabulary: Vocabulary) -> Images:
    keys = pooled["key"].to_numpy()
    if len(keys) < len(vectors):
        vectors = vectors.take(np.searchsorted(vectors["key"].to_numpy(), keys))
    return Images(
        keys=keys,
        vectors=centring.vectors(unpack(vectors["vector"], np.float32)),
        tags=vocabulary.matrix(whole(pooled["terms"])),
        owners=pooled["owner"].to_numpy(),
        captions=pooled["caption"].to_numpy(),
        regions=centring.regions(stored_regions(vectors)),
    )


@dataclass(eq=False)
class TuneSearch(Stage):
    """One task: the number of inverted lists. The queries are targets where there are enough of them."""

    reference: ReferenceFiles
    targets: list[Piece]
    title = "Measuring recall"
    threads = None

    def perform(self, task: int, tally: Tally) -> Output:
        pieces = self.targets if total_rows(self.targets) >= QUERIES else self.reference.images
        queries = images_of(lowest_keys(pieces, QUERIES), self.reference.words)
        effort, recall = tune_effort(open_reference(self.reference), queries, task)
        return Output(facts={"effort": asdict(effort), "recall_at_10": recall})
