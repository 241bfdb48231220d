"""Weighs the head, the words' own text and the neighbours' votes into the log odds that a tagger would use a word."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ...store.images import Images
from ..albums import scatter
from ..head import Estimate, Head
from ..held_out import HeldOut, word_blocks
from ..logistic import fit_logistic
from ..method import Words
from ..ranking import entry_rows

# The weights that a reference of a few images keeps. The first four are of scores in standard deviations.
USUAL = {
    "head": 0.4,
    "correction": 0.2,
    "text": 0.4,
    "whitened text": 0.4,
    "vote": 4.0,
    "commonness": 0.9,
    "intercept": -2.0,
}
USUAL_RARE = {"vote": 6.0, "intercept": -4.5}
FIRMNESS = 20.0
LEAST_TAGS = 3  # with fewer, a held-out image leaves too little of its word to learn weights from
FITTED_PAIRS = 300_000  # untagged ones, about


@dataclass(frozen=True)
class Scorer:
    """The fitted weights, for the w keywords that the head knows."""

    words: np.ndarray  # (w,) ascending
    weights: np.ndarray  # (3,) of the head's estimate, of its correction, and of the root of a word's share of the vote
    scales: np.ndarray  # (w,) turn the head's answers into standard deviations
    table: np.ndarray  # (2 + d, w), or (2 + 2 d, w) with text: what `odds` multiplies its dense features by
    rare: np.ndarray  # (2,) the vote's weight for the other keywords, and their intercept

    def arrays(self) -> dict[str, np.ndarray]:
        """The weights under the names that they are stored by."""
        return {
            "words": self.words,
            "weights": self.weights,
            "scales": self.scales,
            "table": self.table,
            "rare": self.rare,
        }

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray]) -> "Scorer":
        return cls(arrays["words"], arrays["weights"], arrays["scales"], arrays["table"], arrays["rare"])

    def weighed(self, plain: Estimate, correction: Estimate) -> Estimate:
        return plain.mixed(self.weights[0], correction, self.weights[1])

    def odds(self, weighed: Estimate, vectors: np.ndarray, votes: sparse.csr_array, own: slice) -> np.ndarray:
        """(images, the `own` of the w) log odds that a tagger would use the word."""
        dense = np.column_stack([np.ones_like(weighed.mass), weighed.mass, weighed.vectors, vectors])
        odds = dense[:, : len(self.table)] @ self.table[:, own]
        rows, columns, values = entries_in(weighed.tags, self.words[own])
        odds[rows, columns] += values * self.scales[own][columns]
        rows, columns, values = entries_in(votes, self.words[own])
        odds[rows, columns] += self.weights[2] * np.sqrt(values)
        return odds

    def rare_odds(self, shares: np.ndarray) -> np.ndarray:
        return self.rare[0] * np.sqrt(shares) + self.rare[1]


def entries_in(matrix: sparse.csr_array, words: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row, the place among `words` and the value of each entry in those columns."""
    places = np.full(max(matrix.indices.max(initial=0), words.max(initial=0)) + 1, -1)
    places[words] = np.arange(len(words))
    is_kept = (columns := places[matrix.indices]) >= 0
    return entry_rows(matrix)[is_kept], columns[is_kept], matrix.data[is_kept]


def fit_scorer(held: HeldOut, words: Words, head: Head) -> tuple[Scorer, dict[str, float]]:
    """Fit one set of weights for all words, whose scores are in standard deviations. Also gives the weights by name."""
    columns, images = np.flatnonzero(words.indexed[head.words]), held.images
    common, text = head.words[columns], _text_directions(words, head, images, head.words[columns])
    rates, centred = head.rates[columns], images.vectors - head.centre
    examples, (mean, deviation) = [], np.zeros((2, len(columns)), np.float32)
    for own in word_blocks(len(columns)):
        predicted, corrected = (head.evaluate(each, columns[own]) for each in (held.plain, held.votes.correction))
        mean[own], deviation[own] = predicted.mean(axis=0), _deviation(predicted, rates[own], len(images))
        features = {
            "head": (predicted - mean[own]) / deviation[own],
            "correction": corrected / deviation[own],
            "text": centred @ text[0][:, own] if text else 0 * predicted,
            "whitened text": centred @ text[1][:, own] if text else 0 * predicted,
            "vote": np.sqrt(held.votes.shares[:, common[own]].toarray()),
            "commonness": np.broadcast_to(np.log(rates[own]), predicted.shape),
        }
        tagged, is_known = images.tags[:, common[own]].toarray() > 0, words.counts[common[own]] >= LEAST_TAGS
        examples.append(_thinned(features, tagged, is_known, images.keys, len(columns)))
    weights = USUAL if text else USUAL | {"head": USUAL["head"] + USUAL["text"], "text": 0, "whitened text": 0}
    if examples:
        found, tagged, counts = map(np.hstack, zip(*examples, strict=True))
        fitted = fit_logistic(found, tagged, counts, np.array(list(weights.values())), FIRMNESS)
        weights = dict(zip(USUAL, fitted.tolist(), strict=True))

    read = weights["text"] * text[0] + weights["whitened text"] * text[1] if text else np.zeros((0, len(columns)))
    offsets = weights["commonness"] * np.log(rates) + weights["intercept"] - weights["head"] * mean / deviation
    offsets -= head.centre[: len(read)] @ read
    table = np.vstack([offsets, -rates / deviation, head.weights[:, columns] / deviation, read])
    parts = (
        [weights[name] for name in ("head", "correction", "vote")],
        1 / deviation,
        table,
        _fit_rare(held, words, head),
    )
    scorer = Scorer(common, *(np.ascontiguousarray(part, np.float32) for part in parts))
    return scorer, {name: round(weight, 3) for name, weight in weights.items() if text or "text" not in name}


def _deviation(predicted: np.ndarray, rates: np.ndarray, images: int) -> np.ndarray:
    """Each word's standard deviation, with a floor, or a word that nothing predicts would have its noise blown up."""
    return np.sqrt(predicted.var(axis=0) + 0.01 * rates * (1 - rates) / images + 1e-4 / images**2 + 1e-10)


def _text_directions(words: Words, head: Head, images: Images, common: np.ndarray) -> list[np.ndarray]:
    """The words' plain and whitened text vectors, as (dimensions, w) with a standard deviation of 1, if they were read.

    The whitened one plays down whatever sets many of these images apart, and so finds small things better.
    """
    if words.text is None:
        return []
    plain, centred = words.text.directions(common), images.vectors - head.centre
    # As if a few more images had been seen, which vary equally in every direction.
    covariance = (centred.T @ centred + 5 * np.eye(len(plain), dtype=np.float32) / len(plain)) / (len(images) + 5)
    parts = plain, head.whitening @ plain
    return [part / np.sqrt(np.einsum("dw,dw->w", covariance @ part, part) + 1e-12) for part in parts]


def _thinned(
    features: dict[str, np.ndarray], tagged: np.ndarray, is_known: np.ndarray, keys: np.ndarray, words: int
) -> tuple[np.ndarray, ...]:
    """The examples for `fit_logistic`: every tag, and a sample of the other pairs that favours the likely ones."""
    share = min(1.0, FITTED_PAIRS / (len(keys) * words) / 2)
    chance = np.where(tagged, 1, np.where(features["head"] + features["text"] > 3, min(1, 10 * share), share)).astype(
        np.float32
    )
    draws = (scatter(keys)[:, None] + np.arange(tagged.shape[1]) * 0.618034).astype(np.float32) % 1
    kept = (draws < chance) & is_known
    return np.array([feature[kept] for feature in features.values()]), tagged[kept], 1 / chance[kept]


def _fit_rare(held: HeldOut, words: Words, head: Head) -> np.ndarray:
    rare = np.setdiff1d(np.flatnonzero(words.indexed), head.words)
    voted = sparse.coo_array(held.votes.shares[:, rare])
    usual = np.array(list(USUAL_RARE.values()))
    if not voted.nnz:
        return usual
    tagged = held.images.tags[voted.row, rare[voted.col]] > 0
    return fit_logistic(np.sqrt(voted.data)[None], tagged, np.ones(voted.nnz), usual, FIRMNESS / 10)
