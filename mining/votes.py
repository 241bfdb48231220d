"""Lets an image's nearest reference images vote on its words."""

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
    """Returns the neighbours that vote, for at most `BLOCK` images."""
    return neighbourhood(reference, images, min(NEIGHBOURS, reference.size), vectors=vectors)


def vote_shares(near: Neighbourhood, albums: Albums, is_counted: np.ndarray) -> sparse.csr_array:
    """Returns the (images, words) weighted share of the counted neighbours that carry each word."""
    return near.vote(neighbour_weights(near, albums, is_counted))


def neighbour_weights(near: Neighbourhood, albums: Albums, is_counted: np.ndarray) -> np.ndarray:
    """Returns (images, k) weights that sum to 1 over the counted neighbours. One owner's images share one vote."""
    cosines = np.where(is_counted, near.cosines, 0)
    first = np.where(is_counted, cosines, -1).max(axis=1, keepdims=True)
    span = np.maximum(first - np.where(is_counted, cosines, 1).min(axis=1, keepdims=True), 1e-4)
    weights = np.exp(-FALL * np.clip((first - cosines) / span, 0, 1)) * is_counted
    owners = albums.owners(near.images)
    if len(np.unique(owners)) < len(owners):
        weights /= (owners[near.rows][:, :, None] == owners[near.rows][:, None, :]).sum(axis=2)
    return (weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-30)).astype(np.float32)
