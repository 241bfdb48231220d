"""Corrects the head by its errors on an image's neighbours.

This is a kernel ridge regression of the head's residuals, on the neighbours alone. It ranks as well as a kernel over
the whole reference does, at a cost that does not grow with the reference.
"""

import numpy as np

from .head import Estimate, Head
from .neighbours import Neighbourhood

SHARPNESS = 3.0  # the kernel is exp(SHARPNESS * (cosine - 1))
NOISE = 0.5  # the variance of a tag, against the kernel's 1. Half of it is shared by the images of one owner
_BLOCK = 32  # queries whose neighbours' vectors fit in the processor's cache


def correction(head: Head, near: Neighbourhood, owners: np.ndarray, heard: np.ndarray) -> Estimate:
    """`owners` is (queries, k), and so is `heard`, which marks the neighbours that count."""
    weights = np.zeros(heard.shape, np.float32)
    blend = np.zeros((len(heard), len(head.centre)), np.float32)
    alone = np.eye(heard.shape[1], dtype=np.float32) * NOISE / 2
    for start in range(0, len(heard), _BLOCK):
        rows = slice(start, start + _BLOCK)
        vectors, counts = near.images.vectors[near.rows[rows]], heard[rows]
        among = _kernel(vectors @ vectors.transpose(0, 2, 1))
        among += (owners[rows, :, None] == owners[rows, None, :]) * np.float32(NOISE / 2)
        among *= counts[:, :, None] & counts[:, None, :]
        weights[rows] = np.linalg.solve(among + alone, (_kernel(near.cosines[rows]) * counts)[..., None])[..., 0]
        blend[rows] = (weights[rows, None] @ vectors)[:, 0]
    mass = weights.sum(axis=1)
    return Estimate(mass[:, None] * head.centre - blend, near.vote(weights), mass)


def _kernel(cosines: np.ndarray) -> np.ndarray:
    return np.exp(SHARPNESS * (cosines - 1))
