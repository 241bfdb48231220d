"""The default method, which fits itself to the reference."""

import numpy as np

from ...store.images import Images
from ..correlations import refine
from ..method import Context, Fitted, Scores
from ..neighbours import neighbourhood
from ..ranking import top_entries


class Auto:
    together = None

    def fit(self, context: Context) -> Fitted:
        return Fitted(min_score=0.1)

    def score(self, targets: Images, context: Context, fitted: Fitted) -> Scores:
        near = neighbourhood(context.reference, targets, 32)
        weights = np.exp(10 * (near.cosines - 1))
        votes = near.vote(weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-30))
        scores = top_entries(0.8 * refine(votes, context.words.combined) + 0.2 * targets.tags, 64)
        scores.data = np.clip(scores.data, 0, 1)
        return Scores(scores)
