"""Kernel ridge regression of tags on vectors: over a query's neighbours, or over all of a small reference.

Unlike a vote, it discounts neighbours that resemble each other. Half of an image's noise is shared with its voice,
so no album or set of near-duplicates can average its way to certainty.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from ...store.images import Images
from ..method import Reference
from ..neighbours import neighbourhood
from ..ranking import from_columns
from ..voices import Voices

NEIGHBOURS = 40
GATHERED = 32_000_000  # values of the neighbours' vectors held at once
BLOCK = 64  # queries whose neighbours' vectors are copied side by side
CONSTANT = 0.05  # added to the kernel, to stand for each word's base rate


@dataclass(frozen=True)
class Surroundings:
    """The k neighbours of each of q queries, without their vectors."""

    keys: np.ndarray  # (q, k)
    cosines: np.ndarray  # (q, k) to the query; -inf for a neighbour that is missing or not to be heard
    between: np.ndarray  # (q, k, k) cosines
    firsts: np.ndarray  # (q, k) the first neighbour of each one's voice
    tags: sparse.csr_array  # (q * k, words)

    def vote(self, weights: np.ndarray) -> sparse.csr_array:
        """(q, words), from (q, k) weights."""
        return from_columns(weights, np.arange(weights.size), weights.size) @ self.tags


def surround(
    reference: Reference, queries: Images, voices: Voices, held_out: bool = False, k: int = NEIGHBOURS
) -> Surroundings:
    """A query that is `held_out` does not hear its own voice."""
    k, parts, tags = min(k, reference.size), [], []
    for block in queries.blocks(max(1, GATHERED // (k * queries.vectors.shape[1]))):
        near = neighbourhood(reference, block, k)
        between = np.empty((len(block), k, k), np.float32)
        for first in range(0, len(block), BLOCK):
            vectors = near.images.vectors[near.rows[first : first + BLOCK]]
            np.matmul(vectors, vectors.transpose(0, 2, 1), out=between[first : first + BLOCK])
        cosines = np.where(voices.echoes(block, near), -np.inf, near.cosines) if held_out else near.cosines
        firsts = voices.firsts(voices.of(near.images)[near.rows], between)
        parts.append((near.images.keys[near.rows], cosines.astype(np.float32), between, firsts))
        tags.append(near.images.tags[near.rows.ravel()])
    keys, cosines, between, firsts = map(np.concatenate, zip(*parts, strict=True))
    return Surroundings(keys, cosines, between, firsts, sparse.csr_array(sparse.vstack(tags)))


@dataclass(frozen=True)
class Kernel:
    sharpness: float = 2.0  # how fast a neighbour's weight falls with its distance
    smoothing: float = 0.3  # the ridge term: how noisy the tags are

    def __call__(self, cosines: np.ndarray) -> np.ndarray:
        values = cosines - 1
        values *= self.sharpness
        np.exp(values, out=values)
        values += CONSTANT
        return values

    def system(self, between: np.ndarray, firsts: np.ndarray) -> np.ndarray:
        """(..., n, n): the kernel plus the noise."""
        system, diagonal = self(between), np.arange(firsts.shape[-1])
        np.add(system, self.smoothing / 2, out=system, where=firsts[..., :, None] == firsts[..., None, :])
        system[..., diagonal, diagonal] = 1 + CONSTANT + self.smoothing
        return system

    def weights(self, near: Surroundings) -> np.ndarray:
        """(q, k): what each neighbour's tags count for. Some weights are negative."""
        heard, diagonal = np.isfinite(near.cosines), np.arange(near.cosines.shape[1])
        system = self.system(near.between, near.firsts)
        system *= heard[:, :, None] & heard[:, None, :]
        system[:, diagonal, diagonal] += ~heard
        return np.linalg.solve(system, (self(near.cosines) * heard)[..., None])[..., 0]


@dataclass(frozen=True)
class WholeRidge:
    """For n images and w words. Beside the ridge of the tags it gives the mean cosine to each word's images, which
    is coarser but suffers less from noisy tags, and the ridge of the images' matches to each word's text."""

    keys: np.ndarray  # (n,) ascending
    vectors: np.ndarray  # (n, dimensions)
    words: np.ndarray  # (w,)
    coefficients: np.ndarray  # (n, w), or with text (n, 2 w)
    centroids: np.ndarray  # (w, dimensions) of unit length
    held_out: np.ndarray  # (3, n, w): what `predict` would give for each image, had its voice been left out

    @classmethod
    def fit(
        cls, images: Images, words: np.ndarray, kernel: Kernel, voices: Voices, text: np.ndarray | None = None
    ) -> "WholeRidge":
        images = images.take(np.argsort(images.keys))
        tags, vectors = images.tags[:, words].toarray(), images.vectors
        goals = tags if text is None else np.hstack([tags, vectors @ text.T])
        between = vectors @ vectors.T
        firsts = voices.firsts(voices.of(images), between)
        system = kernel.system(between, firsts)
        del between
        # With the system as L L^T, its inverse is R^T R for R = L^-1. Only the blocks on that diagonal are needed.
        lower = linalg.cholesky(system.T, lower=True, overwrite_a=True, check_finite=False)
        coefficients = linalg.cho_solve((lower, True), goals, check_finite=False)
        root = linalg.lapack.strtri(lower, lower=1, overwrite_c=1)[0]  # pyright: ignore[reportAttributeAccessIssue]
        errors = coefficients / np.einsum("ij,ij->j", root, root)[:, None]
        sums, counts = tags.T @ vectors, tags.sum(axis=0)
        dots, others = vectors @ sums.T - tags, counts - tags
        for first in np.flatnonzero(np.bincount(firsts) > 1):
            voice = np.flatnonzero(firsts == first)
            errors[voice] = np.linalg.solve(root[:, voice].T @ root[:, voice], coefficients[voice])
            dots[voice] = vectors[voice] @ (sums - tags[voice].T @ vectors[voice]).T
            others[voice] = counts - tags[voice].sum(axis=0)
        lengths = np.maximum(np.linalg.norm(sums, axis=1), 1e-6)
        held_out = _layers(goals - errors, np.where(others > 0, dots / np.maximum(others, 1) * counts / lengths, 0))
        return cls(images.keys, vectors, words, coefficients, sums / lengths[:, None], held_out)

    def predict(self, queries: Images, kernel: Kernel) -> np.ndarray:
        """(3, queries, w): the tags' ridge, the centroid's cosine, the text's ridge.

        A reference image is never its own evidence.
        """
        rows = np.minimum(np.searchsorted(self.keys, queries.keys), len(self.keys) - 1)
        result, new = self.held_out[:, rows], self.keys[rows] != queries.keys
        vectors = queries.vectors[new]
        result[:, new] = _layers(kernel(vectors @ self.vectors.T) @ self.coefficients, vectors @ self.centroids.T)
        return result


def _layers(ridges: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    tags, text = np.split(ridges, [centroids.shape[1]], axis=1)
    return np.stack([tags, centroids, text if text.size else np.zeros_like(tags)])
