"""A fair sample of the reference, each image with its own tags hidden, and those of its album."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..store.images import Images
from .albums import Albums
from .head import Head
from .method import Reference
from .votes import vote

SAMPLE = 20_000
PAIRS = 30_000_000  # of an image and a word of the head
WORDS_AT_ONCE = 256


@dataclass(frozen=True)
class HeldOut:
    images: Images
    leave_out: sparse.csr_array  # for `Head.predict_held_out`
    votes: sparse.csc_array  # (images, words)
    nearest: np.ndarray  # (images,) the cosine to the nearest image of another album


def hold_out(reference: Reference, head: Head) -> HeldOut:
    images, albums = reference.sample(min(SAMPLE, PAIRS // max(len(head.words), 1))), Albums.measure(reference)
    votes = vote(reference, images, albums, held_out=True)
    # An album is one owner's images, joined with their near-duplicates and with neighbours tagged in one batch.
    owners = np.unique(albums.owners(images), return_index=True, return_inverse=True)
    image, mate = votes.mates
    mate_rows = np.minimum(np.searchsorted(images.keys, mate), len(images) - 1)
    sampled = images.keys[mate_rows] == mate
    ends = np.append(np.arange(len(images)), image[sampled]), np.append(owners[1][owners[2]], mate_rows[sampled])
    groups = connected_components(sparse.coo_array((np.ones(len(ends[0])), ends), (len(images),) * 2), directed=False)[
        1
    ]
    return HeldOut(images, head.leave_out(images.vectors, groups), sparse.csc_array(votes.shares), votes.nearest)


def word_blocks(count: int) -> list[np.ndarray]:
    """So that no (images, words) array is large."""
    return np.split(np.arange(count), range(WORDS_AT_ONCE, count, WORDS_AT_ONCE)) if count else []
