"""Fits and applies the head: a ridge regression of tags on vectors, over the whole reference.

The fit needs only sums over the reference, so shards can be added up in any order. The head's answer for an image that
is left out of the fit has a closed form, which gives honest scores to judge and calibrate it on.
"""

import functools
import operator
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ..store.images import Images
from .ranking import entries_in

HEAD_WORDS = 3000  # the head learns this many of the commonest words. Rarer words are mined from neighbours alone
RIDGE = 3.0  # for vectors of unit length
LARGEST_GROUP = 256


@dataclass(frozen=True)
class Sums:
    """Holds the sums that a head is fitted from, over images with (images, d) vectors X and (images, w) tags Y."""

    images: int
    vectors: np.ndarray  # (d,) the sum of X's rows
    tags: np.ndarray  # (w,) the sum of Y's rows
    squares: np.ndarray  # (d, d) X'X
    products: np.ndarray  # (d, w) X'Y

    @classmethod
    def of(cls, images: Images, words: np.ndarray) -> Sums:
        x, y = images.vectors, images.tags[:, words]
        parts = x.sum(axis=0, dtype=np.float64), y.sum(axis=0), x.T @ x, (y.T @ x).T
        return cls(len(images), *(np.asarray(part, np.float64) for part in parts))

    def __add__(self, other: Sums) -> Sums:
        return Sums(*map(operator.add, vars(self).values(), vars(other).values(), strict=True))

    @staticmethod
    def total(parts: Iterable[Sums]) -> Sums:
        return functools.reduce(operator.add, parts)


@dataclass(frozen=True)
class Estimate:
    """Holds an estimate of n images' tags, in the form that `Head.evaluate` turns into scores.

    It stands for the head's answer to `vectors`, plus a weighted sum of reference images' tags. Corrections are made in
    this form, so that the costly product with the head is taken once.
    """

    vectors: np.ndarray  # (n, d), centred as the head's are
    tags: sparse.csr_array  # (n, all words)
    mass: np.ndarray  # (n,) the sum of the weights in `tags`

    @classmethod
    def stacked(cls, blocks: Iterable[Estimate]) -> Estimate:
        vectors, tags, mass = zip(*(vars(block).values() for block in blocks), strict=True)
        return cls(np.vstack(vectors), sparse.csr_array(sparse.vstack(tags)), np.concatenate(mass))


@dataclass(frozen=True)
class Head:
    """Holds the fitted regression from vectors of d dimensions to w words."""

    words: np.ndarray  # (w,) ascending
    centre: np.ndarray  # (d,) the mean vector
    rates: np.ndarray  # (w,) the share of images that carry each word
    weights: np.ndarray  # (d, w) B = (X'X + ridge I)^-1 X'Y, for centred X and Y
    inverse: np.ndarray  # (d, d) (X'X + ridge I)^-1
    whitening: np.ndarray  # (d, d) damps the directions in which the reference varies most

    @classmethod
    def fit(cls, sums: Sums, words: np.ndarray) -> Head:
        centre, rates = sums.vectors / sums.images, sums.tags / sums.images
        variances, axes = np.linalg.eigh(sums.squares - np.outer(sums.vectors, centre))
        variances = np.maximum(variances, 0)
        inverse = (axes / (variances + RIDGE)) @ axes.T
        weights = inverse @ (sums.products - np.outer(sums.vectors, rates))
        whitening = (axes / np.sqrt(variances / (2 * variances.mean() + 1e-12) + 1)) @ axes.T
        return cls(words, *(part.astype(np.float32) for part in (centre, rates, weights, inverse, whitening)))

    def estimate(self, images: Images) -> Estimate:
        """Returns the head's uncorrected estimate, from the vectors alone."""
        nothing = sparse.csr_array(images.tags.shape, dtype=np.float32)
        return Estimate(images.vectors - self.centre, nothing, np.zeros(len(images), np.float32))

    def only(self, words: np.ndarray) -> Head:
        """Returns the head restricted to some of its words."""
        columns = np.searchsorted(self.words, words)
        return replace(self, words=words, rates=self.rates[columns], weights=self.weights.take(columns, axis=1))

    def evaluate(self, estimate: Estimate) -> np.ndarray:
        """Returns (images, w) scores: by how much more than usual each image is expected to carry each word."""
        excess = estimate.vectors @ self.weights
        excess -= estimate.mass[:, None] * self.rates
        rows, columns, values = entries_in(estimate.tags, self.words)
        excess[rows, columns] += values
        return excess

    def held_out(self, estimate: Estimate, images: Images, groups: np.ndarray) -> Estimate:
        """Returns the estimate for reference images, as a head fitted without each one's group would make it.

        With U the estimate's vectors, X the group's and A `inverse`, the answer falls by U A X' (I - X A X')^-1 times
        the group's residuals. A very large group is left out in parts.
        """
        own = images.vectors - self.centre
        solved = own @ self.inverse
        order = np.argsort(groups, kind="stable")
        sizes = np.unique(groups, return_counts=True)[1]
        alone = order[np.repeat(sizes == 1, sizes)]
        single = np.vecdot(estimate.vectors, solved) / (1 - np.vecdot(own, solved))
        rows, columns, values = [alone], [alone], [single[alone]]
        for end, size in zip(np.cumsum(sizes)[sizes > 1], sizes[sizes > 1], strict=True):
            for part in np.array_split(order[end - size : end], -(-size // LARGEST_GROUP)):
                rows.append(np.repeat(part, len(part)))
                columns.append(np.tile(part, len(part)))
                rest = np.eye(len(part), dtype=np.float32) - solved[part] @ own[part].T
                values.append(np.linalg.solve(rest, solved[part] @ estimate.vectors[part].T).T.ravel())
        entries = np.concatenate(values), (np.concatenate(rows), np.concatenate(columns))
        pull = sparse.csr_array(entries, shape=(len(own), len(own)))
        return Estimate(
            estimate.vectors + pull @ own, estimate.tags - pull @ images.tags, estimate.mass - pull.sum(axis=1)
        )


def head_words(counts: np.ndarray, allowed: int) -> np.ndarray:
    """Returns the words that get a head, ascending: the commonest of the first `allowed` that any image carries."""
    commonest = np.argsort(-counts[:allowed], kind="stable")[:HEAD_WORDS]
    return np.sort(commonest[counts[commonest] > 0])
