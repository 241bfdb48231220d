"""Turns files into vectors with a PyTorch network, which runs while the next files are decoded."""

import io
from collections.abc import Sequence

import numpy as np
from more_itertools import chunked
from PIL import Image

from ..encoder import Encoded
from .batching import Batcher
from .cutters import Cut, Cutters, cut_here

_CHUNK = 32  # files that are decoded, and handed to the network, at once
_FEW = 4  # files, which are not worth the start of a helper process


class TorchEncoder:
    """Decodes in the calling thread or, with `cutters`, in a helper process for which that thread waits."""

    def __init__(self, cut: Cut, batcher: Batcher, cutters: Cutters | None) -> None:
        self._cut, self.batcher, self._cutters = cut, batcher, cutters
        Image.new("RGB", (64, 64)).save(blank := io.BytesIO(), "PNG")
        self._none = batcher.submit(cut_here(cut, [blank.getvalue()])).result()[:0]

    def encode(self, files: Sequence[bytes]) -> Encoded:
        prepare = self._cutters.cut if self._cutters and len(files) > _FEW else cut_here
        futures = [self.batcher.submit(prepare(self._cut, chunk)) for chunk in chunked(files, _CHUNK)]
        return Encoded(np.concatenate([self._none, *(future.result() for future in futures)]))
