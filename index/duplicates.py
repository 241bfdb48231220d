"""Finds near-duplicates in time that grows with the number of images, by signatures of their vectors (Charikar 2002).

Each bit of a signature says on which side of a random plane the vector lies, so the share of bits in which two differ
estimates their angle. Sorted by some of the bits, near-duplicates are likely to lie close together. That is tried with
several bands of bits.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..store.images import unit

WORDS, BANDS = 4, 8  # a signature has 256 bits, as words of 64 and as bands of 32
WINDOW = 16  # the following signatures that each is compared with
SAMPLE = 2048
# Near-duplicates of embeddings lie within this share of the usual distance to the `_NEIGHBOUR`th nearest image, and
# within `_WIDEST`. No fixed distance would do for all encoders, and the nearest few images may themselves be copies.
_SHARE, _NEIGHBOUR, _WIDEST = 0.15, 8, 0.07
_ROUNDS = 16  # the most originals that are looked for among images that near-duplicates chain together


@dataclass(frozen=True)
class Signer:
    centre: np.ndarray  # (dimensions,)
    radius: int  # the most bits in which near-duplicates differ

    @classmethod
    def measure(cls, sample: np.ndarray) -> "Signer":
        """Fits the signatures to a fair sample of the vectors."""
        centre = unit(sample).sum(axis=0) / (
            len(sample) + 20
        )  # as if a few more had been seen: two images have no centre
        centred = unit(unit(sample) - centre)
        cosines = np.pad(centred @ centred.T, ((0, 0), (0, _NEIGHBOUR)))
        usual = np.median(1 - np.partition(cosines, -_NEIGHBOUR - 1, axis=1)[:, -_NEIGHBOUR - 1])
        return cls.within(1 - float(np.clip(_SHARE * usual, 0, _WIDEST)), centre)

    @classmethod
    def within(cls, cosine: float, centre: np.ndarray) -> "Signer":
        return cls(centre, int(64 * WORDS * math.acos(cosine) / math.pi))

    def sign(self, vectors: np.ndarray) -> np.ndarray:
        """Returns (images, `WORDS`) signatures."""
        planes = np.random.default_rng(0).standard_normal((len(self.centre), 64 * WORDS), np.float32)
        return np.packbits((unit(vectors) - self.centre) @ planes > 0, axis=1).view(np.uint64)


def band_keys(signatures: np.ndarray) -> np.ndarray:
    """Returns (images, `BANDS`) keys: a band's number, and then its bits."""
    return signatures.view(np.uint32).astype(np.int64) << 28 | np.arange(BANDS) << 60


def _differences(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.bitwise_count(first ^ second).sum(axis=1, dtype=np.int32)


def chains(ordered: np.ndarray, radius: int) -> np.ndarray:
    """Numbers sorted signatures so that near-duplicates within a `WINDOW` of each other have the same number."""
    ends, glance = [np.empty((2, 0), np.int64)], ordered[:, 0].copy()  # one word rules most pairs out
    for gap in range(1, min(WINDOW + 1, len(ordered))):
        rows = np.flatnonzero(np.bitwise_count(glance[gap:] ^ glance[:-gap]) <= radius / WORDS * 1.5 + 4)
        rows = rows[_differences(ordered[rows], ordered[rows + gap]) <= radius]
        ends.append(np.array([rows, rows + gap]))
    first, second = np.hstack(ends)
    return connected(first, second, len(ordered))


def connected(first: np.ndarray, second: np.ndarray, count: int) -> np.ndarray:
    """Returns for each of `count` items the first one that the links from `first` to `second` connect it to."""
    links = sparse.coo_array((np.ones(len(first), bool), (first, second)), (count, count))
    numbers = connected_components(links, directed=False)[1]
    return np.unique(numbers, return_index=True)[1][numbers]


def originals(signatures: np.ndarray, groups: np.ndarray, radius: int) -> np.ndarray:
    """Returns the row of each image's original, which may be its own. The images are in order of preference.

    A group's first image stands for those within the `radius` of it, the first of the rest for others, and so on. So a
    chain of ever less alike images never makes its ends duplicates.
    """
    found, rest = np.arange(len(groups)), np.arange(len(groups))
    for _ in range(_ROUNDS):
        _, firsts, own = np.unique(groups[rest], return_index=True, return_inverse=True)
        is_near = _differences(signatures[rest], signatures[leaders := rest[firsts][own]]) <= radius
        found[rest[is_near]], rest = leaders[is_near], rest[~is_near]
    return found
