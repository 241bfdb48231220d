"""The chance of a word from its own text, with no tagged image to learn from.

A cosine means little alone, so a word is measured against the everyday words that fit the picture best. Cosines favour
rare and narrow words, so common ones get a start, and a kind inherits from its sorts.
"""

from functools import cache

import numpy as np
from scipy.special import expit, logsumexp

from ..method import Words, WordVectors
from ..vocabulary import everyday

# Of the `features`, and then the intercept. benchmarks/everyday.py fits them.
WEIGHTS = np.array([0.96, 0.94, 3.5], np.float32)
CUT = 0.2
SHARPNESS = 60  # turns cosines into log odds among words
INHERITED = 0.9  # of a word's chance, by its kind: a picture of a poodle shows a dog


def features(photos: np.ndarray, vectors: np.ndarray, commonness: np.ndarray, text: WordVectors) -> list[np.ndarray]:
    """Each (photos, words), for uncentred photos: a word's log share among all everyday words, and how common it is."""
    rivals = np.asarray(logsumexp(SHARPNESS * photos @ text.everyday.T, axis=1, keepdims=True))
    shares = SHARPNESS * photos @ vectors.T - rivals
    return [shares, np.broadcast_to(commonness, shares.shape)]


def everyday_chances(photos: np.ndarray, text: WordVectors) -> np.ndarray:
    """(photos, entries of the everyday list)."""
    commonness = np.array([entry.commonness for entry in everyday.entries()], np.float32)
    found = np.ascontiguousarray(_weighed(features(photos, text.everyday, commonness, text)).T)
    for sort, kind in _sorts_and_kinds():
        np.maximum(found[kind], INHERITED * found[sort], out=found[kind])
    return found.T


def chances(vectors: np.ndarray, asked: np.ndarray, words: Words) -> np.ndarray:
    """(images, asked), for centred vectors and words that were read."""
    text = words.text
    assert text is not None
    photos, entries = text.uncentred(vectors), [everyday.find(words.names[word]) for word in asked]
    numbers = np.array([entry.number if entry else -1 for entry in entries])
    found = np.empty((len(photos), len(asked)), np.float32)
    if (is_listed := numbers >= 0).any():
        found[:, is_listed] = everyday_chances(photos, text)[:, numbers[is_listed]]
    if len(others := text.vectors[np.searchsorted(text.words, asked[~is_listed])]):
        found[:, ~is_listed] = _weighed(features(photos, others, np.zeros(len(others), np.float32), text))
    return found


def _weighed(found: list[np.ndarray]) -> np.ndarray:
    return expit(sum((weight * feature for weight, feature in zip(WEIGHTS[:-1], found, strict=True)), WEIGHTS[-1]))


@cache
def _sorts_and_kinds() -> list[tuple[int, int]]:
    """Numbers of entries, the narrowest sorts first."""
    lines = sorted(map(everyday.lineage, everyday.entries()), key=len, reverse=True)
    return [(line[-1], line[-2]) for line in lines if len(line) > 1]
