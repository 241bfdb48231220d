"""Estimates a word's chance from its own text, with no tagged image to learn from.

A cosine means little alone, so a word is measured against the everyday words that fit the picture best. Cosines favour
rare and narrow words, so common ones get a bonus, and a broad word inherits the chances of its narrower ones.
"""

import numpy as np
from scipy.special import expit

from ..method import Words, WordVectors

WEIGHTS = np.array([1.09, 1.93, 3.58], np.float32)  # of a word's log share, of its commonness, and the intercept
CUT = 0.3  # scripts/tables/everyday.py fits this and WEIGHTS
SHARPNESS = 60  # turns cosines into log odds among words
INHERITED = 0.9  # the share of a word's chance that its kind gets: a picture of a poodle shows a dog


def everyday_fits(photos: np.ndarray, text: WordVectors) -> np.ndarray:
    """Returns (photos, entries) log odds among the words of the everyday list, for uncentred photos."""
    return SHARPNESS * (photos @ text.everyday.T)


def log_total(fits: np.ndarray) -> np.ndarray:
    """Returns the fits' (photos, 1) log-sum-exp. A word's fit less this is its log share among all everyday words."""
    most = fits.max(axis=1, keepdims=True)
    return most + np.log(np.exp(fits - most).sum(axis=1, keepdims=True))


class TextAlone:
    """Scores some `words` by their text alone. All of them must have a vector from the text tower."""

    def __init__(self, known: Words, words: np.ndarray) -> None:
        text = known.text
        assert text is not None
        rows = np.searchsorted(text.words, words)
        is_listed = text.entries[rows] >= 0
        self.words = np.append(words[is_listed], words[~is_listed])
        self._entries, self._others = text.entries[rows[is_listed]], text.vectors[rows[~is_listed]]
        self._commonness, self._levels = text.commonness, _levels(text.lineages)

    def chances(self, photos: np.ndarray, fits: np.ndarray) -> np.ndarray:
        """Returns (photos, `self.words`) chances, from uncentred photos and their `everyday_fits`."""
        total = log_total(fits)
        listed = expit(WEIGHTS[0] * (fits - total) + WEIGHTS[1] * self._commonness + WEIGHTS[2])
        for sorts, starts, kinds in self._levels:
            inherited = INHERITED * np.maximum.reduceat(listed[:, sorts], starts, axis=1)
            listed[:, kinds] = np.maximum(listed[:, kinds], inherited)
        others = expit(WEIGHTS[0] * (SHARPNESS * (photos @ self._others.T) - total) + WEIGHTS[2])
        return np.hstack([listed[:, self._entries], others])


def _levels(lineages: np.ndarray) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Returns three arrays for each depth of the everyday list, the deepest first.

    They are the entries at that depth sorted by their kind, where each kind starts among those, and the kinds.
    """
    depths, levels = (lineages >= 0).sum(axis=1), []
    for depth in range(lineages.shape[1], 1, -1):
        kinds, sorts = np.unique(lineages[depths == depth, depth - 2 : depth], axis=0).T
        distinct, starts = np.unique(kinds, return_index=True)
        levels.append((sorts, starts, distinct))
    return levels
