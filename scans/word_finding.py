"""Finds the lines of a cleaned page, and the words of each line."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from .cleaning import CORE

_REACH = 3 * CORE  # pixels from the middle of a line to the tip of a handwritten loop
_NEVER_SPACE, _ALWAYS_SPACE = 0.3, 0.7  # shares of the page's typical space
_MOST_PIECES = 5  # the most pieces, split by doubtful gaps, that one word may join


@dataclass(frozen=True)
class Line:
    ink: np.ndarray  # (2 * _REACH + 1, width): straightened, and without the neighbouring lines
    left: int
    middle: np.ndarray  # (width,) the page's row at each column


def find_words(ink: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields each word's ink, and its box on the cleaned page.

    A gap that may or may not be a space gives both readings, so some of the words overlap.
    """
    lines = list(_lines(ink))
    if not lines:
        return
    slant = max(np.arange(-0.3, 1.3, 0.15), key=lambda s: sum(np.square(_columns(x, s)).sum() for x in lines[::3]))
    columns = [_columns(line, slant) for line in lines]
    level = 0.22 * np.mean(np.concatenate(columns))
    runs = [np.flatnonzero(np.diff(sums > level, prepend=False, append=False)).reshape(-1, 2) for sums in columns]
    space = _typical_space(runs)
    for line, run in zip(lines, runs, strict=True):
        for start, stop in _spans(run, space):
            yield _cut(line, start, stop, slant)


def _lines(ink: np.ndarray) -> Iterator[Line]:
    """Yields the lines of text.

    They are the ridges of the smeared page, so they may bend, and columns need not align.
    """
    step = CORE // 2
    narrow = cv2.resize(ink, (-(-ink.shape[1] // step), ink.shape[0]), interpolation=cv2.INTER_AREA)
    smeared = cv2.GaussianBlur(narrow, (0, 0), sigmaX=6, sigmaY=0.4 * CORE)
    crest = smeared >= cv2.dilate(smeared, np.ones((2 * CORE + 1, 1), np.uint8))
    crest &= smeared > max(0.35 * float(np.quantile(smeared[crest], 0.9)), 0.02)
    crest &= smeared > 0.55 * cv2.dilate(smeared, np.ones((5 * CORE + 1, 1), np.uint8))  # not a row of loops
    count, ridges, stats, _ = cv2.connectedComponentsWithStats(
        cv2.dilate(crest.astype(np.uint8), np.ones((step, 1), np.uint8))
    )
    rows = np.arange(-_REACH, _REACH + 1, dtype=np.float32)[:, None]
    for ridge in range(1, count):
        left, top, width, height = stats[ridge, :4]
        if width < 5:
            continue
        own = ridges[top : top + height, left : left + width] == ridge
        middle = top + np.arange(height) @ own / own.sum(0)
        middle = cv2.GaussianBlur(middle[None], (0, 0), sigmaX=12, sigmaY=0.01)[0]
        scale = ink.shape[1] / narrow.shape[1]
        x = np.arange(max(int(left * scale) - 2 * CORE, 0), min(int((left + width) * scale) + 2 * CORE, ink.shape[1]))
        middle = np.interp(x, (left + np.arange(width) + 0.5) * scale, middle).astype(np.float32)
        strip = cv2.remap(ink, x.astype(np.float32) + 0 * rows, middle + rows, cv2.INTER_LINEAR)
        yield Line(_own_ink(strip), int(x[0]), middle)


def _own_ink(strip: np.ndarray) -> np.ndarray:
    """Erases the neighbouring lines from a line's strip, by cutting at the emptiest row above it and below it."""
    sums = cv2.blur(strip.sum(1, keepdims=True), (1, 3))[:, 0]
    strip[: np.argmin(sums[: _REACH - CORE])] = 0
    strip[len(sums) - np.argmin(sums[::-1][: _REACH - CORE]) :] = 0
    return strip


def _columns(line: Line, slant: float) -> np.ndarray:
    """Returns the mean ink in each slanted column of a line's small letters."""
    above, below = round(0.7 * CORE), round(0.65 * CORE)
    band = line.ink[_REACH - above : _REACH + below + 1]
    upright = cv2.warpAffine(band, np.array([[1, slant, -slant * above], [0, 1, 0]]), band.shape[::-1])
    return cv2.GaussianBlur(upright.mean(0, keepdims=True), (0, 0), 1)[0]


def _typical_space(runs: list[np.ndarray]) -> float:
    """Estimates the width of a space between words.

    It is the median of the widest gaps, taking so few that even in handwriting most are spaces.
    """
    gaps = np.concatenate([run[1:, 0] - run[:-1, 1] for run in runs])
    gaps = np.sort(gaps[gaps < 4 * CORE])
    length = gaps.sum() + sum(np.diff(run).sum() for run in runs)
    words = int(length / (20 * CORE))
    return max(float(np.median(gaps[-words:])), 0.4 * CORE) if words and len(gaps) else CORE


def _spans(runs: np.ndarray, space: float) -> Iterator[tuple[int, int]]:
    """Yields the start and stop column of each possible word, given a line's runs of inked columns."""
    if not len(runs):
        return
    gaps = runs[1:, 0] - runs[:-1, 1]
    cuts = np.flatnonzero(gaps > _NEVER_SPACE * space)
    starts, stops = runs[np.append(0, cuts + 1), 0], runs[np.append(cuts, -1), 1]
    sure = np.append(gaps[cuts] > _ALWAYS_SPACE * space, True)
    for first, start in enumerate(starts):
        for last in range(first, first + _MOST_PIECES):
            if stops[last] - start > (0.6 if sure[first - 1] and sure[last] else 1.5) * CORE:
                yield start, stops[last]
            if sure[last]:
                break


def _cut(line: Line, start: int, stop: int, slant: float) -> tuple[np.ndarray, np.ndarray]:
    lean = round(abs(slant) * _REACH) + 2
    left, right = max(start - lean, 0), min(stop + lean, line.ink.shape[1])
    x = np.arange(left, right) + slant * np.arange(-_REACH, _REACH + 1)[:, None]
    ink = line.ink[:, left:right] * ((x >= start - 2) & (x < stop + 2))
    x, y, width, height = cv2.boundingRect((ink > 0.4).astype(np.uint8))
    left, top = line.left + left + x, line.middle[(start + stop) // 2] - _REACH + y
    return ink, np.array([left, top, left + width, top + height]) + np.array([-1, -1, 1, 1]) * CORE / 2
