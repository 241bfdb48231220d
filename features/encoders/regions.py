"""Computes the first paper's features (section 5.1): 1 to 10 segmented regions an image, with 36 values each.

The paper's own values are lost and its segmenter takes seconds an image, so these follow its description only.
"""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy import ndimage

from ...store.images import Regions
from ..pictures.decode import decode
from .encoder import Encoded
from .settings import EncoderSettings

SIDE = 192
VALUES = 36
# Where k-means starts: (y, x) in 0..1.
SEEDS = [(y, (x + 0.5) / across) for y, across in ((1 / 6, 3), (1 / 2, 4), (5 / 6, 3)) for x in range(across)]
SMALLEST = 0.015  # the least share of the image's area that a region may have
_TO_XYZ = np.array([[0.4339, 0.3762, 0.1899], [0.2126, 0.7152, 0.0722], [0.0177, 0.1095, 0.8728]], np.float32)
_LEVELS = np.arange(256, dtype=np.float32) / 255
_LINEAR = np.where(_LEVELS > 0.04045, ((_LEVELS + 0.055) / 1.055) ** 2.4, _LEVELS / 12.92)
_WAVES = np.random.RandomState(0).normal(0, 0.25, (VALUES, 256)).astype(np.float32)  # a stream that NumPy has frozen


def identity(settings: EncoderSettings) -> str:
    return "regions v2"


def load(settings: EncoderSettings) -> RegionEncoder:
    return RegionEncoder()


class RegionEncoder:
    def encode(self, files: Sequence[bytes]) -> Encoded:
        described = [describe(decode(file, SIDE)) for file in files]
        vectors = np.array([pool(regions) for regions in described], np.float32).reshape(-1, 2 * _WAVES.shape[1])
        offsets = np.cumsum([0, *map(len, described)], dtype=np.int64)
        return Encoded(vectors, Regions(offsets, np.vstack([np.empty((0, VALUES), np.float32), *described])))


def _lab(pixels: np.ndarray) -> np.ndarray:
    """Converts sRGB pixels to three planes of CIELAB, divided by 100."""
    xyz = _LINEAR[pixels] @ _TO_XYZ.T
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116).transpose(2, 0, 1)
    return np.stack([1.16 * y - 0.16, 5 * (x - y), 2 * (y - z)])


def _halved(planes: np.ndarray) -> np.ndarray:
    rows = planes[..., ::2, :] + planes[..., 1::2, :]
    return (rows[..., ::2] + rows[..., 1::2]) / 4


def _texture(lightness: np.ndarray) -> np.ndarray:
    """Returns (15, SIDE / 2, SIDE / 2) planes: edge energy in four directions and spot energy, at three scales."""
    scales = []
    for scale in range(3):
        down, across = np.gradient(lightness)
        spots = ndimage.laplace(lightness) / 2
        energy = np.abs(np.stack([across, down, (across + down) * 0.707, (across - down) * 0.707, spots]))
        scales.append(_halved(energy) if scale == 0 else energy.repeat(scale, 1).repeat(scale, 2))
        lightness = _halved(lightness)
    return np.concatenate(scales)


def segment(points: np.ndarray, side: int) -> np.ndarray:
    """Returns a region number, from 0, for each pixel of a square, by k-means from a fixed grid of seeds."""
    centres = points[[int(y * side) * side + int(x * side) for y, x in SEEDS]]
    for _ in range(6):
        members = _members(_nearest(points, centres), len(centres))
        areas = members.sum(1, keepdims=True)
        centres = (members @ points / np.maximum(areas, 1))[areas[:, 0] >= SMALLEST * len(points)]
    return np.unique(_nearest(points, centres), return_inverse=True)[1]


def _nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return (points @ centres.T - (centres**2).sum(1) / 2).argmax(1)


def _members(labels: np.ndarray, count: int) -> np.ndarray:
    return (labels == np.arange(count)[:, None]).astype(np.float32)


def describe(picture: Image.Image) -> np.ndarray:
    """Segments a picture, and returns the (regions, VALUES) features of its regions."""
    pixels = np.asarray(picture.resize((SIDE, SIDE), Image.Resampling.BICUBIC))
    side = SIDE // 2
    lab = _lab(pixels)
    texture = _texture(lab[0])
    lab, rgb = _halved(lab), _halved(_LEVELS[pixels.transpose(2, 0, 1)])
    place = (np.indices((side, side), np.float32) + 0.5) / side
    cues = ndimage.uniform_filter(np.stack([lab[0], 2 * lab[1], 2 * lab[2], 3 * texture[:5].mean(0)]), 5, axes=(1, 2))
    labels = segment(np.concatenate([cues, 0.8 * place]).reshape(6, -1).T, side)
    grid = labels.reshape(side, side)
    border = (np.diff(grid, axis=0, append=grid[-1:]) != 0) | (np.diff(grid, axis=1, append=grid[:, -1:]) != 0)
    shares = rgb / (rgb.sum(0) + 0.1)
    planes = np.concatenate([place, lab, rgb, shares, border[None], texture], dtype=np.float32).reshape(27, -1)
    members = _members(labels, labels.max() + 1)
    areas = members.sum(1, keepdims=True)
    means = members @ planes.T / areas
    spreads = np.sqrt(np.maximum(members @ planes[:8].T ** 2 / areas - means[:, :8] ** 2, 0))
    return _values(areas / side**2, means, spreads)


def _values(areas: np.ndarray, means: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """Returns the (regions, 36) features, scaled so that each of them counts in an L1 distance.

    Raw edge energies nearly all measure contrast, so that is given once and the rest are ratios.
    """
    place, lightness, chroma, rgb, shares, border, texture = np.split(means, [2, 3, 5, 8, 11, 12], axis=1)
    across, down, rising, falling, spots = texture.reshape(-1, 3, 5).transpose(2, 0, 1) + 0.002
    edges = (across + down + rising + falling) / 4
    return np.hstack(
        [
            6 * np.sqrt(np.hstack([areas, border, spreads[:, :2]])),
            place * (6, 3),
            6 * lightness,
            6 * _root(chroma),
            4 * rgb,
            6 * _root(shares - shares.mean(1, keepdims=True)),
            3.5 * np.log(spreads[:, 2:5] + 0.005),
            1.2 * np.log(spreads[:, 5:] + 0.005),
            3 * np.log(edges[:, :1]),
            5 * np.diff(np.log(edges)),
            2 * np.log(across / down),
            4 * np.log(across * down / edges**2),
            2.5 * np.log(rising / falling),
            5 * np.log(spots / edges),
        ],
        dtype=np.float32,
    )


def _root(values: np.ndarray) -> np.ndarray:
    return np.sign(values) * np.sqrt(np.abs(values))


def pool(regions: np.ndarray) -> np.ndarray:
    """Pools an image's regions into one vector, the mean of their random Fourier features.

    The dot product of two such vectors is proportional to the mean Gaussian kernel between their regions.
    """
    phases = regions @ _WAVES
    return np.concatenate([np.cos(phases).mean(0), np.sin(phases).mean(0)])
