"""A fair sample of the reference, each image with its own tags hidden, and those of its album."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..store.images import Images
from .albums import Albums, tagged_alike
from .correction import corrected
from .head import Estimate, Head
from .method import Reference
from .neighbours import Neighbourhood
from .votes import BLOCK, vote_shares, voters

SAMPLE = 20_000
PAIRS = 30_000_000  # of an image and a word of the head
WORDS_AT_ONCE = 256


@dataclass(frozen=True)
class HeldOut:
    images: Images
    estimates: tuple[Estimate, Estimate]  # the head's own, and with its correction
    votes: sparse.csr_array  # (images, words) shares of the vote
    nearest: np.ndarray  # (images,) the cosine to the nearest image of another album, or -1


def hold_out(reference: Reference, head: Head, albums: Albums) -> HeldOut:
    images, blocks = _sample(reference, head), []
    for block in images.blocks(BLOCK):
        near = voters(reference, block, vectors=True)
        mates = _mates(block, near, albums)
        heard = near.found & (mates < 0)
        nearest = np.where(heard, near.cosines, -1).max(axis=1)
        blocks.append((mates, nearest, vote_shares(near, albums, heard), corrected(head, block, near, albums, heard)))
    mates, nearest, votes, estimates = zip(*blocks, strict=True)
    groups = _album_numbers(images, np.vstack(mates), albums)
    plain, better = (head.held_out(own, images, groups) for own in (head.estimate(images), Estimate.stacked(estimates)))
    return HeldOut(images, (plain, better), sparse.csr_array(sparse.vstack(votes)), np.concatenate(nearest))


def held_out_estimate(reference: Reference, head: Head) -> tuple[Images, Estimate]:
    """The same images as `hold_out` takes, and the head's own estimate for them, which is much quicker to get."""
    images, albums = _sample(reference, head), Albums.measure(reference)
    mates = np.vstack(
        [_mates(block, voters(reference, block, vectors=False), albums) for block in images.blocks(BLOCK)]
    )
    return images, head.held_out(head.estimate(images), images, _album_numbers(images, mates, albums))


def _sample(reference: Reference, head: Head) -> Images:
    return reference.sample(min(SAMPLE, PAIRS // max(len(head.words), 1)))


def _mates(images: Images, near: Neighbourhood, albums: Albums) -> np.ndarray:
    """(images, k) keys of the neighbours in the image's album or tagged in one batch with it; -1 for the others."""
    is_mate = near.found & (albums.shared(images, near) | tagged_alike(images, near))
    return np.where(is_mate, near.images.keys[near.rows], -1)


def _album_numbers(images: Images, mates: np.ndarray, albums: Albums) -> np.ndarray:
    """A number for each image, which it shares with its owner's images and with its (images, k) `mates`, by key."""
    _, firsts, owners = np.unique(albums.owners(images), return_index=True, return_inverse=True)
    rows = np.minimum(np.searchsorted(images.keys, mates), len(images) - 1)
    is_sampled = images.keys[rows] == mates
    ends = np.append(np.arange(len(images)), np.nonzero(is_sampled)[0]), np.append(firsts[owners], rows[is_sampled])
    links = sparse.coo_array((np.ones(len(ends[0])), ends), (len(images),) * 2)
    return connected_components(links, directed=False)[1]


def word_blocks(count: int) -> list[slice]:
    """Split so many words into blocks, so that no (images, words) array is large."""
    return [slice(first, first + WORDS_AT_ONCE) for first in range(0, count, WORDS_AT_ONCE)]
