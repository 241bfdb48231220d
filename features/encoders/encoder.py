"""Defines the interface of every encoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ...store.images import Regions


@dataclass(frozen=True)
class Encoded:
    vectors: np.ndarray  # (n, dimensions) float32
    regions: Regions | None = None


class Encoder(Protocol):
    """Turns image files into vectors.

    The threads of a process share one encoder. A call uses one core, and a vector depends on its own image alone.
    """

    def encode(self, files: Sequence[bytes]) -> Encoded:
        """Decodes and encodes image files, each of which has passed `examine`."""
        ...
