"""Finds near-duplicates in time that grows with the number of images, by signatures of their vectors (Charikar 2002).

Each bit of a signature says on which side of a random plane the vector lies, so the share of bits in which two differ
estimates their angle. Sorted by some of the bits, near-duplicates are likely to lie close together. That is tried with
several bands of bits. Among billions of pairs, some short signatures agree by chance, so long ones have the last word.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..store.images import unit

SHORT, LONG = 256, 1024  # bits
BANDS = SHORT // 32
WINDOW = 16  # the following signatures that each is compared with
SAMPLE = 2048
# Near-duplicates of embeddings lie within this share of the usual distance to the `_NEIGHBOUR`th nearest image, and
# within `_WIDEST`. No fixed distance would do for all encoders, and the nearest few images may themselves be copies.
_SHARE, _NEIGHBOUR, _WIDEST = 0.15, 8, 0.07
_ROUNDS = 16  # the most originals that are looked for among images that near-duplicates chain together


@dataclass(frozen=True)
class Signer:
    centre: np.ndarray  # (dimensions,)
    share: float  # the largest share of their bits in which near-duplicates differ

    @classmethod
    def measure(cls, sample: np.ndarray) -> Signer:
        """Fits the signatures to a fair sample of the vectors."""
        # As if a few more had been seen: two images have no centre.
        centre = unit(sample).sum(axis=0) / (len(sample) + 20)
        centred = unit(unit(sample) - centre)
        cosines = np.pad(centred @ centred.T, ((0, 0), (0, _NEIGHBOUR)))
        usual = np.median(1 - np.partition(cosines, -_NEIGHBOUR - 1, axis=1)[:, -_NEIGHBOUR - 1])
        return cls.within(1 - float(np.clip(_SHARE * usual, 0, _WIDEST)), centre)

    @classmethod
    def within(cls, cosine: float, centre: np.ndarray) -> Signer:
        return cls(centre, math.acos(cosine) / math.pi)

    def sign(self, vectors: np.ndarray, bits: int) -> np.ndarray:
        """Returns (images, bits / 64) signatures."""
        planes = np.random.default_rng(0).standard_normal((len(self.centre), bits), np.float32)
        return np.packbits((unit(vectors) - self.centre) @ planes > 0, axis=1).view(np.uint64)


def band_keys(signatures: np.ndarray) -> np.ndarray:
    """Returns (images, `BANDS`) keys: a band's number, and then its bits."""
    return signatures.view(np.uint32).astype(np.int64) << 28 | np.arange(BANDS) << 60


def _are_near(first: np.ndarray, second: np.ndarray, share: float) -> np.ndarray:
    return np.bitwise_count(first ^ second).sum(axis=1, dtype=np.int32) <= 64 * first.shape[1] * share


def chains(ordered: np.ndarray, share: float) -> np.ndarray:
    """Numbers sorted signatures so that near-duplicates within a `WINDOW` of each other have the same number."""
    ends, glance = [np.empty((2, 0), np.int64)], ordered[:, 0].copy()  # one word rules most pairs out
    for gap in range(1, min(WINDOW + 1, len(ordered))):
        rows = np.flatnonzero(np.bitwise_count(glance[gap:] ^ glance[:-gap]) <= int(64 * share * 1.5) + 4)
        rows = rows[_are_near(ordered[rows], ordered[rows + gap], share)]
        ends.append(np.array([rows, rows + gap]))
    first, second = np.hstack(ends)
    return connected(first, second, len(ordered))


def connected(first: np.ndarray, second: np.ndarray, count: int) -> np.ndarray:
    """Returns for each of `count` items the first one that the links from `first` to `second` connect it to."""
    links = sparse.coo_array((np.ones(len(first), bool), (first, second)), (count, count))
    numbers = connected_components(links, directed=False)[1]
    return np.unique(numbers, return_index=True)[1][numbers]


def originals(signatures: np.ndarray, groups: np.ndarray, share: float) -> np.ndarray:
    """Returns the row of each image's original, which may be its own. The images are in order of preference.

    A group's first image stands for its near-duplicates, the first of the rest for others, and so on. So a
    chain of ever less alike images never makes its ends duplicates.
    """
    found, rest = np.arange(len(groups)), np.arange(len(groups))
    for _ in range(_ROUNDS):
        _, firsts, own = np.unique(groups[rest], return_index=True, return_inverse=True)
        is_near = _are_near(signatures[rest], signatures[leaders := rest[firsts][own]], share)
        found[rest[is_near]], rest = leaders[is_near], rest[~is_near]
    return found
