"""A fair sample of the reference, each image with its own tags hidden, and those of its album."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..store.images import Images
from .albums import Albums, tagged_alike
from .head import Estimate, Head
from .method import Reference
from .neighbours import Neighbourhood
from .votes import BLOCK, Votes, voters

SAMPLE = 20_000
PAIRS = 30_000_000  # of an image and a word of the head
WORDS_AT_ONCE = 256


@dataclass(frozen=True)
class HeldOut:
    images: Images
    plain: Estimate  # the head's
    votes: Votes  # of the images of other albums


def hold_out(reference: Reference, head: Head, albums: Albums) -> HeldOut:
    images, blocks, mates = sample(reference, head), [], []
    for block in images.blocks(BLOCK):
        near = voters(reference, block)
        is_mate = _is_mate(block, near, albums)
        blocks.append(Votes.of(near, head, albums, near.found & ~is_mate))
        mates.append(np.where(is_mate, near.images.keys[near.rows], -1))
    votes, groups = Votes.stacked(blocks), _album_numbers(images, np.vstack(mates), albums)
    plain, corrected = (head.held_out(own, images, groups) for own in (head.estimate(images), votes.correction))
    return HeldOut(images, plain, replace(votes, correction=corrected))


def held_out_estimate(reference: Reference, head: Head) -> tuple[Images, Estimate]:
    """The `images` and `plain` of `hold_out`, without the cost of the votes."""
    images, albums, mates = sample(reference, head), Albums.measure(reference), []
    for block in images.blocks(BLOCK):
        near = voters(reference, block, vectors=False)
        mates.append(np.where(_is_mate(block, near, albums), near.images.keys[near.rows], -1))
    return images, head.held_out(head.estimate(images), images, _album_numbers(images, np.vstack(mates), albums))


def sample(reference: Reference, head: Head) -> Images:
    return reference.sample(min(SAMPLE, PAIRS // max(len(head.words), 1)))


def _is_mate(images: Images, near: Neighbourhood, albums: Albums) -> np.ndarray:
    """(images, k): neighbours of the same owner, near-duplicates, and those that were tagged in one batch."""
    return near.found & (albums.shared(images, near) | tagged_alike(images, near))


def _album_numbers(images: Images, mates: np.ndarray, albums: Albums) -> np.ndarray:
    """A number for each image, which it shares with its owner's images and with its (images, k) `mates`, by key."""
    _, firsts, owners = np.unique(albums.owners(images), return_index=True, return_inverse=True)
    rows = np.minimum(np.searchsorted(images.keys, mates), len(images) - 1)
    is_sampled = images.keys[rows] == mates
    ends = np.append(np.arange(len(images)), np.nonzero(is_sampled)[0]), np.append(firsts[owners], rows[is_sampled])
    links = sparse.coo_array((np.ones(len(ends[0])), ends), (len(images),) * 2)
    return connected_components(links, directed=False)[1]


def word_blocks(count: int) -> list[np.ndarray]:
    """Split the numbers of so many words into blocks, so that no (images, words) array is large."""
    return np.split(np.arange(count), range(WORDS_AT_ONCE, count, WORDS_AT_ONCE)) if count else []
