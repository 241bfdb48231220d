"""Propagates labels and finds outliers, on the compact graph of some targets and their neighbours (section 5.1)."""

from typing import ClassVar

import numpy as np
from scipy import sparse
from scipy.optimize import nnls

from ..method import Context, Fitted, Scores
from ..ranking import from_columns, top_columns
from .composed import TOGETHER, Composed, Grid
from .relations import Related

K = 10  # the neighbours that reconstruct each point
RIDGE = 0.03  # as a share of the mean squared distance in a neighbourhood
A = 0.99  # the most of a target's score that comes from the graph; the rest is its chance of being an outlier
OUTLIER_SHARE = 0.05  # `a` falls for a target further from the reference than all but this share of its images
KEPT = 100  # labelled images that a target's scores come from


class CompactGraph(Composed):
    neighbours = 20
    grid: ClassVar[Grid] = {"loop": (0.5, 0)}
    together = TOGETHER

    def learn(self, near: Related, truth: sparse.csr_array, context: Context, fitted: Fitted) -> dict[str, np.ndarray]:
        return {"nearest": np.sort(near.distances[near.found[:, 0], 0])}

    def mine(self, near: Related, context: Context, fitted: Fitted) -> Scores:
        targets, usual = near.queries, fitted.arrays["nearest"]
        others = near.images.take(np.flatnonzero(~np.isin(near.images.keys, targets.keys)))
        tags = sparse.csr_array(sparse.vstack([targets.tags, others.tags]))
        # Weights that sum to 1 tie even the strangest image to others, so the graph alone finds no lone outlier.
        as_far = (len(usual) - np.searchsorted(usual, near.distances[:, 0]) + 1) / (len(usual) + 1)
        a = A * np.minimum(as_far / OUTLIER_SHARE, 1)
        z = compact_weights(np.vstack([targets.vectors, others.vectors]))
        # Without a loop, A joins only points that share a neighbour, and not a point to its neighbours themselves.
        loop = fitted.choices["loop"]
        return propagate((1 - loop) * z + loop * sparse.eye_array(len(targets) + len(others)), tags, a)


def compact_weights(vectors: np.ndarray) -> sparse.csr_array:
    """Returns Z: each point's lowest-error reconstruction from the other members of a neighbourhood that holds it."""
    count, k = len(vectors), min(K, len(vectors) - 1)
    if not k:
        return sparse.csr_array(np.ones((1, 1)))
    errors, columns, weights = np.full(count, np.inf), np.zeros((count, k), np.int64), np.zeros((count, k))
    rest = np.array([np.delete(np.arange(k + 1), member) for member in range(k + 1)])
    goal = np.append(np.zeros(k), 1)
    for start in range(0, count, 256):
        cosines = vectors[start : start + 256] @ vectors.T
        np.fill_diagonal(cosines[:, start:], np.inf)
        for members in top_columns(cosines, k + 1):
            points = vectors[members].astype(np.float64)
            gram = points @ points.T
            cross = np.take_along_axis(gram, rest, axis=1)
            offsets = gram[rest[:, :, None], rest[:, None]] - cross[:, None] - cross[:, :, None]
            offsets += gram.diagonal()[:, None, None]
            offsets += (RIDGE * np.einsum("mii->m", offsets) / k + 1e-9)[:, None, None] * np.eye(k)
            # Scaled to sum to 1, the u >= 0 that minimises u'Gu + (sum(u) - 1)^2 minimises w'Gw on the simplex.
            systems = np.concatenate([np.linalg.cholesky(offsets, upper=True), np.ones((k + 1, 1, k))], axis=1)
            found = np.array([nnls(system, goal)[0] for system in systems])
            found /= found.sum(axis=1, keepdims=True)
            error = np.einsum("mi,mij,mj->m", found, offsets, found)
            better = error < errors[members]
            rows = members[better]
            errors[rows], columns[rows], weights[rows] = error[better], members[rest[better]], found[better]
    return from_columns(weights, columns, count)


def propagate(z: sparse.csr_array, tags: sparse.csr_array, a: np.ndarray) -> Scores:
    """Solves F = F A I_a + Y (I - I_a), with A = Z D^-1 Z^T, and returns F at the first len(a) points: the targets.

    A point with tags has a = 0. A target that has some is read off by one more step, as if it had none.
    """
    count, labelled = len(a), np.diff(tags.indptr) > 0
    steps = sparse.diags_array(a) @ z[:count] @ sparse.diags_array(1 / np.maximum(z.sum(axis=0), 1e-30)) @ z.T
    free = ~labelled[:count]
    returns = np.linalg.inv(np.eye(count) - steps[:, :count].toarray() * free)
    reach = (returns @ steps) * labelled
    columns = top_columns(reach, KEPT)
    weights = from_columns(np.maximum(np.take_along_axis(reach, columns, axis=1), 0), columns, len(labelled))
    return Scores(weights @ tags, np.clip(1 - reach.sum(axis=1), 0, 1).astype(np.float32))
