"""Computes the image-to-image relation: each query's nearest tagged images, by cosine or the regions' L1 distance."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from ...store.images import Images
from ..method import Reference
from ..neighbours import Neighbourhood, neighbourhood

BLOCK = 512  # queries whose neighbours are held at once
SHORTLIST = 3  # images that the regions compare, for each one kept
REVERSE_WEIGHT = 0.3  # without some of the reverse match, a cluttered image is near to everything
LINKS = 30  # the neighbours of each image in the reference's own graph


def is_segmented(images: Images) -> bool:
    """Tells whether the images' regions are segments of a photo.

    Regions with boxes are the words of a page: hundreds of them, which say nothing of the picture.
    """
    return images.regions is not None and images.regions.boxes is None


def distances(these: Images, rows: np.ndarray, those: Images, columns: np.ndarray) -> np.ndarray:
    """Returns the (rows, columns) distances between two sets of images.

    That is 1 - cosine or, for segmented images, D of Eq. 10, which matches each region with the other's nearest.
    """
    if these.regions is None or those.regions is None or not is_segmented(these):
        return 1 - these.vectors[rows] @ those.vectors[columns].T
    own, other = these.regions.take(rows), those.regions.take(columns)
    apart = cdist(own.vectors, other.vectors, "cityblock")
    return (
        _matched(apart, own.offsets, other.offsets) + REVERSE_WEIGHT * _matched(apart.T, other.offsets, own.offsets).T
    )


def _matched(apart: np.ndarray, own: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.add.reduceat(np.minimum.reduceat(apart, other[:-1], axis=1), own[:-1]) / np.diff(own)[:, None]


def kernel(distances: np.ndarray, width: float) -> np.ndarray:
    """Turns distances into weights by Eq. 10, with sigma = 1 / width.

    They sum to 1 along the last axis, and an infinite distance has no weight.
    """
    nearest = np.nan_to_num(distances.min(axis=-1, keepdims=True), posinf=0)
    return shares(np.exp(-np.minimum((distances - nearest) / width, 50)) * np.isfinite(distances))


def shares(values: np.ndarray) -> np.ndarray:
    return values / np.maximum(values.sum(axis=-1, keepdims=True), 1e-30)


@dataclass(frozen=True)
class Local:
    """Holds one query's neighbours, nearest first, as small dense arrays."""

    query: int
    rows: np.ndarray  # (neighbours,) into `Related.images`
    distances: np.ndarray  # (neighbours,)
    words: np.ndarray  # those that any neighbour carries
    tags: np.ndarray  # (neighbours, words)


@dataclass(frozen=True)
class Related(Neighbourhood):
    """Holds the neighbours of some queries, with their distances under the image relation."""

    distances: np.ndarray  # (queries, k) ascending; inf where there is no neighbour
    queries: Images
    reference: Reference

    def nearest(self, k: int, hidden: np.ndarray | bool = False) -> Related:
        """Keeps each query's k nearest neighbours that are not hidden, and drops the images that no query needs."""
        distances = np.where(hidden, np.inf, self.distances)
        order = np.argsort(distances, axis=1, kind="stable")[:, :k]
        rows, cosines, distances = (np.take_along_axis(v, order, axis=1) for v in (self.rows, self.cosines, distances))
        found = np.isfinite(distances)
        used = np.unique(rows[found]) if found.any() else np.zeros(1, np.int64)
        rows, cosines = np.searchsorted(used, rows) * found, np.where(found, cosines, -np.inf)
        return replace(self, images=self.images.take(used), rows=rows, cosines=cosines, distances=distances)

    def weights(self, width: float) -> sparse.csr_array:
        """Returns the (queries, images) matrix of P(image | query)."""
        return self.matrix(kernel(self.distances, width))

    def products(self, of_queries: sparse.csr_array, of_images: sparse.csr_array) -> np.ndarray:
        """Returns the (queries, k) dot products of each query's row with each of its neighbours' rows."""
        queries = np.repeat(np.arange(len(self.rows)), self.rows.shape[1])
        return of_queries[queries].multiply(of_images[self.rows.ravel()]).sum(axis=1).reshape(self.rows.shape)

    def each(self, rule: Callable[[Local], np.ndarray]) -> sparse.csr_array:
        """Returns (queries, words) scores, by applying to each query a rule that scores its neighbours' words."""
        rows, words, scores = [np.empty(0, np.int64)], [np.empty(0, np.int64)], [np.empty(0)]
        for local in self.locals():
            kept = np.flatnonzero((values := rule(local)) > 0)
            rows.append(np.full(len(kept), local.query))
            words.append(local.words[kept])
            scores.append(values[kept])
        entries = (np.concatenate(scores), (np.concatenate(rows), np.concatenate(words)))
        return sparse.csr_array(entries, shape=(len(self.rows), self.images.tags.shape[1]))  # pyright: ignore

    def locals(self) -> Iterator[Local]:
        for query, count in enumerate(self.found.sum(axis=1)):
            if count:
                rows = self.rows[query, :count]
                tags = self.images.tags[rows]
                words, columns = np.unique(tags.indices, return_inverse=True)
                dense = np.zeros((count, len(words)))
                dense[np.repeat(np.arange(count), np.diff(tags.indptr)), columns] = 1
                yield Local(query, rows, self.distances[query, :count], words, dense)

    # These are cached because fitting mines one neighbourhood under several choices.

    @cached_property
    def between(self) -> list[np.ndarray]:
        """Returns, for each query, the distances between its neighbours."""
        kept = [rows[found] for rows, found in zip(self.rows, self.found, strict=True)]
        return [distances(self.images, rows, self.images, rows) if len(rows) else np.empty((0, 0)) for rows in kept]

    @cached_property
    def neighbour_links(self) -> tuple[np.ndarray, np.ndarray]:
        return links(self.reference, self.images)


def relate(reference: Reference, queries: Images, k: int) -> Related:
    """Finds up to k nearest reference images for each query. One without tags cannot vote, so it is passed over."""
    near = _measured(reference, queries, k * SHORTLIST if is_segmented(queries) else k)
    return near.nearest(k, np.diff(near.images.tags.indptr)[near.rows] == 0)


def links(reference: Reference, images: Images) -> tuple[np.ndarray, np.ndarray]:
    """Returns the keys of the images' nearest reference images, and their distances.

    Each is (images, LINKS), nearest first, with -1 and inf where the search ran short.
    """
    if not is_segmented(images):
        keys, cosines = reference.search(images, LINKS)
        return keys, 1 - cosines
    parts = (_measured(reference, block, LINKS).nearest(LINKS) for block in images.blocks(BLOCK))
    keys, distances = zip(*((np.where(n.found, n.images.keys[n.rows], -1), n.distances) for n in parts), strict=True)
    return np.vstack(keys), np.vstack(distances)


def _measured(reference: Reference, queries: Images, k: int) -> Related:
    near = neighbourhood(reference, queries, k)
    apart = 1 - near.cosines
    if is_segmented(queries):
        by_regions = [distances(queries, np.array([query]), near.images, rows) for query, rows in enumerate(near.rows)]
        apart = np.where(near.found, np.vstack(by_regions), np.inf)
    return Related(near.images, near.rows, near.cosines, apart, queries, reference)
