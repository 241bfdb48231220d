"""Cleans a scan into level lines of ink at a standard size."""

from dataclasses import dataclass

import cv2
import numpy as np

CORE = 14  # pixels: the height of a small letter on a cleaned page
_MOST_SKEW = 15  # degrees
_LONGEST_SIDE = 8000
_FAINTEST_INK = 0.06  # as a share of the range from black to white; a page with only fainter strokes is blank


@dataclass(frozen=True)
class Page:
    ink: np.ndarray  # (height, width) float32: 0 is paper, and a typical stroke is near 1
    from_scan: np.ndarray  # (2, 3) affine, from the scan's pixels to those of `ink`

    def boxes_on_scan(self, boxes: np.ndarray) -> np.ndarray:
        """Maps (n, 4) boxes of `ink` to the upright boxes around them on the scan: left, top, right and bottom."""
        back = cv2.invertAffineTransform(self.from_scan)
        corners = boxes[:, [[0, 1], [2, 1], [0, 3], [2, 3]]] @ back[:, :2].T + back[:, 2]
        return np.hstack([np.floor(corners.min(1)), np.ceil(corners.max(1))])


def ink_of(grey: np.ndarray) -> np.ndarray:
    """Binarises a scan softly: paper, however unevenly lit, becomes 0, and faint strokes survive."""
    step = max(1, min(grey.shape) // 160)
    small = cv2.resize(grey, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA)
    is_strip = min(grey.shape) < 400
    paper = np.full_like(small, np.median(small)) if is_strip else cv2.medianBlur(small, 15)
    sign = 1 if np.mean((paper.astype(np.float32) - small) ** 3) >= 0 else -1  # Microfilm is white on black.
    darkness = cv2.subtract(cv2.resize(paper, grey.shape[::-1]), grey, dtype=cv2.CV_32F) * sign
    spread = max(1, round((darkness.size / 250_000) ** 0.5))
    noise = -2.5 * float(darkness[::spread, ::spread].clip(max=0).mean())  # sigma, from what is lighter than paper
    if noise > 6:
        darkness = cv2.GaussianBlur(darkness, (0, 0), min(noise / 35 + 0.3, 1.5))
    levels = darkness[::spread, ::spread].clip(0, 255).astype(np.uint8)
    threshold, strokes = cv2.threshold(levels, 0, 1, cv2.THRESH_OTSU)
    stroke = float(levels[strokes > 0].mean()) if strokes.any() else 0
    if stroke < 255 * _FAINTEST_INK:
        return np.zeros(grey.shape, np.float32)
    floor = 0.35 * threshold
    return ((darkness - floor) / (1.25 * stroke - floor)).clip(0, 1.3)


def clean(grey: np.ndarray) -> Page:
    """Binarises and deskews a scan, scales its small letters to `CORE` pixels, and removes ruled lines."""
    ink = ink_of(grey)
    angle = skew_of(ink)
    small, step = _shrunk(ink)
    core = step * _core_height(turned(small, angle, 1).ink)
    page = turned(ink, angle, min(CORE / core, _LONGEST_SIDE / max(ink.shape)))
    return Page(_without_rules(page.ink), page.from_scan)


def _shrunk(ink: np.ndarray) -> tuple[np.ndarray, int]:
    step = max(1, min(ink.shape) // 800)
    return cv2.resize(ink, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA), step


def skew_of(ink: np.ndarray) -> float:
    """Returns the page's skew in degrees: the angle at which the rows' sums are most peaked."""
    y, x = np.nonzero(_shrunk(ink)[0] > 0.4)
    stride = len(y) // 20_000 + 1
    y, x = y[::stride] + np.random.default_rng(0).random(len(y[::stride])), x[::stride]
    if not len(y):
        return 0

    def peakedness(angle: float) -> float:
        rows = y - x * np.tan(np.radians(angle))
        counts = np.bincount((rows - rows.min()).astype(int)).astype(np.float32)[:, None]
        return float(np.square(cv2.blur(counts, (1, 3)) - cv2.blur(counts, (1, 41))).sum())

    coarse = max(sorted(np.arange(-_MOST_SKEW, _MOST_SKEW + 0.1, 0.5), key=abs), key=peakedness)
    return float(max(coarse + np.arange(-0.4, 0.41, 0.1), key=peakedness))


def _core_height(ink: np.ndarray) -> float:
    """Estimates the height of the small letters (the x-height), in pixels.

    Smeared sideways, the upright strokes of a line are a band as tall as its small letters.
    """
    smeared = cv2.blur(abs(cv2.Sobel(ink, -1, 1, 0)), (max(ink.shape) // 10 + 1, 1))[:, ::4].T
    tall = max(ink.shape) // 50 * 2 + 1
    peaks = cv2.dilate(smeared, np.ones((1, tall), np.uint8))
    edges = np.diff(
        ((smeared > 0.55 * peaks) & (peaks > 0.3 * np.quantile(peaks, 0.995))).astype(np.int8), prepend=0, append=0
    ).ravel()
    heights = np.flatnonzero(edges < 0) - np.flatnonzero(edges > 0)
    heights = heights[heights > 2]
    if not len(heights):
        return CORE
    middle = np.quantile(heights, 0.4, weights=heights, method="inverted_cdf")  # Thin bands are single strokes.
    return float(heights[abs(heights - middle) <= 0.3 * middle + 1].mean())


def turned(ink: np.ndarray, angle: float, scale: float) -> Page:
    height, width = ink.shape
    move = cv2.getRotationMatrix2D((0, 0), angle, scale)
    corners = np.array([[0, 0, 1], [width, 0, 1], [0, height, 1], [width, height, 1]]) @ move.T
    move[:, 2] -= corners.min(0)
    if scale < 0.7:
        ink = cv2.blur(ink, (round(1 / scale) | 1,) * 2)
    return Page(cv2.warpAffine(ink, move, np.ceil(np.ptp(corners, axis=0)).astype(int).tolist()), move)


def _without_rules(ink: np.ndarray) -> np.ndarray:
    """Drops underlines, margins and the book's edges."""
    solid = (ink > 0.3).astype(np.uint8)
    rules = np.zeros_like(solid)
    for shape in (1, 12 * CORE + 1), (6 * CORE + 1, 1):
        rules[cv2.morphologyEx(solid, cv2.MORPH_OPEN, np.ones(shape, np.uint8), borderValue=0) > 0] = 1
    return ink * (1 - cv2.dilate(rules, np.ones((3, 3), np.uint8)))
