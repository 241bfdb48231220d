"""From an encoder's vectors to those that the index and the methods see."""

from dataclasses import dataclass, replace

import numpy as np

from ..store.images import Regions, unit
from ..store.shards import Piece
from ..store.work import read_arrays


@dataclass(frozen=True)
class Centring:
    mean: np.ndarray  # of the reference's unit vectors
    length: float | None = None  # format 1 centred vectors at the length that they came with, which was about this

    @classmethod
    def read(cls, trained: Piece) -> "Centring":
        arrays = read_arrays(trained)
        if "squares" not in arrays:
            return cls(arrays["mean"])
        length = float(np.sqrt(arrays["squares"].sum())) or 1.0
        return cls(arrays["mean"] / length, length)

    def vectors(self, encoded: np.ndarray) -> np.ndarray:
        return unit((encoded / self.length if self.length else unit(encoded)) - self.mean)

    def regions(self, encoded: Regions | None) -> Regions | None:
        """Only regions with boxes are compared with whole images."""
        if encoded is None or encoded.boxes is None:
            return encoded
        return replace(encoded, vectors=self.vectors(encoded.vectors))
