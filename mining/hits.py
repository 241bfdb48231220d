"""Finds where in each image its keywords appear."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..store.images import Regions
from .ranking import entry_rows, places
from .reverse import Matches

MOST_READINGS = 1000  # the most boxes for one keyword in one image; several may cover the same written word
_SAME_WORD_OVERLAP = 0.6  # two boxes that share more than this of the smaller one are on the same word


@dataclass(frozen=True)
class Hits:
    """Holds the boxes of (target, word) pairs. Pair i owns rows `offsets[i]:offsets[i + 1]`, best first."""

    offsets: np.ndarray
    boxes: np.ndarray  # laid out as `Regions.boxes`
    scores: np.ndarray


def locate(pairs: sparse.csr_array, matches: Matches, regions: Regions, cut: float) -> Hits:
    """Returns, for each stored (target, word) pair, its best box and the others that reach the cut."""
    assert regions.boxes is not None
    numbers = sparse.csr_array((np.arange(pairs.nnz) + 1, pairs.indices, pairs.indptr), pairs.shape)
    pair = numbers[regions.items[matches.regions], matches.words] - 1 if len(matches.odds) else entry_rows(pairs)[:0]
    scores = matches.odds / (1 + matches.odds)
    order = np.lexsort((matches.regions, -matches.odds, pair))
    place = places(pair[order])
    order = order[(pair[order] >= 0) & (place < MOST_READINGS) & ((place == 0) | (scores[order] >= cut))]
    order = order[~_repeats(pair[order], regions.boxes[matches.regions[order]])]
    offsets = np.searchsorted(pair[order], np.arange(pairs.nnz + 1))
    return Hits(offsets, regions.boxes[matches.regions[order]], scores[order])


def _repeats(groups: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Marks each box that mostly coincides with an earlier one of its group: another reading of the same word."""
    place, repeats = places(groups), np.zeros(len(groups), bool)
    areas = np.prod(boxes[:, 3:] - boxes[:, 1:3], axis=1)
    later = np.arange(len(groups))
    for back in range(1, place.max(initial=0) + 1):
        later = later[(place[later] >= back) & ~repeats[later]]
        one, other = boxes[later], boxes[later - back]
        sides = np.minimum(one[:, 3:], other[:, 3:]) - np.maximum(one[:, 1:3], other[:, 1:3])
        shared = np.prod(sides.clip(0), axis=1) * (one[:, 0] == other[:, 0])
        repeats[later] |= shared > _SAME_WORD_OVERLAP * np.minimum(areas[later], areas[later - back])
    return repeats
