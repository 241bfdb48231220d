"""Probabilistic reverse annotation: keywords are compared with clusters of regions, not with every image."""

import faiss
import numpy as np
from scipy import sparse

from ..store.images import Images, Regions, unit
from .method import Clusters, Words

SAMPLE_REGIONS = 30_000  # k-means sees no more than these
MOST_CLUSTERS = 1024
LINKS_PER_WORD = 24
LINKS_PER_CLUSTER = 256
TEMPERATURE = 0.1


def similarity(cosines: np.ndarray) -> np.ndarray:
    """The paper's d, in 0..1."""
    return np.exp((np.minimum(cosines, 1) - 1) / TEMPERATURE)


def regions_of(images: Images) -> Regions:
    """An image's boxed parts where those are encoded as whole images are; else the image is its one region."""
    regions = images.regions
    if regions is not None and regions.boxes is not None and regions.vectors.shape[1] == images.vectors.shape[1]:
        return Regions(regions.offsets, unit(regions.vectors.astype(np.float32)), regions.boxes)
    return Regions(np.arange(len(images) + 1), images.vectors)


def train_centres(sample: Images, total: int) -> np.ndarray:
    """(clusters, dimensions) of unit length, from a fair sample of the `total` targets."""
    vectors = regions_of(sample).vectors
    expected = len(vectors) * total / max(len(sample), 1)
    vectors = np.ascontiguousarray(vectors[:SAMPLE_REGIONS], np.float32)
    count = min(int(4 * np.sqrt(expected)), MOST_CLUSTERS)
    if len(vectors) <= count:
        return vectors if len(vectors) else np.zeros((1, vectors.shape[1]), np.float32)
    kmeans = faiss.Kmeans(vectors.shape[1], count, niter=6, spherical=True, seed=0, min_points_per_centroid=1)
    kmeans.train(vectors)
    return np.asarray(kmeans.centroids)


def assign(vectors: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each region's cluster, and p2's numerator."""
    cosines, nearest = faiss.knn(vectors, centres, 1, faiss.METRIC_INNER_PRODUCT)
    return nearest[:, 0], (1 + cosines[:, 0].clip(-0.999, 1)) / 2


def cluster_mass(targets: Images, centres: np.ndarray) -> np.ndarray:
    """These targets' part of p2's denominator."""
    cluster, closeness = assign(regions_of(targets).vectors, centres)
    return np.bincount(cluster, closeness, len(centres))


def link_keywords(words: Words, centres: np.ndarray, mass: np.ndarray) -> Clusters:
    """Work out p1 once for the whole job, keeping each keyword's best clusters."""
    known = np.flatnonzero((np.diff(words.exemplars.offsets) > 0) & words.indexed)
    most = min(LINKS_PER_WORD, len(centres))
    best, p1 = np.zeros((len(known), most), np.int64), np.zeros((len(known), most), np.float32)
    for start in range(0, len(known), 256):
        block = slice(start, start + 256)
        exemplars = words.exemplars.take(known[block])
        d = np.add.reduceat(similarity(exemplars.vectors @ centres.T), exemplars.offsets[:-1]) * (mass > 0)
        best[block] = np.argpartition(-d, most - 1)[:, :most]
        p1[block] = np.take_along_axis(d / np.maximum(d.sum(1, keepdims=True), 1e-30), best[block], 1)
    links = sparse.csr_array((p1.ravel(), (best.ravel(), known.repeat(most))), (len(centres), len(words.names)))
    return Clusters(centres, mass, _top_of_rows(links, LINKS_PER_CLUSTER))


def reverse_scores(targets: Images, words: Words, clusters: Clusters) -> sparse.csr_array:
    """(targets, words): the sum of p1 * p2 over each target's regions."""
    regions = regions_of(targets)
    cluster, closeness = assign(regions.vectors, clusters.centres)
    p2 = np.minimum(closeness / np.maximum(clusters.mass[cluster], 1e-30), 1).astype(np.float32)
    shares = sparse.csr_array((p2, (regions.items, cluster)), (len(targets), len(clusters.centres)))
    return shares @ clusters.links


def _top_of_rows(matrix: sparse.csr_array, most: int) -> sparse.csr_array:
    rows = np.repeat(np.arange(len(matrix.indptr) - 1), np.diff(matrix.indptr))
    order = np.lexsort((-matrix.data, rows))
    matrix.data[order[np.arange(len(rows)) - matrix.indptr[rows] >= most]] = 0
    matrix.eliminate_zeros()
    return matrix
