"""Corrects the head by its errors on an image's neighbours.

This is a kernel ridge regression of the head's residuals, on the neighbours alone. It ranks as well as a kernel over
the whole reference does, at a cost that does not grow with the reference.
"""

import numpy as np

from ..store.images import Images
from .albums import Albums
from .head import Estimate, Head
from .neighbours import Neighbourhood

SHARPNESS = 3.0  # the kernel is exp(SHARPNESS * (cosine - 1))
NOISE = 0.5  # the variance of a tag, against the kernel's 1. Half of it is shared by the images of one owner
TRUST = 0.6  # the share of the correction that is made
_BLOCK = 32  # queries whose neighbours' vectors fit in the processor's cache


def corrected(head: Head, images: Images, near: Neighbourhood, albums: Albums, is_counted: np.ndarray) -> Estimate:
    """Returns the head's corrected estimate. `is_counted` is (images, k), and marks the neighbours to use."""
    owners = albums.owners(near.images)[near.rows]
    weights = np.zeros(is_counted.shape, np.float32)
    blend = np.zeros((len(is_counted), len(head.centre)), np.float32)
    alone = np.eye(is_counted.shape[1], dtype=np.float32) * NOISE / 2
    for start in range(0, len(is_counted), _BLOCK):
        rows = slice(start, start + _BLOCK)
        vectors, counted = near.images.vectors[near.rows[rows]], is_counted[rows]
        among = _kernel(vectors @ vectors.transpose(0, 2, 1))
        among += (owners[rows, :, None] == owners[rows, None, :]) * np.float32(NOISE / 2)
        among *= counted[:, :, None] & counted[:, None, :]
        wanted = TRUST * _kernel(near.cosines[rows]) * counted
        weights[rows] = np.linalg.solve(among + alone, wanted[..., None])[..., 0]
        blend[rows] = (weights[rows, None] @ vectors)[:, 0]
    mass = weights.sum(axis=1)
    return Estimate(images.vectors - blend - (1 - mass[:, None]) * head.centre, near.vote(weights), mass)


def _kernel(cosines: np.ndarray) -> np.ndarray:
    return np.exp(SHARPNESS * (cosines - 1))
