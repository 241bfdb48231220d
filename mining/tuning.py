"""The choices that are made on held-out reference images: the kernel, and the default cut."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy import sparse

from .ridge import Kernel, Surroundings

GRID = {"smoothing": (0.03, 0.1, 0.3, 1.0, 3.0, 10.0), "sharpness": (1.0, 2.0, 4.0, 8.0, 32.0, 128.0)}
MARGIN = 1.002  # a smaller gain is chance
LOWEST_CUT = 0.1
RECALL = 2  # its weight against precision: taggers leave out many true words, so precision is better than it looks


def choose_kernel(near: Surroundings, true: sparse.csr_array, counts: np.ndarray) -> Kernel:
    """Climb the grid to the predictions that are closest in angle to the (images, words) tags.

    An angle, because calibration mends the scale. Words are weighted so that common ones do not decide alone.
    """
    balance = 1 / np.sqrt(counts + 3)

    @cache
    def quality(kernel: Kernel) -> float:
        predicted = near.vote(kernel.weights(near))
        predicted.data = np.maximum(predicted.data, 0)
        length = np.sqrt(predicted.data**2 @ balance[predicted.indices])
        return float((predicted * true).sum(axis=0) @ balance / max(length, 1e-30))

    best = Kernel()
    while True:
        moves = [
            replace(best, **{name: value})
            for name, values in GRID.items()
            for place, value in enumerate(values)
            if abs(place - values.index(getattr(best, name))) == 1
        ]
        better = max(moves, key=quality)
        if quality(better) <= MARGIN * quality(best):
            return best
        best = better


def choose_cut(scores: np.ndarray, true: np.ndarray, total: int) -> float:
    """The score above which these pairs have the best F-measure, where `total` pairs are true in all."""
    order = np.argsort(-scores, kind="stable")
    # With calibrated scores, a pair raises the F-measure just when its score exceeds this part of it.
    parts = np.cumsum(true[order]) / (np.arange(1, len(order) + 1) + RECALL * total)
    return round(max(float(parts.max(initial=0)), LOWEST_CUT), 3)
