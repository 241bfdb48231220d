"""Clusters images for reverse annotation, and fits the method to the reference."""

from dataclasses import dataclass

import numpy as np

from ....index.reference import ReferenceFiles, lowest_keys, open_reference
from ....mining.method import Context
from ....mining.registry import make_method
from ....mining.reverse import SAMPLE_REGIONS, cluster_mass, link_keywords, train_centres
from ....mining.settings import MiningSettings
from ....model.model import read_words
from ....model.parts import store_clusters, store_fitted
from ....model.wordnet import with_wordnet
from ....store.columns import images_of
from ....store.shards import Piece, Shard, read_shard, total_rows
from ....store.work import read_data
from ...engine.stage import Output, Reduction, Stage, Tally

_SAMPLE_BYTES = 256 << 20


@dataclass(eq=False)
class TrainCentres(Stage):
    """Finds cluster centres on a sample of the images. Its one task is the size of the vocabulary."""

    images: list[Piece]
    title = "Clustering"
    threads = None

    def perform(self, task: int, tally: Tally) -> Output:
        count = total_rows(self.images)
        fitting = _SAMPLE_BYTES * count // sum(piece.size for piece in self.images)
        sample = images_of(lowest_keys(self.images, max(1, min(SAMPLE_REGIONS, fitting))), task)
        return Output({"centres": [self.work.put_data("centres", train_centres(sample, count))]})


@dataclass(eq=False)
class FitMethod(Reduction):
    """Links the keywords to the clusters, and fits the method on a bounded sample of the reference.

    Tasks are `Shard`s of the clustered images, which add up each cluster's mass.
    """

    clustered: list[Piece]
    centres: Piece
    reference: ReferenceFiles
    words: Piece
    correlations: list[Piece]
    settings: MiningSettings
    title = "Fitting the method"

    def perform(self, task: Shard, tally: Tally) -> np.ndarray:
        return cluster_mass(images_of(read_shard(self.clustered, task), self.reference.words), read_data(self.centres))

    def merge(self, partials: list[np.ndarray]) -> np.ndarray:
        return np.array(partials, np.float64).sum(axis=0)

    def finish(self, merged: np.ndarray) -> Output:
        words = with_wordnet(read_words(self.words, self.correlations), self.settings)
        clusters = link_keywords(words, read_data(self.centres), merged)
        fitted = make_method(self.settings).fit(Context(open_reference(self.reference), words, clusters, self.settings))
        stored = {"clusters": store_clusters(clusters), "method": store_fitted(fitted), "wordnet": words.wordnet}
        facts = {"min_score": float(fitted.min_score), "choices": fitted.choices}
        return Output({"fitted": [self.work.put_data("fitted", stored)]}, facts)
