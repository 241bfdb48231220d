"""Keeps keywords that repeat each other, as "dog", "black dog" and "puppy" do, from filling an image's five places."""

from collections.abc import Sequence

import numpy as np

from ...store.text.spelling import fold
from ..method import WordVectors
from ..ranking import places
from . import everyday
from .languages import FUNCTION_WORDS
from .likeness import likeness
from .phrases import LONGEST

ALIKE = 0.96  # the cosine of their text vectors from which two words are near-synonyms


def word_parts(
    names: list[str], indexed: np.ndarray, text: WordVectors | None, untranslated: Sequence[bool] = ()
) -> np.ndarray:
    """Returns (words, LONGEST + 1) numbers, padded with -1, such that words that share a number repeat each other.

    A phrase has the numbers of its words, even if it is written without spaces. The last column holds the number of a
    near-synonym, which the text tower is not trusted to find for an `untranslated` word.
    """
    numbers: dict[str, int] = {}
    parts = np.full((len(names), LONGEST + 1), -1, np.int32)
    for word in np.flatnonzero(indexed):
        own = [_usual(part) for part in _split(names[word])[-LONGEST:]]
        parts[word, : len(own)] = [numbers.setdefault(part, len(numbers)) for part in own]
    if text is not None:
        is_asked = indexed[text.words] & ~np.isin(text.words, np.flatnonzero(untranslated))
        words, vectors = text.words[is_asked], text.vectors[is_asked]
        is_single = parts[words, 1] < 0
        for start in range(0, len(words), 1024):  # each is compared with the single words before it
            cosines = np.tril(vectors[start : start + 1024] @ vectors.T * is_single, start - 1)
            has_twin = likeness(cosines.max(axis=1), text.everyday) >= ALIKE
            parts[words[start : start + 1024][has_twin], -1] = parts[words[cosines.argmax(axis=1)[has_twin]], 0]
    return parts


def _split(name: str) -> list[str]:
    if " " not in name and not everyday.find(name):
        halves = ([name[:cut], name[cut:]] for cut in range(3, len(name) - 2))
        return next((pair for pair in halves if all(map(everyday.find, pair))), [name])
    return [part for part in name.split() if part not in FUNCTION_WORDS["en"]] or [name]


def _usual(part: str) -> str:
    entry = everyday.find(part)
    return entry.name if entry else fold(part)


def without_repeats(images: np.ndarray, words: np.ndarray, parts: np.ndarray, most: int) -> np.ndarray:
    """Marks each image's first `most` words that repeat no better one.

    The pairs are sorted by image, then best first.
    """
    rank, chosen = places(images), np.zeros(len(images), bool)
    rows = np.unique(images, return_inverse=True)[1]
    steps = rank.max(initial=-1) + 1
    given = np.full((rows.max(initial=-1) + 1, min(most, steps), parts.shape[1]), -2)
    counts = np.zeros(len(given), int)
    for step in range(steps):
        pairs = np.flatnonzero((rank == step) & (counts[rows] < most))
        own, row = parts[words[pairs]], rows[pairs]
        is_new = ~(given[row][..., None] == own[:, None, None, :]).any(axis=(1, 2, 3))
        pairs, row, own = pairs[is_new], row[is_new], own[is_new]
        given[row, counts[row]] = np.where(own < 0, -2, own)
        counts[row] += 1
        chosen[pairs] = True
    return chosen
