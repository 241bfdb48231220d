"""Search, then mine: what an image's nearest reference images say of it."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..store.images import Images
from .albums import Albums
from .correction import correction
from .head import Estimate, Head
from .method import Reference
from .neighbours import Neighbourhood, neighbourhood

NEIGHBOURS = 40
FALL = 4.0  # the last neighbour weighs e to this power times less than the first, whatever the scale of the cosines
BLOCK = 512


@dataclass(frozen=True)
class Votes:
    shares: sparse.csr_array  # (images, words): the weighted share of the neighbours that carry the word
    correction: Estimate  # of the head
    nearest: np.ndarray  # (images,) the cosine to the nearest neighbour that was heard, or -1

    @classmethod
    def of(cls, near: Neighbourhood, head: Head, albums: Albums, heard: np.ndarray) -> "Votes":
        """`heard` is (images, k), and marks the neighbours that count."""
        return cls(
            near.vote(neighbour_weights(near, albums, heard)),
            correction(head, near, albums.owners(near.images)[near.rows], heard),
            np.where(heard, near.cosines, -1).max(axis=1, initial=-1),
        )

    @classmethod
    def stacked(cls, blocks: list["Votes"]) -> "Votes":
        vectors, tags, mass = zip(*(vars(block.correction).values() for block in blocks), strict=True)
        return cls(
            sparse.csr_array(sparse.vstack([block.shares for block in blocks])),
            Estimate(np.vstack(vectors), sparse.csr_array(sparse.vstack(tags)), np.concatenate(mass)),
            np.concatenate([block.nearest for block in blocks]),
        )


def voters(reference: Reference, images: Images, *, vectors: bool = True) -> Neighbourhood:
    """The neighbours that vote, for at most BLOCK images."""
    return neighbourhood(reference, images, min(NEIGHBOURS, reference.size), vectors=vectors)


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
