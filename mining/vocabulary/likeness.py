"""Puts the cosines between words on one scale, whichever text tower read them."""

import numpy as np

_SIGLIP_SPREAD = 0.215  # the mean of 1 - cosine between its everyday words. SigLIP 2's lie a third closer


def likeness(cosines: np.ndarray, everyday: np.ndarray) -> np.ndarray:
    """Returns the cosines as SigLIP would give them. `everyday` has the same tower's vectors of the everyday words."""
    spread = 1 - np.square(everyday.mean(axis=0)).sum()
    return cosines if spread >= _SIGLIP_SPREAD else 1 - (1 - cosines) * _SIGLIP_SPREAD / spread
