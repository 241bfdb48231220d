"""The head: a ridge regression of tags on vectors, over the whole reference.

All that it needs of the reference is sums, so shards can be added up in any order. What it would have said of an image
had that not been in the reference has a closed form, which gives honest scores to judge and calibrate it on.
"""

import functools
import operator
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..store.images import Images

HEAD_WORDS = 3000  # the commonest. Rarer words are mined from neighbours alone
RIDGE = 3.0  # for vectors of unit length
LARGEST_GROUP = 256


@dataclass(frozen=True)
class Sums:
    """Over n images with vectors X and tags Y, both with a row for each image."""

    images: int
    vectors: np.ndarray  # (d,) of X's rows
    tags: np.ndarray  # (w,) of Y's rows
    squares: np.ndarray  # (d, d) X'X
    products: np.ndarray  # (d, w) X'Y

    @classmethod
    def of(cls, images: Images, words: np.ndarray) -> "Sums":
        x, y = images.vectors, images.tags[:, words]
        parts = x.sum(axis=0, dtype=np.float64), y.sum(axis=0), x.T @ x, (y.T @ x).T
        return cls(len(images), *(np.asarray(part, np.float64) for part in parts))

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(*map(operator.add, vars(self).values(), vars(other).values()))

    @staticmethod
    def total(parts: Iterable["Sums"]) -> "Sums":
        return functools.reduce(operator.add, parts)


@dataclass(frozen=True)
class Head:
    words: np.ndarray  # (w,) ascending
    centre: np.ndarray  # (d,) the mean vector
    rates: np.ndarray  # (w,) the share of images that carry each word
    weights: np.ndarray  # (d, w) B = (X'X + ridge I)^-1 X'Y, for centred X and Y
    root: np.ndarray  # (d, d) R, where R R' is that inverse
    whitening: np.ndarray  # (d, d) damps the directions in which the reference varies most

    @classmethod
    def fit(cls, sums: Sums, words: np.ndarray) -> "Head":
        centre, rates = sums.vectors / sums.images, sums.tags / sums.images
        variances, axes = np.linalg.eigh(sums.squares - np.outer(sums.vectors, centre))
        variances = np.maximum(variances, 0)
        root = axes / np.sqrt(variances + RIDGE)
        weights = root @ (root.T @ (sums.products - np.outer(sums.vectors, rates)))
        whitening = (axes / np.sqrt(variances / (2 * variances.mean() + 1e-12) + 1)) @ axes.T
        return cls(words, *(part.astype(np.float32) for part in (centre, rates, weights, root, whitening)))

    def predict(self, vectors: np.ndarray, columns: np.ndarray | slice = slice(None)) -> np.ndarray:
        """(images, columns): by how much more than usual each image is expected to carry each word."""
        return (vectors - self.centre) @ self.weights[:, columns]

    def leave_out(self, vectors: np.ndarray, groups: np.ndarray) -> sparse.csr_array:
        """(images, images) for reference images: turns their residuals into those of a head fitted without their group.

        That is (I - H)^-1 for each group's block of the hat matrix H. A very large group is left out in parts.
        """
        scaled = (vectors - self.centre) @ self.root
        order = np.argsort(groups, kind="stable")
        sizes = np.unique(groups, return_counts=True)[1]
        alone = order[np.repeat(sizes == 1, sizes)]
        rows, columns, values = [alone], [alone], [1 / (1 - np.square(scaled[alone]).sum(axis=1))]
        for members in (own for own in np.split(order, np.cumsum(sizes)[:-1]) if len(own) > 1):
            for part in np.array_split(members, -(-len(members) // LARGEST_GROUP)):
                rows.append(np.repeat(part, len(part)))
                columns.append(np.tile(part, len(part)))
                values.append(
                    np.linalg.inv(np.eye(len(part), dtype=np.float32) - scaled[part] @ scaled[part].T).ravel()
                )
        entries = np.concatenate(values), (np.concatenate(rows), np.concatenate(columns))
        return sparse.csr_array(entries, shape=(len(vectors), len(vectors)))

    def predict_held_out(self, images: Images, leave_out: sparse.csr_array, columns: np.ndarray) -> np.ndarray:
        """As `predict`, for reference images."""
        excess = images.tags[:, self.words[columns]].toarray() - self.rates[columns]
        return excess - leave_out @ (excess - self.predict(images.vectors, columns))


def head_words(counts: np.ndarray, allowed: int) -> np.ndarray:
    """The commonest of the first `allowed` words that any image carries."""
    commonest = np.argsort(-counts[:allowed], kind="stable")[:HEAD_WORDS]
    return np.sort(commonest[counts[commonest] > 0])
