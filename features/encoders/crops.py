"""Runs any encoder on a few crops of each photo too, so that a small object fills more of the picture."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...store.images import Regions
from ..pictures.decode import decode
from .encoder import Encoded, Encoder

_CROPS = np.array([(x, y, x + 0.6, y + 0.6) for x, y in [(0, 0), (0.4, 0), (0, 0.4), (0.4, 0.4), (0.2, 0.2)]])
_LONGEST_SIDE = 512


@dataclass(frozen=True)
class Cropping:
    whole: Encoder

    def encode(self, files: Sequence[bytes]) -> Encoded:
        """Encodes each image and its crops. An image's first region is the whole of it, and the rest are its crops."""
        parts, boxes = [], []
        for data in files:
            photo = decode(data)
            corners = _CROPS * np.tile(photo.size, 2)
            crops = np.hstack([np.floor(corners[:, :2]), np.ceil(corners[:, 2:].round(3))]).astype(int).tolist()
            boxes += [(0, *box) for box in [(0, 0, *photo.size), *crops]]
            parts.append(data)
            for box in crops:
                crop, stored = photo.crop(box), io.BytesIO()
                crop.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
                crop.save(stored, "BMP")
                parts.append(stored.getvalue())
        vectors, each = self.whole.encode(parts).vectors, 1 + len(_CROPS)
        regions = Regions(np.arange(len(files) + 1) * each, vectors, np.array(boxes, np.int32).reshape(-1, 5))
        return Encoded(vectors[::each], regions)
