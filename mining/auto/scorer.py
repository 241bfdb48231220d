"""Weighs the head, the words' own text and the neighbours' votes into the log odds that a tagger would use a word."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ...store.images import Images
from ..albums import scatter
from ..head import Head
from ..held_out import HeldOut, word_blocks
from ..logistic import fit_logistic
from ..method import Words
from ..ranking import entries_in

# The prior weights, which a reference of a few images keeps. The first three are of scores in standard deviations.
USUAL = {"head": 0.4, "text": 0.4, "whitened text": 0.4, "vote": 4.0, "commonness": 0.9, "intercept": -2.0}
USUAL_RARE = {"vote": 6.0, "intercept": -4.5}
FIRMNESS = 20.0
LEAST_TAGS = 3  # with fewer, a held-out image leaves too little of its word to learn weights from
FITTED_PAIRS = 300_000  # about how many untagged pairs the weights are fitted on
_STORED = ("words", "corrected", "mean", "deviation", "text", "offsets", "weights", "rare")


@dataclass(frozen=True)
class Scorer:
    """Holds the fitted weights for the w keywords that the head knows, and those for the rarer keywords."""

    words: np.ndarray  # (w,) ascending
    is_corrected: np.ndarray  # () whether the head is corrected by its errors on the neighbours
    mean: np.ndarray  # (w,) of the head's answers
    deviation: np.ndarray  # (w,) of the head's answers
    text: np.ndarray  # (dimensions, w), or (0, w) with no text tower
    offsets: np.ndarray  # (w,)
    weights: np.ndarray  # (2,) of the head's answer, and of the root of a word's share of the vote
    rare: np.ndarray  # (2,) the vote's weight for the other keywords, and their intercept

    def arrays(self) -> dict[str, np.ndarray]:
        """Returns the fields under the names that they are stored by."""
        return dict(zip(_STORED, vars(self).values(), strict=True))

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray]) -> Scorer:
        return cls(*(arrays[name] for name in _STORED))

    def odds(self, answers: np.ndarray, vectors: np.ndarray, votes: sparse.csr_array, own: slice) -> np.ndarray:
        """Returns the (images, words) log odds that a tagger would use each word, given the head's `answers`.

        The words are the slice `own` of the w.
        """
        odds = _standardised(answers, self.mean[own], self.deviation[own])
        odds *= self.weights[0]
        odds += self.offsets[own]
        if len(self.text):
            odds += vectors @ self.text[:, own]
        rows, columns, shares = entries_in(votes, self.words[own])
        odds[rows, columns] += self.weights[1] * np.sqrt(shares)
        return odds

    def rare_odds(self, shares: np.ndarray) -> np.ndarray:
        """Returns the log odds of words that the head does not know, from their shares of the vote."""
        return self.rare[0] * np.sqrt(shares) + self.rare[1]


def fit_scorer(held: HeldOut, words: Words, head: Head) -> tuple[Scorer, dict[str, float]]:
    """Fits one set of weights for all words, and returns the scorer and the weights by name.

    The words can share weights because their scores are in standard deviations. The head's correction helps with clean
    tags and harms with noisy ones, so the held-out images decide on it.
    """
    images, known = held.images, head.only(head.words[words.indexed[head.words]])
    common, rates, text = known.words, known.rates, _text_directions(words, head, images, known.words)
    examples, (means, deviations) = [], np.zeros((2, 2, len(common)), np.float32)
    for own in word_blocks(len(common)):
        answers = np.array([known.only(common[own]).evaluate(estimate) for estimate in held.estimates])
        means[:, own], deviations[:, own] = answers.mean(axis=1), _deviation(answers, rates[own], len(images))
        heads = _standardised(answers, means[:, None, own], deviations[:, None, own])
        read = [(images.vectors - head.centre) @ part[:, own] for part in text] or [0 * heads[0]] * 2
        votes, commonness = np.sqrt(held.votes[:, common[own]].toarray()), np.log(rates[own])
        features = [*heads, *read, votes, np.broadcast_to(commonness, votes.shape)]
        tagged, is_known = images.tags[:, common[own]].toarray() > 0, words.counts[common[own]] >= LEAST_TAGS
        examples.append(_thinned(features, heads[0] + read[0] > 3, tagged, is_known, images.keys, len(common)))
    weights = USUAL if text else USUAL | {"head": USUAL["head"] + USUAL["text"], "text": 0, "whitened text": 0}
    chosen = 0
    if examples:
        found, tagged, counts = map(np.hstack, zip(*examples, strict=True))
        usual = np.array(list(weights.values()))
        chosen = int(np.argmax(fit_logistic(found, tagged, counts, np.append(usual[0], usual), FIRMNESS)[:2]))
        fitted = fit_logistic(np.delete(found, 1 - chosen, axis=0), tagged, counts, usual, FIRMNESS)
        weights = dict(zip(USUAL, fitted.tolist(), strict=True))

    joined = weights["text"] * text[0] + weights["whitened text"] * text[1] if text else np.zeros((0, len(common)))
    offsets = weights["commonness"] * np.log(rates) + weights["intercept"] - head.centre[: len(joined)] @ joined
    parts = means[chosen], deviations[chosen], joined, offsets, [weights["head"], weights["vote"]]
    arrays = (np.ascontiguousarray(part, np.float32) for part in (*parts, _fit_rare(held, words, head)))
    named = {name: round(weight, 3) for name, weight in weights.items() if text or "text" not in name}
    return Scorer(common, np.array(chosen == 1), *arrays), named


def _standardised(answers: np.ndarray, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """Returns the head's answers in standard deviations.

    The head estimates a chance, not log odds, so beyond two deviations the results grow only as a logarithm.
    """
    scaled = answers - mean
    scaled /= 2 * deviation
    return np.multiply(np.arcsinh(scaled, out=scaled), 2, out=scaled)


def _deviation(answers: np.ndarray, rates: np.ndarray, images: int) -> np.ndarray:
    """Returns each word's standard deviation, with a floor that keeps an unpredictable word's noise small."""
    return np.sqrt(answers.var(axis=-2) + 0.01 * rates * (1 - rates) / images + 1e-4 / images**2 + 1e-10)


def _text_directions(words: Words, head: Head, images: Images, common: np.ndarray) -> list[np.ndarray]:
    """Returns the words' plain and whitened text vectors, or an empty list without a text tower.

    Each is (dimensions, w), and scaled to give scores with a standard deviation of 1. The whitened one plays down
    whatever sets many of these images apart, and so finds small things better.
    """
    if words.text is None:
        return []
    plain, centred = words.text.directions(common), images.vectors - head.centre
    # As if a few more images had been seen, which vary equally in every direction.
    covariance = (centred.T @ centred + 5 * np.eye(len(plain), dtype=np.float32) / len(plain)) / (len(images) + 5)
    parts = plain, head.whitening @ plain
    return [part / np.sqrt(np.einsum("dw,dw->w", covariance @ part, part) + 1e-12) for part in parts]


def _thinned(
    features: list[np.ndarray],
    is_likely: np.ndarray,
    tagged: np.ndarray,
    is_known: np.ndarray,
    keys: np.ndarray,
    words: int,
) -> tuple[np.ndarray, ...]:
    """Returns examples for `fit_logistic`: every tag, and a sample of the other pairs that favours the likely ones."""
    share = min(1.0, FITTED_PAIRS / (len(keys) * words) / 2)
    chance = np.where(tagged, 1, np.where(is_likely, min(1, 10 * share), share)).astype(np.float32)
    draws = (scatter(keys)[:, None] + np.arange(tagged.shape[1]) * 0.618034).astype(np.float32) % 1
    kept = (draws < chance) & is_known
    return np.array([feature[kept] for feature in features]), tagged[kept], 1 / chance[kept]


def _fit_rare(held: HeldOut, words: Words, head: Head) -> np.ndarray:
    rare = np.setdiff1d(np.flatnonzero(words.indexed), head.words)
    voted = sparse.coo_array(held.votes[:, rare])
    usual = np.array(list(USUAL_RARE.values()))
    if not voted.nnz:
        return usual
    tagged = held.images.tags[voted.row, rare[voted.col]] > 0
    return fit_logistic(np.sqrt(voted.data)[None], tagged, np.ones(voted.nnz), usual, FIRMNESS / 10)
