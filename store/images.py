"""Defines sets of images as arrays, which the encoders, the index and the methods hand to each other."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class Regions:
    """Holds any number of vectors for each of n items. Item i owns rows `offsets[i]:offsets[i + 1]`."""

    offsets: np.ndarray  # (n + 1,) int64, from 0
    vectors: np.ndarray  # (regions, dimensions) float
    boxes: np.ndarray | None = None  # (regions, 5) int32: page from 0, then left, top, right and bottom in pixels

    @classmethod
    def of(cls, items: Sequence[np.ndarray]) -> Regions:
        """Builds regions from one array of vectors for each item."""
        return cls(np.cumsum([0, *map(len, items)]), np.concatenate(items))

    def means(self) -> np.ndarray:
        """Returns each item's mean vector, as (n, dimensions). It is zero for an item that has no region."""
        shares = (1 / np.diff(self.offsets)[self.items]).astype(np.float32)
        members = sparse.csr_array((shares, np.arange(len(shares)), self.offsets), (len(self.offsets) - 1, len(shares)))
        return members @ self.vectors

    @property
    def items(self) -> np.ndarray:
        """Returns the item that each region belongs to, as (regions,)."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    def take(self, items: np.ndarray) -> Regions:
        counts = np.diff(self.offsets)[items]
        offsets = np.concatenate([[0], np.cumsum(counts)])
        rows = np.repeat(self.offsets[items] - offsets[:-1], counts) + np.arange(offsets[-1])
        return Regions(offsets, self.vectors[rows], None if self.boxes is None else self.boxes[rows])


@dataclass(frozen=True)
class Images:
    """Holds n distinct images. Rows that name the same image have pooled their tags and captions."""

    keys: np.ndarray  # (n,) int64 >= 0: a hash of the content, so the lowest keys are a fair, stable sample
    vectors: np.ndarray  # (n, dimensions) float32: centred on the reference's mean, then of unit length
    tags: sparse.csr_array  # (n, words) float32, 1 where the image's tags or captions hold the word
    owners: np.ndarray  # (n,) int64: equal for images of one known owner, else the key
    captions: np.ndarray  # (n,) objects: str, "" if none; pooled captions are joined by newlines
    regions: Regions | None = None  # as the encoder gave them, if it gives any

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, rows: np.ndarray) -> Images:
        regions = None if self.regions is None else self.regions.take(rows)
        return Images(
            self.keys[rows], self.vectors[rows], self.tags[rows], self.owners[rows], self.captions[rows], regions
        )

    def blocks(self, size: int) -> Iterator[Images]:
        return (self.take(np.arange(start, min(start + size, len(self)))) for start in range(0, len(self), size))


def unit(vectors: np.ndarray) -> np.ndarray:
    """Returns the rows scaled to length 1, as float32. A row of zeros stays so."""
    lengths = np.sqrt(np.einsum("...d,...d->...", vectors, vectors))[..., None]
    return (vectors / np.maximum(lengths, 1e-30)).astype(np.float32, copy=False)
