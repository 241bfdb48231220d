"""Probabilistic reverse annotation alone."""

from ...store.images import Images
from ..method import Context, Fitted, Scores
from ..reverse import reverse_scores


class Reverse:
    together = None

    def fit(self, context: Context) -> Fitted:
        return Fitted()

    def score(self, targets: Images, context: Context, fitted: Fitted) -> Scores:
        return Scores(reverse_scores(targets, context.words, context.clusters))
