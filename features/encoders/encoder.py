"""What every encoder offers."""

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
    """Shared by the threads of a process. A call uses one core, and a vector depends on its own image alone."""

    def encode(self, files: Sequence[bytes]) -> Encoded:
        """Decode and encode image files, each of which has passed `examine`."""
        ...
