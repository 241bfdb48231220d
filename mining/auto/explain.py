"""Why an image got a keyword."""

import numpy as np

from ...store.images import Images
from ..method import Context, Fitted
from ..voices import Voices
from .ridge import Kernel, surround

NEIGHBOURS = 128
BLOCK = 500
MOST = 12

Support = tuple[np.ndarray, np.ndarray]  # keys of reference images, best first, and each one's share


def explain(targets: Images, words: list[list[int]], context: Context, fitted: Fitted) -> list[list[Support]]:
    """The reference images that speak for each of the words asked of each target.

    They carry the word, and have positive weight in the ridge over the target's neighbours. Failing any such, they
    are the word's exemplars. There are none for a word that only the text tower knows.
    """
    reference, kernel = context.reference, Kernel(**fitted.choices.get("kernel", {}))
    voices, answers = Voices.measure(reference), []
    for block in targets.blocks(BLOCK):
        near = surround(reference, block, voices, k=NEIGHBOURS)
        k = near.keys.shape[1]
        for row, weights in enumerate(kernel.weights(near)):
            asked = np.array(words[len(answers)], np.int64)
            supports = near.tags[row * k : (row + 1) * k][:, asked].toarray().T * weights
            answers.append(
                [
                    _best(near.keys[row], support)
                    if (support > 0).any()
                    else _exemplars(block.take(np.array([row])), word, context, kernel)
                    for word, support in zip(asked, supports, strict=True)
                ]
            )
    return answers


def _exemplars(target: Images, word: int, context: Context, kernel: Kernel) -> Support:
    keys = context.words.exemplar_keys[word]
    keys = keys[keys >= 0]
    cosines = context.words.exemplars.take(np.array([word])).vectors[: len(keys)] @ target.vectors[0]
    return _best(keys, kernel(cosines) * (keys != target.keys[0]))


def _best(keys: np.ndarray, weights: np.ndarray) -> Support:
    best = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights > 0)]
    return keys[best[:MOST]], weights[best[:MOST]] / weights[best].sum()
