"""Which of the tags that reference images came with are wrong, and which are missing."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...store.images import Images
from ..keywords import best_keywords, indexed_pairs
from ..method import Context, Fitted
from .method import judge

VERDICTS = ("kept", "wrong", "missing", "unjudged")
KEPT, WRONG, MISSING, UNJUDGED = range(4)
SURELY_MISSING = 0.5


class Audit(NamedTuple):
    """Pairs of an image and a keyword."""

    images: np.ndarray
    words: np.ndarray
    verdicts: np.ndarray
    chances: np.ndarray  # by the picture alone


def audit(images: Images, context: Context, fitted: Fitted) -> Audit:
    """A verdict on each keyword that an image carries, and its best few that it surely should."""
    judgement, words = judge(images, context, fitted), context.words
    image, word = sparse.coo_array(sparse.csr_array(images.tags * words.indexed) > 0).coords
    chances, is_wrong = (own[image, word] if len(image) else np.zeros(0) for own in vars(judgement).values())
    # With too few other images of a word, a picture may confirm it but cannot refute it.
    is_judged = np.isfinite(fitted.arrays["wrong"][word]) | (chances >= fitted.arrays["cuts"][word])
    verdicts = np.where(is_wrong > 0, WRONG, np.where(is_judged, KEPT, UNJUDGED))

    untagged = sparse.csr_array(judgement.chances - judgement.chances * images.tags)
    likely = indexed_pairs(untagged, words, np.maximum(fitted.arrays["cuts"], SURELY_MISSING))
    other, _, missing, scores = best_keywords(likely, words, context.settings.top_k, pad=False)
    columns = (image, other), (word, missing), (verdicts, np.full(len(other), MISSING)), (chances, scores)
    return Audit(*map(np.concatenate, columns))
