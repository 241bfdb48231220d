"""Chooses each word's cut, and converts its chance of being tagged to its chance of being true.

Tags are positive-only labels: a word that is missing may still be true. So everything here rests on the tags that
were given, and on how many images a cut lets through.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

EDGES = np.linspace(-16, 12, 141)  # of the bins of log odds; the outer bins are open
CENTRES = (EDGES[:-1] + EDGES[1:]) / 2
PRIOR_TAGS = 5  # what the pooled weights expect of a word counts for this many of its own tags
SMOOTHING = 10  # cuts are averaged by this power of their utility, since the best one jumps when a few rows are added
LOWEST_CUT, USUAL_CUT = 0.15, 1 / 3
# Limits on a word's `taggers`, as powers of the collection's. The obvious, such as "people", goes unsaid most often.
MOST_UNSAID, MOST_UNSAID_IF_OBVIOUS = 2, 5
# A tag is wrong if it is this many times less likely on its picture than on an average one, and than on its usual ones.
BELOW_ANY, BELOW_USUAL = 1.5, 9.0


@dataclass(frozen=True)
class Cuts:
    """Holds each word's thresholds, and how readily it is tagged. The arrays are (words,)."""

    noted: float  # how often this collection's taggers note a word where it is plain to see
    taggers: np.ndarray  # how many taggers it takes for one of them to note the word where it is true
    cuts: np.ndarray  # the least chance that is published
    wrong: np.ndarray  # a given tag is wrong if its log odds are below this


def chance_true(odds: np.ndarray, taggers: np.ndarray) -> np.ndarray:
    """Returns the chance that any of so many `taggers` would use a word, given the log odds that one would."""
    return -np.expm1(-taggers * np.logaddexp(0, odds))


def histograms(odds: np.ndarray, tagged: np.ndarray) -> np.ndarray:
    """Counts all images and the tagged ones in each bin of log odds, as (2, words, bins) from (images, words)."""
    bins = np.clip((odds - EDGES[0]) / (EDGES[1] - EDGES[0]), 0, len(CENTRES) - 1).astype(np.int32)
    bins += np.arange(odds.shape[1], dtype=np.int32) * len(CENTRES)
    counted = [np.bincount(own.ravel(), minlength=odds.shape[1] * len(CENTRES)) for own in (bins, bins[tagged])]
    return np.reshape(counted, (2, -1, len(CENTRES))).astype(np.float64)


def choose_cuts(images: np.ndarray, tagged: np.ndarray, is_obvious: np.ndarray) -> Cuts:
    """Chooses each word's cuts from the `histograms` of held-out images."""
    counts, expected = tagged.sum(axis=1), _shares(images * expit(CENTRES))
    recall = _from_above(_shares(tagged + PRIOR_TAGS * expected))
    passed, noted = _from_above(images), _noted(images, tagged)
    # If true words are noted at a steady rate, recall^2 / passed rises and falls with precision times recall (Lee and
    # Liu 2003). Taggers who note few words note the prominent ones, so their recall flatters, and counts for more.
    utility = recall ** np.interp(noted, [0.45, 0.65], [3, 2]) / np.maximum(passed, 1)
    weights = _shares(
        (utility / np.maximum(utility.max(axis=1, keepdims=True), 1e-30)) ** SMOOTHING * images / np.maximum(passed, 1)
    )
    cut = weights @ EDGES[:-1]
    # At the cut with the best F1, the chance of being true is half that F1 (Lipton et al. 2014). Tags cannot tell the
    # precision, so it is taken to equal the recall.
    chance = np.clip((weights * recall).sum(axis=1) / 2, LOWEST_CUT, 0.5)
    # A word that is hard to see looks just like one that is seldom noted, and would be given to half of all images.
    most = noted ** -np.where(is_obvious, MOST_UNSAID_IF_OBVIOUS, MOST_UNSAID)
    needed = np.clip(-np.log1p(-chance) / np.logaddexp(0, cut), 1, most)
    trust = counts / (counts + PRIOR_TAGS)
    taggers = needed**trust / noted ** (1 - trust)
    cuts = trust * np.clip(chance_true(cut, needed), chance, 0.5) + (1 - trust) * USUAL_CUT
    usual = np.array([np.interp(0.5, np.cumsum(own), EDGES[1:]) for own in expected])
    wrong = np.minimum(logit(counts / (images.sum(axis=1) + 1) / BELOW_ANY), usual - np.log(BELOW_USUAL))
    # Taggers who note most of what is there are careful ones, so it takes up to twice the evidence to call them wrong.
    wrong += np.log(np.clip(2 * (1 - noted), 0.5, 1))
    return Cuts(noted, taggers, cuts, wrong)


def _noted(images: np.ndarray, tagged: np.ndarray) -> float:
    """Returns the share of a word's best-ranked images that carry it, over all words (Elkan and Noto 2008)."""
    best = tagged.sum(axis=1, keepdims=True) / 4
    taken = np.clip(best - (_from_above(images) - images), 0, images)
    return float(((taken * tagged / np.maximum(images, 1)).sum() + PRIOR_TAGS) / (best.sum() + PRIOR_TAGS))


def _from_above(values: np.ndarray) -> np.ndarray:
    return np.cumsum(values[:, ::-1], axis=1)[:, ::-1]


def _shares(values: np.ndarray) -> np.ndarray:
    return values / np.maximum(values.sum(axis=1, keepdims=True), 1e-300)
