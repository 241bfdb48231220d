"""Finds albums: one owner's images, or a set of near-duplicates. An album's images cannot confirm each other's tags."""

from dataclasses import dataclass

import numpy as np

from ..store.images import Images
from .method import Reference
from .neighbours import Neighbourhood

PROBES = 256
MAIN_OWNERS_SHARE = 0.8
ALBUM_TAGS, ALBUM_OVERLAP = 6, 0.35
NEAR = 0.15  # a near-duplicate lies within this share of the usual distance to the nearest image


@dataclass(frozen=True)
class Albums:
    """Decides whether two images of a reference are part of one album."""

    duplicate: float  # the cosine from which two images are near-duplicates
    main_owner: int  # the owner of nearly all the reference, or -1. That owner is the collection, not one album in it

    @classmethod
    def measure(cls, reference: Reference) -> Albums:
        """Measures the near-duplicate cosine and the main owner on a sample of the reference.

        No fixed cosine would do: in some embeddings, images that only share a subject are at 0.99.
        """
        probes = reference.sample(PROBES)
        distances = 1 - np.maximum(reference.search(probes, 1)[1], -1)
        owners, counts = np.unique(probes.owners, return_counts=True)
        return cls(
            duplicate=1 - float(np.clip(NEAR * np.quantile(distances, 0.75), 1e-4, 0.07)),
            main_owner=int(owners[counts.argmax()]) if counts.max() > MAIN_OWNERS_SHARE * len(probes) else -1,
        )

    def owners(self, images: Images) -> np.ndarray:
        """Returns each image's owner. An image of the main owner counts as having an owner of its own."""
        return np.where(images.owners == self.main_owner, images.keys, images.owners)

    def shared(self, queries: Images, near: Neighbourhood) -> np.ndarray:
        """Returns a (queries, k) mask of the neighbours that are in their query's own album."""
        same_owner = self.owners(near.images)[near.rows] == self.owners(queries)[:, None]
        return (near.cosines >= self.duplicate) | same_owner

    def firsts(self, owners: np.ndarray, cosines: np.ndarray) -> np.ndarray:
        """Returns, for each of n images, the place of the first one in its album.

        `owners` and the result are (..., n), and the `cosines` between the images are (..., n, n).
        """
        return ((cosines >= self.duplicate) | (owners[..., :, None] == owners[..., None, :])).argmax(axis=-1)


def tagged_alike(images: Images, near: Neighbourhood) -> np.ndarray:
    """Returns an (images, k) mask of the neighbours that have much the same long list of tags as their image.

    That betrays an album where no owner is known. None is marked where most of an image's neighbours would be, since
    the collection is then tagged by a scheme.
    """
    if np.diff(images.tags.indptr).max(initial=0) < ALBUM_TAGS:
        return np.zeros(near.rows.shape, bool)
    own = images.tags[np.repeat(np.arange(len(images)), near.rows.shape[1])]
    theirs = near.images.tags[near.rows.ravel()]
    shared, lengths = (own * theirs).sum(axis=1), np.diff(own.indptr) * np.diff(theirs.indptr)
    alike = ((shared >= ALBUM_TAGS) & (shared >= ALBUM_OVERLAP * np.sqrt(lengths))).reshape(near.rows.shape)
    return alike & (alike.mean(axis=1, keepdims=True) <= 0.5)


def scatter(keys: np.ndarray) -> np.ndarray:
    """Returns a number in [0, 1) for each key, spread evenly even if the keys are not."""
    return (keys.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(11)) / 2.0**53
