"""Defines the first paper's systems. Each is an image relation, a word model and a learning rule."""

from typing import ClassVar

import numpy as np
from scipy import sparse

from ..method import Context, Fitted, Scores
from ..settings import MiningSettings
from . import blobs, learning, word_models
from .composed import TOGETHER, Composed, Grid, width
from .reinforcement import Graphs, reinforce
from .relations import Related


class Mbrm(Composed):
    switches = ("word_relation", "reinforce", "progressive")
    word_model = staticmethod(word_models.bernoulli)
    reinforce = False
    progressive = False

    def __init__(self, settings: MiningSettings) -> None:
        super().__init__(settings)
        if settings.reinforce is not None:
            self.reinforce = settings.reinforce
        if settings.progressive is not None:
            self.progressive = settings.progressive
        if self.reinforce:
            self.together = TOGETHER
            self.searched = {"alpha": (0.5, 0.05, 0.8), **self.searched}
        if self.progressive:
            self.searched = {"strength": (0.5, 1, 0.2), **self.searched}

    def relation(self, near: Related, fitted: Fitted) -> sparse.csr_array:
        return near.weights(width(fitted))

    def rule(self, weights: sparse.csr_array, model: word_models.WordModel) -> sparse.csr_array:
        return weights

    def mine(self, near: Related, context: Context, fitted: Fitted) -> Scores:
        weights = self.relation(near, fitted)
        if self.reinforce:
            graphs, spread = Graphs(near), width(fitted)
            weights = reinforce(graphs.targets(spread), graphs.neighbours(spread), weights, fitted.choices["alpha"])
        model = self.word_model(near.images.tags, context.words.counts, context.reference.size)
        weights = self.rule(weights, model)
        if self.progressive:
            steps, strength = context.settings.top_k, fitted.choices["strength"]
            return Scores(learning.progressive(weights, model, context.words.indexed, steps, strength))
        return Scores(model.expect(weights))


class Crm(Mbrm):
    word_model = staticmethod(word_models.multinomial)


class Clp(Mbrm):
    word_model = staticmethod(word_models.rare_first)


class GraphFramework(Mbrm):
    reinforce = True
    progressive = True
    word_relation = "both"


class Cmrm(Crm):
    neighbours = 100
    grid: ClassVar[Grid] = {"width": (0.25,)}  # only for the graphs of reinforcement

    def learn(self, near: Related, truth: sparse.csr_array, context: Context, fitted: Fitted) -> dict[str, np.ndarray]:
        sample = context.reference.sample(blobs.SAMPLE)
        centres = blobs.train_blobs(sample)
        return {"centres": centres, "prior": blobs.blob_prior(blobs.count_blobs(sample, centres))}

    def relation(self, near: Related, fitted: Fitted) -> sparse.csr_array:
        own, others = (blobs.count_blobs(images, fitted.arrays["centres"]) for images in (near.queries, near.images))
        return blobs.blob_weights(near, own, others, fitted.arrays["prior"])


class Clm(Cmrm):
    def rule(self, weights: sparse.csr_array, model: word_models.WordModel) -> sparse.csr_array:
        return learning.coherent(weights, model)
