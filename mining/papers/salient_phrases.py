"""Ranks phrases from the neighbours' captions by a salience regression (after Zeng et al. 2004)."""

import re
from collections.abc import Callable
from typing import ClassVar

import numpy as np
from scipy import sparse
from scipy.special import entr, expit

from ...store.images import Images, unit
from ...store.text.spelling import fold, normalise
from ..logistic import fit_logistic
from ..method import Context, Fitted, Scores
from ..vocabulary.phrases import LONGEST, MOST_WORDS
from .composed import Composed, Grid, width
from .relations import Local, Related, kernel
from .word_models import rarity

CANDIDATES = 100
TOKEN = re.compile(r"\w+(?:[-']\w+)*|\S")
UNFITTED = np.array([0.0, 1, 0, 0, 0, 0, 0, 0])  # with nothing to learn from, salience follows frequency


class SalientPhrases(Composed):
    """Scores the phrases of a target's neighbours by their salience.

    The vocabulary holds the captions' phrases, and a tag counts as a phrase that stands alone.
    """

    neighbours = 30
    grid: ClassVar[Grid] = {"width": (0.35,)}

    def learn(self, near: Related, truth: sparse.csr_array, context: Context, fitted: Fitted) -> dict[str, np.ndarray]:
        describe = _describer(near, context, fitted)
        features, labels = [np.empty((0, len(UNFITTED)))], [np.empty(0, bool)]
        for local in near.locals():
            columns, values = describe(local)
            features.append(values)
            labels.append(np.isin(local.words[columns], truth[[local.query]].indices))
        found, true = np.vstack(features)[:, 1:].T, np.concatenate(labels)  # the first feature is the constant
        weights = fit_logistic(found, true, np.ones(len(true)), np.roll(UNFITTED, -1), 1.0, signed=True)
        return {"salience": np.roll(weights, 1)}

    def mine(self, near: Related, context: Context, fitted: Fitted) -> Scores:
        describe = _describer(near, context, fitted)

        def rule(local: Local) -> np.ndarray:
            columns, values = describe(local)
            return np.bincount(columns, expit(values @ fitted.arrays["salience"]), len(local.words))

        return Scores(near.each(rule))


def _describer(near: Related, context: Context, fitted: Fitted) -> Callable[[Local], tuple[np.ndarray, np.ndarray]]:
    """Returns a function that gives a neighbourhood's candidate phrases and their (candidates, 8) properties.

    The candidates are given as columns of the neighbourhood's tags.
    """
    words = context.words
    idf, sides = rarity(words.counts, context.reference.size), _sides(near.images, words.names)

    def describe(local: Local) -> tuple[np.ndarray, np.ndarray]:
        frequency = kernel(local.distances, width(fitted)) @ local.tags
        columns = np.flatnonzero(words.indexed[local.words])
        columns = columns[np.argsort(-frequency[columns], kind="stable")[:CANDIDATES]]
        held, ids = local.tags[:, columns], local.words[columns]
        holders = held.sum(axis=0)
        alike = np.linalg.norm(held.T @ unit(local.tags * idf[local.words]), axis=1) / holders
        overlap = entr(held.T @ held / holders[:, None]).sum(axis=1)
        free = np.mean([_entropy(side[local.rows][:, ids].toarray(), held) for side in sides], axis=0)
        length = [words.names[word].count(" ") + 1 for word in ids]
        tf = frequency[columns]
        properties = [
            np.ones(len(ids)),
            np.log(tf),
            np.log(idf[ids]),
            tf * idf[ids],
            length,
            alike,
            np.log1p(overlap),
            free,
        ]
        return columns, np.column_stack(properties)

    return describe


def _sides(images: Images, names: list[str]) -> list[sparse.csr_array]:
    """Returns two (images, words) matrices that number the word to the left and right of each phrase; 0 is for none."""
    tags, numbers = images.tags, {}
    found = np.zeros((2, tags.nnz), np.int64)
    for image, caption in enumerate(images.captions):
        tokens = [".", *TOKEN.findall(normalise(caption.replace("\n", " . ")))[: 5 * MOST_WORDS], "."]
        spans = [(start, end) for start in range(1, len(tokens)) for end in range(start + 1, start + LONGEST + 1)]
        around = {fold(" ".join(tokens[a:b])): (tokens[a - 1], tokens[b]) for a, b in spans[::-1] if b < len(tokens)}
        for entry in range(*tags.indptr[image : image + 2]) if around else ():
            for side, token in enumerate(around.get(fold(names[tags.indices[entry]]), ())):
                found[side, entry] = numbers.setdefault(token, len(numbers) + 1) * token[0].isalnum()
    return [sparse.csr_array((side, tags.indices, tags.indptr), shape=tags.shape) for side in found]


def _entropy(contexts: np.ndarray, held: np.ndarray) -> np.ndarray:
    """Returns the entropy of the word beside each candidate, over the captions that hold it.

    Every boundary counts as a context of its own.
    """
    same = np.where(contexts > 0, (contexts[:, None] == contexts).sum(axis=1), 1)
    holders = held.sum(axis=0)
    return (held * np.log(holders / same)).sum(axis=0) / holders
