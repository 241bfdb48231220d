"""Gathers evidence on a fair sample of the reference, with each image's own tags and those of its album hidden."""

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
PAIRS = 30_000_000  # the most pairs of a sampled image and a word of the head
WORDS_AT_ONCE = 256


@dataclass(frozen=True)
class HeldOut:
    """Holds the sampled images, and what the head and the neighbours say of each when its album is left out."""

    images: Images
    estimates: tuple[Estimate, Estimate]  # the head's, without and with its correction
    votes: sparse.csr_array  # (images, words) shares of the vote
    nearest: np.ndarray  # (images,) the cosine to the nearest image of another album, or -1


def hold_out(reference: Reference, head: Head, albums: Albums) -> HeldOut:
    images, blocks = _sample(reference, head), []
    for block in images.blocks(BLOCK):
        near = voters(reference, block, vectors=True)
        album_keys = _album_keys(block, near, albums)
        is_counted = near.found & (album_keys < 0)
        nearest = np.where(is_counted, near.cosines, -1).max(axis=1)
        blocks.append(
            (
                album_keys,
                nearest,
                vote_shares(near, albums, is_counted),
                corrected(head, block, near, albums, is_counted),
            )
        )
    album_keys, nearest, votes, estimates = zip(*blocks, strict=True)
    groups = _album_numbers(images, np.vstack(album_keys), albums)
    plain, better = (head.held_out(own, images, groups) for own in (head.estimate(images), Estimate.stacked(estimates)))
    return HeldOut(images, (plain, better), sparse.csr_array(sparse.vstack(votes)), np.concatenate(nearest))


def held_out_estimate(reference: Reference, head: Head) -> tuple[Images, Estimate]:
    """Returns the images that `hold_out` samples and only the head's uncorrected estimate, which is much quicker."""
    images, albums = _sample(reference, head), Albums.measure(reference)
    album_keys = np.vstack(
        [_album_keys(block, voters(reference, block, vectors=False), albums) for block in images.blocks(BLOCK)]
    )
    return images, head.held_out(head.estimate(images), images, _album_numbers(images, album_keys, albums))


def _sample(reference: Reference, head: Head) -> Images:
    return reference.sample(min(SAMPLE, PAIRS // max(len(head.words), 1)))


def _album_keys(images: Images, near: Neighbourhood, albums: Albums) -> np.ndarray:
    """Returns the (images, k) keys of the neighbours in each image's album or tagged alike, and -1 for the others."""
    is_in_album = near.found & (albums.shared(images, near) | tagged_alike(images, near))
    return np.where(is_in_album, near.images.keys[near.rows], -1)


def _album_numbers(images: Images, album_keys: np.ndarray, albums: Albums) -> np.ndarray:
    """Returns a number for each image, shared with its owner's images and with those in its row of `album_keys`.

    `album_keys` is (images, k).
    """
    _, firsts, owners = np.unique(albums.owners(images), return_index=True, return_inverse=True)
    rows = np.minimum(np.searchsorted(images.keys, album_keys), len(images) - 1)
    is_sampled = images.keys[rows] == album_keys
    ends = np.append(np.arange(len(images)), np.nonzero(is_sampled)[0]), np.append(firsts[owners], rows[is_sampled])
    links = sparse.coo_array((np.ones(len(ends[0])), ends), (len(images),) * 2)
    return connected_components(links, directed=False)[1]


def word_blocks(count: int) -> list[slice]:
    """Splits `count` words into blocks, so that no (images, words) array is large."""
    return [slice(first, first + WORDS_AT_ONCE) for first in range(0, count, WORDS_AT_ONCE)]
