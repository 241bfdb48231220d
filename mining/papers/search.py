"""Holds the methods that search and then mine: the baseline, and the second paper's ways to weigh neighbours' tags."""

from typing import ClassVar

import numpy as np

from ..method import Context, Fitted, Scores
from .composed import Composed, Grid, width
from .relations import Local, Related, kernel, shares
from .word_models import rarity

GAMMA = 0.8  # a neighbour is kept if its similarity is at least this share of the best one's
DUPLICATE = 0.2  # a neighbour within this share of the last one's distance is a near-duplicate of the query
FEWEST = 5  # neighbours that survive any cut
LIFT = 2  # the least lift at which a pattern counts


class Vote(Composed):
    neighbours = 10
    grid: ClassVar[Grid] = {}

    def mine(self, near: Related, context: Context, fitted: Fitted) -> Scores:
        # Many words tie. The nearer neighbours decide, or else the commonest words would always win.
        return Scores(near.vote(shares(near.found * (1 - 1e-5 * np.arange(self.neighbours) ** 0.5))))


class SearchMine(Composed):
    grid: ClassVar[Grid] = {**Composed.grid, "reach": (4, 1, 2, 8)}

    def mine(self, near: Related, context: Context, fitted: Fitted) -> Scores:
        return Scores(near.vote(kept_weights(near.distances, fitted)))


class GraphPatterns(SearchMine):
    neighbours = 30

    def mine(self, near: Related, context: Context, fitted: Fitted) -> Scores:
        weights, prior = kept_weights(near.distances, fitted), context.words.counts / context.reference.size

        def rule(local: Local) -> np.ndarray:
            kept = np.flatnonzero(weights[local.query])
            return pattern_scores(weights[local.query, kept], local.tags[kept], prior[local.words])

        return Scores(near.each(rule))


class Seeded(Composed):
    """Implements AnnoSearch, in which a target's own tags are seeds that favour the neighbours that share them.

    The search is wide, so that a seed can reach an image that looks only somewhat alike.
    """

    neighbours = 100

    def mine(self, near: Related, context: Context, fitted: Fitted) -> Scores:
        seeds = near.queries.tags.multiply(rarity(context.words.counts, context.reference.size)).tocsr()
        shared = near.products(seeds, near.images.tags)
        return Scores(near.vote(shares(kernel(near.distances, width(fitted)) * (1 + shared) ** 2)))


def kept_weights(distances: np.ndarray, fitted: Fitted) -> np.ndarray:
    """Returns (queries, k) P(i | q) over the neighbours i that pass the cut sim(i) >= 0.8 sim(best).

    Here sim = exp(-distance / (reach * scale)).
    Near-duplicates neither set the cut nor outweigh the best of the others.
    """
    last = np.where(np.isfinite(distances), distances, 0).max(axis=1, keepdims=True)
    best = np.minimum(np.where(distances >= DUPLICATE * last, distances, np.inf).min(axis=1, keepdims=True), last)
    beyond = np.maximum(distances - best, 0)
    kept = np.exp(-beyond / (fitted.choices["reach"] * fitted.choices["scale"])) >= GAMMA
    kept[:, :FEWEST] = True
    return kernel(np.where(kept, beyond, np.inf), width(fitted))


def pattern_scores(weights: np.ndarray, tags: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Scores the words of one neighbourhood. A word keeps half its vote, and its patterns earn the rest.

    A pattern is the set of tags that two neighbours share. No set is commoner in the collection than its rarest word,
    which bounds the lift from below.
    """
    votes = weights @ tags
    recurring = np.flatnonzero(tags.sum(axis=0) > 1)
    held = tags[:, recurring] > 0
    first, second = np.triu_indices(len(tags), 1)
    distinct = {pattern.tobytes(): pattern for pattern in held[first] & held[second]}
    patterns = np.array(list(distinct.values()), float).reshape(len(distinct), len(recurring))
    patterns = patterns[patterns.any(axis=1)]
    support = (patterns @ held.T == patterns.sum(axis=1, keepdims=True)) @ weights
    lift = support / np.where(patterns, prior[recurring], 1).min(axis=1, initial=1)
    earned = np.zeros(len(votes))
    earned[recurring] = shares(np.where(lift >= LIFT, support * np.log(lift), 0)) @ patterns
    return votes * (1 + earned) / 2
