"""Stages: cluster the targets for reverse annotation, and fit the method to the reference."""

from dataclasses import dataclass

import numpy as np

from ...index.reference import ReferenceFiles, lowest_keys
from ...mining.method import Context
from ...mining.registry import make_method
from ...mining.reverse import SAMPLE_REGIONS, cluster_mass, link_keywords, train_centres
from ...mining.settings import MiningSettings
from ...store.columns import images_of
from ...store.objects import put_object
from ...store.shards import Piece, Shard, read_shard, total_rows
from ...store.work import read_arrays
from ..engine.stage import Output, Reduction, Stage, Tally
from ..model import open_reference, open_words

_SAMPLE_BYTES = 256 << 20


@dataclass(eq=False)
class TrainCentres(Stage):
    """One task: the size of the vocabulary."""

    targets: list[Piece]
    title = "Clustering the targets"
    threads = None

    def perform(self, task: int, tally: Tally) -> Output:
        count = total_rows(self.targets)
        fitting = _SAMPLE_BYTES * count // sum(piece.size for piece in self.targets)
        sample = images_of(lowest_keys(self.targets, max(1, min(SAMPLE_REGIONS, fitting))), task)
        return Output({"centres": [self.work.put_arrays("centres", {"centres": train_centres(sample, count)})]})


@dataclass(eq=False)
class FitMethod(Reduction):
    """Tasks are `Shard`s of the targets, which add up each cluster's mass. The fit itself sees a bounded sample."""

    targets: list[Piece]
    centres: Piece
    reference: ReferenceFiles
    words: Piece
    correlations: list[Piece]
    settings: MiningSettings
    title = "Fitting the method"

    def perform(self, task: Shard, tally: Tally) -> np.ndarray:
        targets = images_of(read_shard(self.targets, task), self.reference.words)
        return cluster_mass(targets, read_arrays(self.centres)["centres"])

    def merge(self, partials: list[np.ndarray]) -> np.ndarray:
        return np.array(partials, np.float64).sum(axis=0)

    def finish(self, merged: np.ndarray) -> Output:
        words = open_words(self.work, self.words, self.correlations, self.settings)
        clusters = link_keywords(words, read_arrays(self.centres)["centres"], merged)
        fitted = make_method(self.settings).fit(Context(open_reference(self.reference), words, clusters, self.settings))
        piece = put_object(self.work, "fitted", (clusters, fitted))
        return Output({"fitted": [piece]}, {"min_score": float(fitted.min_score), "choices": fitted.choices})
