"""Why an image got a keyword."""

import numpy as np

from ..store.images import Images
from .method import Context, Fitted
from .ridge import Kernel, surround
from .voices import Voices

NEIGHBOURS = 256
MOST = 12


def explain(target: Images, word: int, context: Context, fitted: Fitted) -> tuple[np.ndarray, np.ndarray]:
    """Keys of the reference images that speak for this word on this one image, best first, and each one's share.

    They carry the word, and have positive weight in the ridge over the image's neighbours. Failing any such, they
    are the word's exemplars. There are none for a word that only the text tower knows.
    """
    reference, kernel = context.reference, Kernel(**fitted.choices.get("kernel", {}))
    near = surround(reference, target, Voices.measure(reference), k=NEIGHBOURS)
    keys, weights = near.keys[0], kernel.weights(near)[0] * near.tags[:, [word]].toarray()[:, 0]
    exemplars = np.setdiff1d(context.words.exemplar_keys[word], [-1, *target.keys])
    if not (weights > 0).any() and len(exemplars):
        keys, weights = exemplars, kernel(reference.gather(exemplars).vectors @ target.vectors[0])
    best = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights > 0)]
    return keys[best[:MOST]], weights[best[:MOST]] / weights[best].sum()
