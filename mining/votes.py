"""Search, then mine: what an image's nearest reference images say of it."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..store.images import Images
from .albums import Albums, tagged_alike
from .method import Reference
from .neighbours import Neighbourhood, neighbourhood

NEIGHBOURS = 40
FALL = 4.0  # the last neighbour weighs e to this power times less than the first, whatever the scale of the cosines
BLOCK = 2048


@dataclass(frozen=True)
class Votes:
    shares: sparse.csr_array  # (images, words): the weighted share of the neighbours that carry the word
    nearest: np.ndarray  # (images,) the cosine to the nearest neighbour that was heard, or -1
    mates: tuple[np.ndarray, np.ndarray]  # for each neighbour that was not heard: the image's row, and its key


def vote(reference: Reference, images: Images, albums: Albums, *, held_out: bool = False) -> Votes:
    """A `held_out` image is one of the reference, and does not hear its own album."""
    shares, nearest, rows, keys = [], [], [], []
    for number, block in enumerate(images.blocks(BLOCK)):
        near = neighbourhood(reference, block, min(NEIGHBOURS, reference.size), vectors=False)
        is_mate = (
            near.found & (albums.shared(block, near) | tagged_alike(block, near))
            if held_out
            else np.zeros_like(near.found)
        )
        shares.append(near.vote(neighbour_weights(near, albums, near.found & ~is_mate)))
        nearest.append(np.where(is_mate, -1, near.cosines).max(axis=1, initial=-1))
        rows.append(number * BLOCK + np.nonzero(is_mate)[0])
        keys.append(near.images.keys[near.rows[is_mate]])
    mates = np.concatenate(rows), np.concatenate(keys)
    return Votes(sparse.csr_array(sparse.vstack(shares)), np.concatenate(nearest), mates)


def neighbour_weights(near: Neighbourhood, albums: Albums, heard: np.ndarray) -> np.ndarray:
    """(images, k), summing to 1 over those that are `heard`. One owner's images share one vote."""
    cosines = np.where(heard, near.cosines, 0)
    first = np.where(heard, cosines, -1).max(axis=1, keepdims=True)
    span = np.maximum(first - np.where(heard, cosines, 1).min(axis=1, keepdims=True), 1e-4)
    weights = np.exp(-FALL * np.clip((first - cosines) / span, 0, 1)) * heard
    owners = albums.owners(near.images)
    if len(np.unique(owners)) < len(owners):
        weights /= (owners[near.rows][:, :, None] == owners[near.rows][:, None, :]).sum(axis=2)
    return (weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-30)).astype(np.float32)
