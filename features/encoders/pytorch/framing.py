"""Scales and crops a picture as a hub model's publisher does. Helper processes run it, so it imports no PyTorch."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from ...pictures.decode import decode


@dataclass(frozen=True)
class Framing:
    """Scales a picture, and then keeps its centre. Sizes are (width, height)."""

    scaled: tuple[int, int] | int  # one number is the shorter side, and keeps the picture's shape
    kept: tuple[int, int]
    resampling: Image.Resampling

    def cut(self, file: bytes) -> tuple[np.ndarray]:
        """Returns the (height, width, 3) bytes that the network sees."""
        image = decode(file, int(np.max(self.scaled)))
        size = np.array(image.size)
        scaled = size * self.scaled // size.min() if isinstance(self.scaled, int) else np.array(self.scaled)
        corner = (scaled - self.kept) // 2
        # Only the part that is kept is scaled, since a thin strip would otherwise become a huge picture.
        (left, top), (right, bottom) = np.clip([corner * size / scaled, (corner + self.kept) * size / scaled], 0, size)
        return (np.asarray(image.resize(self.kept, self.resampling, (left, top, right, bottom))),)
