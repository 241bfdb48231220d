"""The chance of a word from its own text, with no tagged image to learn from.

A cosine means little alone, so a word is measured against the everyday words that fit the picture best. Cosines favour
rare and narrow words, so common ones get a start, and a kind inherits from its sorts.
"""

from functools import cache

import numpy as np
from scipy.special import expit

from ..method import Words, WordVectors
from ..vocabulary import everyday

WEIGHTS = np.array([0.96, 0.94, 3.5], np.float32)  # of a word's log share, of its commonness, and the intercept
CUT = 0.2  # benchmarks/everyday.py fits both
SHARPNESS = 60  # turns cosines into log odds among words
INHERITED = 0.9  # of a word's chance, by its kind: a picture of a poodle shows a dog


def everyday_fits(photos: np.ndarray, text: WordVectors) -> np.ndarray:
    """(photos, entries of the everyday list) log odds among those words, for uncentred photos."""
    return SHARPNESS * (photos @ text.everyday.T)


def log_total(fits: np.ndarray) -> np.ndarray:
    """(photos, 1): what a word's fit is reduced by, to give its log share among all everyday words."""
    most = fits.max(axis=1, keepdims=True)
    return most + np.log(np.exp(fits - most).sum(axis=1, keepdims=True))


class TextAlone:
    """Scores some `words`, all of which the text tower has read."""

    def __init__(self, known: Words, words: np.ndarray) -> None:
        assert known.text is not None
        entries = [everyday.find(known.names[word]) for word in words]
        numbers = np.array([entry.number if entry else -1 for entry in entries])
        self.words = np.append(words[numbers >= 0], words[numbers < 0])
        self._entries = numbers[numbers >= 0]
        self._others = known.text.vectors[np.searchsorted(known.text.words, words[numbers < 0])]
        self._commonness = np.array([entry.commonness for entry in everyday.entries()], np.float32)

    def chances(self, photos: np.ndarray, fits: np.ndarray) -> np.ndarray:
        """(photos, `words`), for uncentred photos and their `everyday_fits`."""
        total = log_total(fits)
        listed = expit(WEIGHTS[0] * (fits - total) + WEIGHTS[1] * self._commonness + WEIGHTS[2])
        for sorts, starts, kinds in _levels():
            inherited = INHERITED * np.maximum.reduceat(listed[:, sorts], starts, axis=1)
            listed[:, kinds] = np.maximum(listed[:, kinds], inherited)
        others = expit(WEIGHTS[0] * (SHARPNESS * (photos @ self._others.T) - total) + WEIGHTS[2])
        return np.hstack([listed[:, self._entries], others])


@cache
def _levels() -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each depth of the everyday list, the deepest first: entries by kind, where each kind starts, the kinds."""
    lines, levels = list(map(everyday.lineage, everyday.entries())), []
    for depth in range(max(map(len, lines)), 1, -1):
        kinds, sorts = np.array(sorted(line[-2:] for line in lines if len(line) == depth)).T
        distinct, starts = np.unique(kinds, return_index=True)
        levels.append((sorts, starts, distinct))
    return levels
