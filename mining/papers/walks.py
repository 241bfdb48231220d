"""Runs the second paper's two walks on the small graph of a query's neighbours. Both are solved, not sampled."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from scipy import sparse

from ...store.errors import InputError
from ...store.images import Images
from ...store.text.spelling import normalise, word_finder
from ..method import Context, Fitted, Scores
from ..ranking import top_entries
from .composed import Composed, Grid, width
from .relations import LINKS, Local, Related, distances, kernel, shares
from .word_models import rarity

STEPS = 3


class RandomWalk(Composed):
    switches = ("word_relation", "exclusive")
    neighbours = 30

    def mine(self, near: Related, context: Context, fitted: Fitted) -> Scores:
        counts, size = context.words.counts, context.reference.size
        prior, idf = counts / size, rarity(counts, size)

        def rule(local: Local) -> np.ndarray:
            start = kernel(local.distances, width(fitted))
            others = near.between[local.query] + np.diag(np.full(len(start), np.inf))
            overlap = (local.tags * idf[local.words]) @ local.tags.T
            step = shares(kernel(others, width(fitted)) * start * overlap)
            return shares(visits(start, step)) @ local.tags - prior[local.words]

        return Scores(near.each(rule))

    def fit(self, context: Context) -> Fitted:
        _groups(context)
        return super().fit(context)

    def score(self, targets: Images, context: Context, fitted: Fitted) -> Scores:
        found = super().score(targets, context, fitted)
        scores, prior = found.scores, context.words.counts / context.reference.size
        for group in _groups(context):
            rivals = scores.multiply(group).tocsr()
            winners = top_entries(rivals, 1)
            # The bar is on p(word | target): less its prior, a word on half the images could never pass 0.5.
            winners.data *= winners.data + prior[winners.indices] > 0.5
            scores = scores - rivals + winners
        return replace(found, scores=sparse.csr_array(scores, dtype=np.float32))


def visits(start: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Returns the expected weight that walks leave on each image, if step k leaves p(walk) ** (1 / k)."""
    total = np.zeros(len(start))
    for k in range(1, STEPS + 1):
        total += start ** (1 + 1 / k) @ np.linalg.matrix_power(step ** (1 + 1 / k), k - 1)
    return total


def _groups(context: Context) -> list[np.ndarray]:
    """Returns a (words,) mask for each group of exclusive keywords."""
    names, groups = context.words.names, []
    if not context.settings.exclusive:
        return groups
    find = word_finder(names)
    for group in context.settings.exclusive:
        mask = np.zeros(len(names), bool)
        for name in filter(None, map(normalise, group.split(","))):
            if (word := find(name)) is None:
                raise InputError(f"--exclusive names {name!r}, which is not in the vocabulary")
            mask[word] = True
        if mask.sum() < 2:
            raise InputError(f"--exclusive needs two or more keywords with commas between, not {group!r}")
        groups.append(mask)
    return groups


class MutualKnn(Composed):
    neighbours = LINKS
    grid: ClassVar[Grid] = {**Composed.grid, "k": (30, 10, 20), "restart": (0.7, 0.4, 0.9)}

    def mine(self, near: Related, context: Context, fitted: Fitted) -> Scores:
        idf, k = rarity(context.words.counts, context.reference.size), fitted.choices["k"]
        radii = near.neighbour_links[1][:, k - 1] + 1e-5  # rounding must not put the k-th image outside

        def rule(local: Local) -> np.ndarray:
            radius = radii[local.rows]
            back = distances(near.images, local.rows, near.queries, np.array([local.query]))[:, 0]
            mutual = (back <= radius) & (np.arange(len(radius)) < k)
            mutual[0] = True  # or a query that no image counts among its nearest would get no word
            start = kernel(np.where(mutual, local.distances, np.inf), width(fitted))
            among = near.between[local.query] <= radius[:, None]
            linked = among & among.T & ~np.eye(len(radius), dtype=bool)
            by_image = kernel(np.where(linked, near.between[local.query], np.inf), width(fitted))
            edges = local.tags * idf[local.words]
            step = shares(by_image + shares(edges) @ shares(edges.T))
            restart = fitted.choices["restart"]
            return shares(np.linalg.solve(np.eye(len(start)) - (1 - restart) * step.T, start)) @ shares(edges)

        return Scores(near.each(rule))
