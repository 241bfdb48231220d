"""Computes the 100-value low-level vector: 64 values of colour, 18 of edges and 18 of texture. It needs no download."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from ...store.images import unit
from ..pictures.decode import decode
from .encoder import Encoded
from .settings import EncoderSettings

SIDE = 96
DIRECTIONS = 8


def identity(settings: EncoderSettings) -> str:
    return "classic v1"


def load(settings: EncoderSettings) -> Classic:
    return Classic()


class Classic:
    def encode(self, files: Sequence[bytes]) -> Encoded:
        return Encoded(np.array([describe(decode(file, SIDE)) for file in files], np.float32).reshape(-1, 100))


def describe(image: Image.Image) -> np.ndarray:
    image = image.resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    grey = np.asarray(image.convert("L"), np.float32) / 255
    return np.concatenate([_colours(image), _layout(image), _edges(grey), _texture(grey)])


def _root_histogram(bins: np.ndarray, count: int) -> np.ndarray:
    """Returns a histogram's square root at unit length.

    Euclidean distance is then Hellinger's, and a large background does not dominate.
    """
    return unit(np.sqrt(np.bincount(bins.ravel(), minlength=count)))


def _colours(image: Image.Image) -> np.ndarray:
    """Returns 52 values: 12 hues, each pale or strong and dark or bright, and 4 greys."""
    hue, saturation, value = np.asarray(image.convert("HSV"), np.int32).transpose(2, 0, 1)
    coloured = ((hue + 11) % 256 * 12 // 256) * 4 + (saturation > 140) * 2 + (value > 150)
    return _root_histogram(np.where((saturation < 40) | (value < 40), 48 + value // 64, coloured), 52)


def _layout(image: Image.Image) -> np.ndarray:
    """Returns 12 values: the mean colour of the top, middle and bottom thirds, and of the centre."""
    cells = np.asarray(image.reduce(SIDE // 3), np.float32) / 255
    return np.vstack([cells.mean(axis=1), cells[1, 1]]).ravel() * 0.6


def _edges(grey: np.ndarray) -> np.ndarray:
    """Returns 18 values: at two scales, the share of pixels on an edge of each direction, and on none."""
    histograms = []
    for picture in (grey, _halve(_halve(grey))):
        down, across = np.gradient(picture)
        direction = np.rint(np.arctan2(down, across) * DIRECTIONS / np.pi).astype(int) % DIRECTIONS
        histograms.append(
            _root_histogram(np.where(np.hypot(down, across) > 0.03, direction, DIRECTIONS), DIRECTIONS + 1)
        )
    return np.concatenate(histograms)


def _texture(grey: np.ndarray) -> np.ndarray:
    """Returns 18 values: the mean and spread of the magnitudes in three Haar wavelet bands at three scales."""
    values = []
    for _ in range(3):
        a, b, c, d = grey[::2, ::2], grey[::2, 1::2], grey[1::2, ::2], grey[1::2, 1::2]
        bands = np.abs([a + b - c - d, a - b + c - d, a - b - c + d])
        values += [bands.mean(axis=(1, 2)), bands.std(axis=(1, 2))]
        grey = _halve(grey)
    return np.sqrt(np.concatenate(values)) * 0.7


def _halve(grey: np.ndarray) -> np.ndarray:
    return (grey[::2, ::2] + grey[::2, 1::2] + grey[1::2, ::2] + grey[1::2, 1::2]) / 4
