"""The choices that are made on held-out reference images: the kernel, the default cut, and the order below it."""

from dataclasses import asdict, replace
from functools import cache

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from ..metrics import calibration_error, evaluate
from ..ranking import entry_rows, top_entries
from .ridge import Kernel, Surroundings

GRID = {"smoothing": (0.03, 0.1, 0.3, 1.0, 3.0, 10.0), "sharpness": (1.0, 2.0, 4.0, 8.0, 32.0, 128.0)}
MARGIN = 1.002  # a smaller gain is chance
CONTRASTS = (0.0, 0.75)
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


def _cut(scores: np.ndarray, true: np.ndarray, total: int) -> float:
    """The score above which these pairs have the best F-measure, where `total` pairs are true in all."""
    order = np.argsort(-scores, kind="stable")
    # With calibrated scores, a pair raises the F-measure just when its score exceeds this part of it.
    parts = np.cumsum(true[order]) / (np.arange(1, len(order) + 1) + RECALL * total)
    return round(max(float(parts.max(initial=0)), LOWEST_CUT), 3)


def with_contrast(scores: sparse.csr_array, counts: np.ndarray, cut: float, contrast: float) -> sparse.csr_array:
    """Order the guesses below the cut, which fill an image's keywords only on request.

    A fair guess at a rare word is worth more than one at a common word, and a wild guess does more harm. So a rare
    word's scores are pushed away from half the cut. Each word's ranking stays, and no score crosses the cut.
    """
    usual = np.exp(counts @ np.log(np.maximum(counts, 1)) / max(counts.sum(), 1))
    powers = np.where(counts > 0, np.clip((usual / np.maximum(counts, 1)) ** contrast, 1, 4), 1)
    result = scores.sorted_indices()
    low = result.data < cut
    result.data[low] = (cut - 1e-6) * expit(logit(result.data[low] / np.float64(cut)) * powers[result.indices[low]])
    return result


def choose_finish(
    scores: sparse.csr_array, true: sparse.csr_array, counts: np.ndarray, top_k: int, contrasts: tuple[float, ...]
) -> tuple[float, float, dict[str, float]]:
    """The cut, the contrast, and the quality of the best `top_k` keywords with that contrast."""
    given = top_entries(scores, top_k)
    cut = _cut(given.data, true[entry_rows(given), given.indices], int(true.sum()))
    qualities = {}
    for contrast in contrasts:
        ranking = with_contrast(scores, counts, cut, contrast)
        given = top_entries(ranking, top_k)
        qualities[contrast] = asdict(evaluate(true, given, ranking)) | {
            "calibration_error": calibration_error(true, given)
        }
    best = max(contrasts, key=lambda contrast: qualities[contrast]["f1"] + qualities[contrast]["micro_f1"])
    return cut, best, {name: round(value, 4) for name, value in qualities[best].items()}
