"""Finds the reference images that explain why an image got a keyword."""

import numpy as np

from ...store.images import Images
from ..albums import Albums
from ..method import Context
from ..neighbours import neighbourhood
from ..votes import FALL, neighbour_weights

NEIGHBOURS = 128
BLOCK = 500
MOST = 12

Support = tuple[np.ndarray, np.ndarray]  # keys of reference images, best first, and each one's share


def explain(targets: Images, words: list[list[int]], context: Context) -> list[list[Support]]:
    """Returns, for each target and each word asked of it, the reference images that support the word.

    They are the target's neighbours that carry the word or, failing any, the word's exemplars. There are none for a
    word that only the text tower knows.
    """
    reference, answers = context.reference, []
    albums = Albums.measure(reference)
    for block in targets.blocks(BLOCK):
        near = neighbourhood(reference, block, min(NEIGHBOURS, reference.size), vectors=False)
        for row, weights in enumerate(neighbour_weights(near, albums, near.found)):
            asked, others = np.array(words[len(answers)], np.int64), near.images.take(near.rows[row])
            supports = others.tags[:, asked].toarray().T * weights
            answers.append(
                [
                    _best(others.keys, support) if support.any() else _exemplars(block, row, word, context)
                    for word, support in zip(asked, supports, strict=True)
                ]
            )
    return answers


def _exemplars(targets: Images, row: int, word: int, context: Context) -> Support:
    keys = context.words.exemplar_keys[word]
    keys = keys[keys >= 0]
    cosines = context.words.exemplars.take(np.array([word])).vectors[: len(keys)] @ targets.vectors[row]
    return _best(keys, np.exp(FALL * cosines) * (keys != targets.keys[row]))


def _best(keys: np.ndarray, weights: np.ndarray) -> Support:
    best = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights > 0)]
    return keys[best[:MOST]], weights[best[:MOST]] / weights[best].sum()
