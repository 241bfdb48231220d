"""Computes a picture's sketch: its coarse pattern of light and dark, which scaling and compression hardly change.

It tells copies of a picture from other pictures of the same thing, which a neural encoder's vectors do not.
"""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy.fft import dctn

from ...store.images import unit
from .decode import decode

NEAR = 0.85  # the cosine from which two sketches are of near-duplicates
_SIDE, _FREQUENCIES = 32, 11


def sketch_pictures(files: Sequence[bytes]) -> np.ndarray:
    """Returns (files, 123) vectors of unit length."""
    small = [decode(file, 2 * _SIDE).resize((_SIDE, _SIDE), Image.Resampling.BILINEAR) for file in files]
    pixels = np.array([picture.convert("YCbCr") for picture in small], np.float32)
    waves = np.asarray(dctn(pixels[..., 0], axes=(1, 2), norm="ortho"))[:, :_FREQUENCIES, :_FREQUENCIES]
    # In photos a wave's strength falls with its frequency. That is undone, and the root tames a few strong edges.
    waves = (waves * np.hypot(*np.indices(waves.shape[1:]))).reshape(len(files), -1)[:, 1:]
    colour = (pixels.mean(axis=(1, 2)) - 128) / 8  # it counts only where a picture has no pattern
    return unit(np.hstack([np.sign(waves) * np.sqrt(np.abs(waves)), colour]))
