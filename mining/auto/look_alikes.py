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
from .text_alone import SHARPNESS

# In these a thing is of one branch only. A man may be a cyclist too, and a landscape has both a lake and a hill.
FAMILIES = ("animal", "vehicle", "musical instrument")
MARGIN = 2.0  # in log odds: a rival that fits so much better halves the chance


def not_mistaken(vectors: np.ndarray, asked: np.ndarray, words: Words) -> np.ndarray:
    """(images, asked) from 0 to 1, for centred vectors: the chance that no look-alike was taken for the word."""
    assert words.text is not None
    fits = SHARPNESS * words.text.uncentred(vectors) @ words.text.everyday.T
    members = map_reduce(everyday.entries(), lambda entry: _branch(entry.name), lambda entry: entry.number)
    members.pop(None)
    best = {branch: fits[:, numbers].max(axis=1) for branch, numbers in members.items() if branch}
    known = {_branch(words.names[word]) for word in words.text.words[words.counts[words.text.words] > 0]}
    rivals = map_reduce(best.keys() - known, lambda branch: branch[0], best.__getitem__, np.maximum.reduce)
    found = np.ones((len(vectors), len(asked)), np.float32)
    for column, word in enumerate(asked):
        if (branch := _branch(words.names[word])) and branch[0] in rivals:
            found[:, column] = np.minimum(1, expit(best[branch] - rivals[branch[0]] + MARGIN) / expit(MARGIN))
    return found


@lru_cache(maxsize=8192)
def _branch(word: str) -> tuple[int, int] | None:
    """The numbers of the word's family, and of its kind just below that."""
    line = everyday.lineage(entry) if (entry := everyday.find(word)) else []
    return (line[0], line[1]) if len(line) > 1 and everyday.entries()[line[0]].name in FAMILIES else None
