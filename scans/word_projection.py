"""Fits a linear map of word shapes that keeps which letter stands where, and plays down font and damage.

It is fitted to random strings, drawn and damaged here. Each step has one solution (an eigenvector's sign would not), so
every worker arrives at the same map.
"""

import functools

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..features.encoders import cache
from .word_rendering import BUILT_IN, SIZE, built_in
from .word_shapes import bumps, shapes

VERSION = 1  # raise it with any change to what a word's vector is
_STRINGS, _COPIES, _PLACES = 2000, 4, 12
DIMENSIONS = 26 * _PLACES
_FONTS = (*BUILT_IN, "cmtt10", "cmti10", "DejaVuSans-Bold")
_LETTERS = list("eeeeeetttttaaaaoooiiiinnnnssssrrrrhhlllddcccuummppffggwybvkxjqz")
_HEIGHT, _BASELINE, _GLYPH = 56, 36, 48


def load_projection() -> np.ndarray:
    """Returns the (1 + SHAPE_VALUES, DIMENSIONS) map: a row of offsets, then the matrix.

    It is fitted once and cached.
    """
    if (data := cache.read("words", str(VERSION))) is None:
        cache.write("words", str(VERSION), data := _fit().tobytes())
    return np.frombuffer(data, np.float32).reshape(-1, DIMENSIONS)


def _fit() -> np.ndarray:
    rng = np.random.default_rng(0)
    grain, waves = (
        cv2.resize(
            rng.standard_normal((300 // step, 1200 // step), np.float32), (1200, 300), interpolation=cv2.INTER_CUBIC
        )
        for step in (3, 15)
    )
    texts = ["".join(rng.choice(_LETTERS, rng.integers(3, 12))) for _ in range(_STRINGS)]
    texts = [text.upper() if n % 12 == 0 else text.title() if n % 6 == 1 else text for n, text in enumerate(texts)]
    copies = np.stack([shapes([_damaged(_drawn(t, rng), grain, waves, rng) for _ in range(_COPIES)]) for t in texts])
    means, mean = copies.mean(1), copies.mean((0, 1))
    spread = (copies - means[:, None]).reshape(-1, len(mean))
    within = (spread.T @ spread).astype(np.float64) / len(spread)
    within += 2 * within.diagonal().mean() * np.eye(len(within))
    directions = np.linalg.solve(within, (means - mean).T @ np.stack([_letter_places(text) for text in texts]))
    matrix = np.linalg.solve(np.linalg.cholesky(directions.T @ within @ directions), directions.T).T
    return np.vstack([-mean @ matrix, matrix]).astype(np.float32)


def _letter_places(text: str) -> np.ndarray:
    widths = np.array([_glyph("STIXGeneral", letter)[1] for letter in text])
    letters = np.eye(26, dtype=np.float32)[[ord(letter) - ord("a") for letter in text.lower()]]
    return (letters.T @ bumps((np.cumsum(widths) - widths / 2) / widths.sum(), _PLACES, 0.5)).ravel()


@functools.cache
def _glyph(name: str, letter: str) -> tuple[np.ndarray, float]:
    font = ImageFont.truetype(built_in(name), SIZE, layout_engine=ImageFont.Layout.BASIC)
    picture = Image.new("L", (_GLYPH, _HEIGHT))
    ImageDraw.Draw(picture).text((6, _BASELINE), letter, 255, font, "ls")
    return np.asarray(picture, np.float32) / 255, font.getlength(letter)


def _drawn(text: str, rng: np.random.Generator) -> np.ndarray:
    font, spacing = _FONTS[rng.integers(len(_FONTS))], rng.uniform(-0.7, 1.2)
    ink, x = np.zeros((_HEIGHT, 520), np.float32), 8.0
    for letter in text + (".,,;"[rng.integers(4)] if rng.random() < 0.2 else ""):
        glyph, width = _glyph(font, letter)
        ink[:, int(x) : int(x) + _GLYPH] += glyph
        x += width + spacing + rng.normal(0, 0.6)
    return ink[:, : int(x) + 20].clip(0, 1)


def _damaged(ink: np.ndarray, grain: np.ndarray, waves: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    width = ink.shape[1]

    def patch(field: np.ndarray) -> np.ndarray:
        top, left = rng.integers(field.shape[0] - _HEIGHT), rng.integers(field.shape[1] - width)
        return field[top : top + _HEIGHT, left : left + width]

    y, x = np.indices(ink.shape, np.float32)
    slant, bend = rng.normal(0, 0.08), rng.uniform(0, 1.1)
    x = x + (y - _HEIGHT / 2) * slant + bend * patch(waves)
    ink = cv2.remap(ink, x, y + bend / 2 * patch(waves), cv2.INTER_LINEAR)
    ink *= patch(grain) > rng.uniform(-2.2, -0.1)
    for left, top, radius in rng.integers((0, 8, 1), (width, _HEIGHT - 8, 3), (rng.poisson(width / 100), 3)).tolist():
        cv2.circle(ink, (left, top), radius, 1, -1)
    ink = cv2.GaussianBlur(ink, (0, 0), rng.uniform(0.5, 2.1))
    return ((ink / (ink.max() + 1e-6) + 0.04 * patch(grain) - rng.uniform(0.1, 0.3)) * rng.uniform(1, 2)).clip(0, 1)
