"""Runs reverse annotation as a method of its own: verified, as the paper has it, or as a yes or no."""

import numpy as np

from ...store.images import Images
from ..method import Context, Fitted, Scores
from ..reverse import reverse_scores, unverified_scores

PHOTO_CUT = 0.1
WRITING_CUT = 0.4  # under a half, which keywords that tie for a box cannot reach


class Reverse:
    together = None

    def fit(self, context: Context) -> Fitted:
        cut = WRITING_CUT if context.words.written else PHOTO_CUT
        return Fitted(cut if context.settings.verify else 0)

    def score(self, targets: Images, context: Context, fitted: Fitted) -> Scores:
        settings = context.settings
        if settings.verify:
            scores = reverse_scores(targets, context.words, context.clusters)
        else:
            scores = unverified_scores(targets, context.clusters)
        if settings.yes_above is not None:
            scores.data = (scores.data > settings.yes_above).astype(np.float32)
            scores.eliminate_zeros()
        return Scores(scores)
