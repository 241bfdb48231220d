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

    @classmethod
    def stacked(cls, parts: Sequence[Encoded]) -> Encoded:
        """Joins the results of several calls of one encoder."""
        vectors, regions = np.vstack([part.vectors for part in parts]), [part.regions for part in parts if part.regions]
        if not regions:
            return cls(vectors)
        offsets = np.cumsum(np.concatenate([[0], *(np.diff(part.offsets) for part in regions)]))
        boxes = [part.boxes for part in regions if part.boxes is not None]
        return cls(
            vectors, Regions(offsets, np.vstack([p.vectors for p in regions]), np.vstack(boxes) if boxes else None)
        )


class Encoder(Protocol):
    """Turns image files into vectors.

    The threads of a process share one encoder. A vector depends on its own image alone. A call uses one core, except
    that a PyTorch network runs apart, for all the threads together.
    """

    def encode(self, files: Sequence[bytes]) -> Encoded:
        """Decodes and encodes image files, each of which has passed `examine`."""
        ...
