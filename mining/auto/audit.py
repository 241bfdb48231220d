"""Finds which of the tags that reference images came with are wrong, and which are missing."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...store.images import Images
from ..keywords import best_keywords
from .judge import Judge

VERDICTS = ("kept", "wrong", "missing", "unjudged")
KEPT, WRONG, MISSING, UNJUDGED = range(4)
SURELY_MISSING = 0.5


class Audit(NamedTuple):
    """Holds pairs of an image and a keyword, each with a verdict."""

    images: np.ndarray
    words: np.ndarray
    verdicts: np.ndarray
    chances: np.ndarray  # of being true, judged by the picture alone


def audit(images: Images, judge: Judge) -> Audit:
    """Gives a verdict on each keyword that an image carries, and adds the best few that it is surely missing."""
    image, word, chances, is_own, is_wrong = judge(images)
    context, arrays = judge.context, judge.fitted.arrays
    # With too few other images of a word, a picture may confirm it but cannot refute it.
    is_judged = np.isfinite(arrays["wrong"][word]) | (chances >= arrays["cuts"][word])
    verdicts = np.where(is_wrong, WRONG, np.where(is_judged, KEPT, UNJUDGED))
    given = [part[is_own] for part in (image, word, verdicts, chances)]

    is_likely = ~is_own & (chances >= np.maximum(arrays["cuts"][word], SURELY_MISSING))
    likely = sparse.csr_array((chances[is_likely], (image[is_likely], word[is_likely])), images.tags.shape)
    image, _, word, chances = best_keywords(likely, context.words, context.settings.top_k, pad=False)
    return Audit(*map(np.append, given, (image, word, np.full(len(image), MISSING), chances), strict=True))
