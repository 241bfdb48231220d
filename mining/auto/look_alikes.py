"""Keeps a wolf from being called a dog, where the reference has dogs and no wolf.

Nothing learnt from tags can tell the two apart, so the everyday list is asked. A family of it, such as the animals, has
branches: the dogs, the cats, the wolf. A word loses its chance where a branch that the reference lacks fits the picture
far better than the word's own.
"""

import numpy as np
from scipy.special import expit

from ..method import Words

MARGIN = 2.0  # in log odds: a rival that fits so much better halves the chance


class LookAlikes:
    """Lowers a word's chance where a look-alike that the reference lacks fits the picture better."""

    def __init__(self, words: Words) -> None:
        text = words.text
        assert text is not None
        families, branches = text.lineages[:, :2].T
        members = np.flatnonzero(text.is_exclusive[families] & (branches >= 0))
        self._members = members[np.lexsort((branches[members], families[members]))]
        is_first = np.diff(branches[self._members], prepend=-1) != 0
        self._starts = np.flatnonzero(is_first)  # of each branch, among the members
        _, self._family_starts, self._family = np.unique(
            families[self._members[is_first]], return_index=True, return_inverse=True
        )
        of_entry = np.full(len(families) + 1, -1)  # the last is for words that are no entry
        of_entry[self._members] = np.cumsum(is_first) - 1
        self._branch = np.full(len(words.names), -1)  # of each word that the reference has
        self._branch[text.words] = np.where(words.counts[text.words] > 0, of_entry[text.entries], -1)
        self._is_lacking = ~np.isin(np.arange(len(self._starts)), self._branch)

    def not_mistaken(self, fits: np.ndarray, images: np.ndarray, words: np.ndarray) -> np.ndarray:
        """Returns, for each pair of an image and a word, the chance that no look-alike was taken for the word.

        `images` are row numbers of `fits`, which is the result of `everyday_fits`.
        """
        best = np.maximum.reduceat(fits[:, self._members], self._starts, axis=1)
        rivals = np.maximum.reduceat(np.where(self._is_lacking, best, -np.inf), self._family_starts, axis=1)
        branch = self._branch[words]
        lead = best[images, branch] - rivals[images, self._family[branch]]
        return np.where(branch < 0, 1, np.minimum(1, expit(lead + MARGIN) / expit(MARGIN)))
