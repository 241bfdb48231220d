"""Keeps a wolf from being called a dog, where the reference has dogs and no wolf.

Nothing learnt from tags can tell the two apart, so the everyday list is asked. A family of it, such as the animals, has
branches: the dogs, the cats, the wolf. A word loses its chance where a branch that the reference lacks fits the picture
far better than the word's own.
"""

from functools import lru_cache

import numpy as np
from more_itertools import map_reduce
from scipy.special import expit

from ..method import Words
from ..vocabulary import everyday

# In these families a thing is of one branch only. In others it is not: a man may be a cyclist too, and a landscape has
# both a lake and a hill.
FAMILIES = ("animal", "vehicle", "musical instrument")
MARGIN = 2.0  # in log odds: a rival that fits so much better halves the chance


class LookAlikes:
    """Lowers a word's chance where a look-alike that the reference lacks fits the picture better."""

    def __init__(self, words: Words) -> None:
        assert words.text is not None
        members = map_reduce(everyday.entries(), lambda entry: _branch(entry.name), lambda entry: entry.number)
        branches = sorted(filter(None, members))
        self._members = np.concatenate([members[branch] for branch in branches])
        self._starts = np.cumsum([0, *(len(members[branch]) for branch in branches[:-1])])
        _, self._family_starts, self._family = np.unique(
            [family for family, _ in branches], return_index=True, return_inverse=True
        )
        self._branch = np.full(len(words.names), -1)  # of each word that the reference has
        for word in words.text.words[words.counts[words.text.words] > 0]:
            if branch := _branch(words.names[word]):
                self._branch[word] = branches.index(branch)
        self._is_lacking = ~np.isin(np.arange(len(branches)), self._branch)

    def not_mistaken(self, fits: np.ndarray, images: np.ndarray, words: np.ndarray) -> np.ndarray:
        """Returns, for each pair of an image and a word, the chance that no look-alike was taken for the word.

        `images` are row numbers of `fits`, which is the result of `everyday_fits`.
        """
        best = np.maximum.reduceat(fits[:, self._members], self._starts, axis=1)
        rivals = np.maximum.reduceat(np.where(self._is_lacking, best, -np.inf), self._family_starts, axis=1)
        branch = self._branch[words]
        lead = best[images, branch] - rivals[images, self._family[branch]]
        return np.where(branch < 0, 1, np.minimum(1, expit(lead + MARGIN) / expit(MARGIN)))


@lru_cache(maxsize=8192)
def _branch(word: str) -> tuple[int, int] | None:
    """Returns the entry numbers of a word's family and of its branch, or None if it is in no branch of `FAMILIES`."""
    line = everyday.lineage(entry) if (entry := everyday.find(word)) else []
    return (line[0], line[1]) if len(line) > 1 and everyday.entries()[line[0]].name in FAMILIES else None
