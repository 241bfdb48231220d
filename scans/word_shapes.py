"""Describes a word image's shape by histograms of its gradients, on a grid laid over its small letters."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ..store.images import unit

_HEIGHT, _WIDTH = 24, 112  # every word is stretched to this
_REACH = 1.15  # heights of a small letter that are kept on each side of the word's middle
_ROWS, _COLUMNS, _DIRECTIONS, _ASPECTS = 6, 26, 8, 10
SHAPE_VALUES = _ROWS * _COLUMNS * _DIRECTIONS + _ASPECTS
_BLOCK = 24  # words at a time, so that the arrays stay in the processor's cache
_SAMPLED = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


class Framing(NamedTuple):
    """Adjusts where a word is taken to lie.

    `left` and `right` move its ends, by about a tenth of a small letter's height a unit, and `height` scales it.
    """

    left: float = 0
    right: float = 0
    height: float = 1


_USUAL = Framing()
# A loose box catches strokes of other words, and handwriting trails off, so a given box is read in all these ways.
FRAMINGS = (
    _USUAL,
    *(Framing(left=left) for left in (-9, 4, 16)),
    *(Framing(right=right) for right in (-16, -9, -4, 4, 9)),
    *(Framing(height=height) for height in (0.8, 1.25)),
)


def bumps(places: np.ndarray, count: int, width: float = 0.55) -> np.ndarray:
    """Returns the (places, count) soft membership of places in 0..1 in `count` evenly spaced cells."""
    return np.exp(-0.5 * ((places[:, None] * count - 0.5 - np.arange(count)) / width) ** 2).astype(np.float32)


_OVER_ROWS = np.pad(bumps((np.arange(_HEIGHT) + 0.5) / _HEIGHT, _ROWS), ((2, 2), (0, 0))).T
_OVER_COLUMNS = bumps((np.arange(_WIDTH) + 0.5) / _WIDTH, _COLUMNS)


def shapes(inks: Sequence[np.ndarray], framing: Framing = _USUAL) -> np.ndarray:
    """Returns the (words, SHAPE_VALUES) shapes of word images, which do not depend on their size or darkness."""
    result = np.empty((len(inks), SHAPE_VALUES), np.float32)
    for start in range(0, len(inks), _BLOCK):
        framed, aspects = zip(*(_framed(ink, framing) for ink in inks[start : start + _BLOCK]), strict=True)
        result[start : start + _BLOCK, :-_ASPECTS] = _histograms(np.stack(framed))
        result[start : start + _BLOCK, -_ASPECTS:] = 0.1 * bumps((np.log(aspects) + 0.85) / 3, _ASPECTS, 1)
    return result


def _histograms(words: np.ndarray) -> np.ndarray:
    stacked = np.pad(words, ((0, 0), (2, 2), (0, 0)), "edge").reshape(-1, _WIDTH)
    smooth = cv2.GaussianBlur(stacked, (0, 0), 0.7)
    across, down = cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1)
    floor = cv2.magnitude(across, down) * np.float32(np.cos(1.2 * 2 * np.pi / _DIRECTIONS))
    cells = []
    for angle in np.arange(_DIRECTIONS) * 2 * np.pi / _DIRECTIONS:
        along = cv2.addWeighted(across, np.cos(angle), down, np.sin(angle), 0) - floor
        pooled = cv2.threshold(along, 0, 0, cv2.THRESH_TOZERO)[1] @ _OVER_COLUMNS
        cells.append(_OVER_ROWS @ pooled.reshape(len(words), -1, _COLUMNS))
    return unit(np.stack(cells, 1).reshape(len(words), -1) ** 0.6)


def _framed(ink: np.ndarray, framing: Framing) -> tuple[np.ndarray, float]:
    """Returns the word stretched to the standard size, and its aspect ratio before that."""
    middle, core = _small_letters(ink.sum(1))
    step = 2 * _REACH * core * framing.height / _HEIGHT
    if step >= 2:
        ink = cv2.blur(ink, (int(step) | 1, int(step) | 1))
    move = np.array([[step, 0, -4 * step], [0, step, middle - step * (_HEIGHT - 1) / 2]])
    strip = cv2.warpAffine(ink, move, (int(ink.shape[1] / step) + 8, _HEIGHT), flags=_SAMPLED)
    left, right = _ends(strip)
    left += framing.left
    right = max(right + framing.right, left + 4)
    step = (right - left) / _WIDTH
    if step >= 2:
        strip = cv2.blur(strip, (int(step) | 1, 1))
    framed = cv2.warpAffine(strip, np.array([[step, 0, left], [0, 1, 0]]), (_WIDTH, _HEIGHT), flags=_SAMPLED)
    return framed, (right - left) / _HEIGHT


def _small_letters(rows: np.ndarray) -> tuple[float, float]:
    """Returns the middle and height of the densest band of rows. Parts of other lines fall outside it."""
    y = np.arange(len(rows))
    smooth = cv2.GaussianBlur(rows[None], (0, 0), len(rows) / 25, borderType=cv2.BORDER_CONSTANT)[0]
    peak = smooth.argmax()
    thin = y[smooth < 0.33 * smooth[peak]]
    rows = rows * ((y > thin[thin < peak].max(initial=-1)) & (y < thin[thin > peak].min(initial=len(y))))
    weights = np.maximum(rows - 0.3 * rows.max(), 0) + 1e-6
    middle, height = _extent(np.minimum(weights, 0.4 * weights.max()))
    return middle, max(height, 3)


def _ends(strip: np.ndarray) -> tuple[float, float]:
    """Returns the columns at which a word starts and ends.

    A short piece that touches the edge and stands apart is left out: a loose box has caught the next word.
    """
    core = _HEIGHT / 2 / _REACH
    columns = strip[_HEIGHT // 4 : _HEIGHT * 9 // 16 + 1].sum(0) + 1e-6  # Stops and commas lie lower.
    with_feet = strip[_HEIGHT // 4 : _HEIGHT * 3 // 4].sum(0)
    inked = with_feet > 0.2 * with_feet.mean()
    inked[0] = inked[-1] = False
    runs = np.flatnonzero(inked[1:] != inked[:-1]).reshape(-1, 2) + 1
    gaps = np.flatnonzero(runs[1:, 0] - runs[:-1, 1] > 0.55 * core)
    if len(gaps):
        edge, short = 5 + 0.2 * core, 4 + 2.5 * core
        if runs[0, 0] <= edge and runs[gaps[0], 1] < short:
            columns[: runs[gaps[0] + 1, 0] - 1] = 1e-6
        if runs[-1, 1] >= len(columns) - edge and runs[gaps[-1] + 1, 0] > len(columns) - short:
            columns[runs[gaps[-1], 1] + 1 :] = 1e-6
    sums = np.cumsum(columns)
    speck = min(0.1 * core * columns.max(), sums[-1] / 4)
    left, right = np.interp([speck, sums[-1] - speck], sums, np.arange(len(sums)))
    middle, width = _extent(np.minimum(columns, columns.mean()))
    return 0.8 * (left - 3) + 0.2 * (middle - width / 2 - 2), 0.8 * (right + 4) + 0.2 * (middle + width / 2 + 2)


def _extent(weights: np.ndarray) -> tuple[float, float]:
    """Returns the middle and length of the uniform band that has the same mean and variance as these weights."""
    places, shares = np.arange(len(weights)), weights / weights.sum()
    middle = shares @ places
    return float(middle), float(np.sqrt(12 * shares @ (places - middle) ** 2))
