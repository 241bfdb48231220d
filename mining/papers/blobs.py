"""Clusters regions into blobs, a visual vocabulary, and computes the image relation of CMRM and CLM from them."""

import faiss
import numpy as np
from scipy import sparse

from ...store.images import Images
from ..ranking import from_columns, top_columns, unit_sums
from .relations import Related, is_segmented, kernel

BLOBS = 500
SAMPLE = 5000  # images that the blobs are learnt from
WHOLE = 8  # an image that has no regions takes this many of its nearest blobs
BETA = 0.9  # the share of P(blob | image) that comes from the collection (Jeon et al. 2003)


def train_blobs(sample: Images) -> np.ndarray:
    points = _points(sample)
    count = min(BLOBS, max(1, len(points) // 4))
    kmeans = faiss.Kmeans(points.shape[1], count, niter=10, seed=0, min_points_per_centroid=1)
    kmeans.train(points)
    return np.asarray(kmeans.centroids)


def count_blobs(images: Images, centres: np.ndarray) -> sparse.csr_array:
    """Returns (images, blobs) counts of the blobs nearest to each image's regions, or else to its whole vector."""
    points = _points(images)
    each = 1 if is_segmented(images) else min(WHOLE, max(1, len(centres) // 4))
    parts = np.split(points, range(4096, len(points), 4096))
    nearest = np.vstack([top_columns(part @ centres.T - (centres**2).sum(axis=1) / 2, each) for part in parts])
    counts = from_columns(np.ones(nearest.shape), nearest, len(centres))
    if images.regions is None or not is_segmented(images):
        return counts
    return sparse.csr_array((counts.data, (images.regions.items, counts.indices)), shape=(len(images), len(centres)))


def blob_prior(counts: sparse.csr_array) -> np.ndarray:
    totals = counts.sum(axis=0) + 1
    return totals / totals.sum()


def blob_gains(counts: sparse.csr_array, prior: np.ndarray) -> sparse.csr_array:
    """Returns (images, blobs) log P(blob | image), less its value for an image that lacks the blob."""
    gains = unit_sums(counts)
    gains.data = np.log1p((1 - BETA) * gains.data / (BETA * prior[gains.indices]))
    return gains


def blob_weights(near: Related, own: sparse.csr_array, others: sparse.csr_array, prior: np.ndarray) -> sparse.csr_array:
    """Returns (queries, images) P(image | query), from the likelihood of the query's blobs under each neighbour's."""
    likelihood = near.products(own, blob_gains(others, prior))
    return near.matrix(kernel(np.where(near.found, -likelihood, np.inf), 1))


def _points(images: Images) -> np.ndarray:
    points = images.regions.vectors if images.regions is not None and is_segmented(images) else images.vectors
    return np.ascontiguousarray(points, np.float32)
