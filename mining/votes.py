"""Search, then mine: what an image's nearest reference images say of it."""

import numpy as np
from scipy import sparse

from ..store.images import Images
from .albums import Albums
from .method import Reference
from .neighbours import Neighbourhood, neighbourhood

NEIGHBOURS = 40
FALL = 4.0  # the last neighbour weighs e to this power times less than the first, whatever the scale of the cosines
BLOCK = 2048


def voters(reference: Reference, images: Images, *, vectors: bool) -> Neighbourhood:
    """The neighbours that vote, for at most BLOCK images."""
    return neighbourhood(reference, images, min(NEIGHBOURS, reference.size), vectors=vectors)


def vote_shares(near: Neighbourhood, albums: Albums, heard: np.ndarray) -> sparse.csr_array:
    """(images, words): the weighted share of the neighbours that carry the word, among those marked as `heard`."""
    return near.vote(neighbour_weights(near, albums, heard))


def neighbour_weights(near: Neighbourhood, albums: Albums, heard: np.ndarray) -> np.ndarray:
    """(images, k) weights that sum to 1 over the neighbours that are `heard`. One owner's images share one vote."""
    cosines = np.where(heard, near.cosines, 0)
    first = np.where(heard, cosines, -1).max(axis=1, keepdims=True)
    span = np.maximum(first - np.where(heard, cosines, 1).min(axis=1, keepdims=True), 1e-4)
    weights = np.exp(-FALL * np.clip((first - cosines) / span, 0, 1)) * heard
    owners = albums.owners(near.images)
    if len(np.unique(owners)) < len(owners):
        weights /= (owners[near.rows][:, :, None] == owners[near.rows][:, None, :]).sum(axis=2)
    return (weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-30)).astype(np.float32)
