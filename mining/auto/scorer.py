"""Weighs the head, the words' own text and the neighbours' votes into the log odds that a tagger would use a word."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ...store.images import Images
from ..albums import scatter
from ..head import Head
from ..held_out import HeldOut, word_blocks
from ..logistic import fit_logistic
from ..method import Words

# The weights that a reference of a few images keeps. The first three are of scores in standard deviations.
USUAL = {"head": 0.4, "text": 0.4, "whitened text": 0.4, "vote": 4.0, "commonness": 0.9, "intercept": -2.0}
USUAL_RARE = {"vote": 6.0, "intercept": -4.5}
FIRMNESS = 20.0
LEAST_TAGS = 3  # with fewer, a held-out image leaves too little of its word to learn weights from
FITTED_PAIRS = 300_000  # untagged ones, about


@dataclass(frozen=True)
class Scorer:
    """For the w keywords that the head knows."""

    columns: np.ndarray  # (w,) of the head
    head: np.ndarray  # (w,) the weight of each one's prediction
    text: np.ndarray  # (dimensions, w), or (0, w) with no text tower
    offsets: np.ndarray  # (w,)
    vote: np.ndarray  # () the weight of the root of a word's share of the vote
    rare: np.ndarray  # (2,) that weight for the other keywords, and their intercept

    def odds(
        self, predicted: np.ndarray, vectors: np.ndarray, votes: sparse.sparray, own: np.ndarray | slice
    ) -> np.ndarray:
        """(images, the `own` of the w), from the head's predictions and the votes for those."""
        odds = predicted * self.head[own] + self.offsets[own]
        if len(self.text):
            odds += vectors @ self.text[:, own]
        voted = sparse.coo_array(votes)
        odds[voted.coords] += self.vote * np.sqrt(voted.data)
        return odds

    def rare_odds(self, shares: np.ndarray) -> np.ndarray:
        return self.rare[0] * np.sqrt(shares) + self.rare[1]


def fit_scorer(held: HeldOut, words: Words, head: Head) -> tuple[Scorer, dict[str, float]]:
    """One set of weights serves all words, once each word's scores are in standard deviations. Also gives those."""
    columns, images = np.flatnonzero(words.indexed[head.words]), held.images
    common, text = head.words[columns], _text_directions(words, head, images, head.words[columns])
    commonness = np.log(head.rates[columns])
    examples, (mean, deviation) = [], np.zeros((2, len(columns)), np.float32)
    for own in word_blocks(len(columns)):
        predicted = head.predict_held_out(images, held.leave_out, columns[own])
        mean[own], deviation[own] = predicted.mean(axis=0), _deviation(predicted, head.rates[columns[own]], len(images))
        features = [(predicted - mean[own]) / deviation[own]]
        features += [(images.vectors - head.centre) @ part[:, own] for part in text] or [0 * predicted] * 2
        features += [np.sqrt(held.votes[:, common[own]].toarray()), np.broadcast_to(commonness[own], predicted.shape)]
        is_known = words.counts[common[own]] >= LEAST_TAGS
        examples.append(
            _thinned(features, images.tags[:, common[own]].toarray() > 0, is_known, images.keys, len(columns))
        )
    usual = np.array(list(USUAL.values()))
    usual[0] += 0 if text else usual[1:3].sum() / 2
    weights = usual
    if examples:
        found, tagged, counts = map(np.hstack, zip(*examples, strict=True))
        weights = fit_logistic(found, tagged, counts, usual, FIRMNESS)

    joined = weights[1] * text[0] + weights[2] * text[1] if text else np.zeros((0, len(columns)), np.float32)
    offsets = weights[4] * commonness + weights[5] - weights[0] * mean / deviation
    offsets -= head.centre[: len(joined)] @ joined
    parts = weights[0] / deviation, joined, offsets, weights[3], _fit_rare(held, words, head)
    scorer = Scorer(columns, *(np.asarray(part, np.float32) for part in parts))
    return scorer, {
        name: round(float(weight), 3) for name, weight in zip(USUAL, weights, strict=True) if text or "text" not in name
    }


def _deviation(predicted: np.ndarray, rates: np.ndarray, images: int) -> np.ndarray:
    """Never so small that a word which nothing predicts has its noise blown up without end."""
    return np.sqrt(predicted.var(axis=0) + 0.01 * rates * (1 - rates) / images + 1e-4 / images**2 + 1e-10)


def _text_directions(words: Words, head: Head, images: Images, common: np.ndarray) -> list[np.ndarray]:
    """Two of (dimensions, w), each scaled to a standard deviation of 1; none with no text tower.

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
    features: list[np.ndarray], tagged: np.ndarray, is_known: np.ndarray, keys: np.ndarray, words: int
) -> tuple[np.ndarray, ...]:
    """The examples for `fit_logistic`: every tag, and a sample of the other pairs that favours the likely ones."""
    share = min(1.0, FITTED_PAIRS / (len(keys) * words) / 2)
    chance = np.where(tagged, 1, np.where(features[0] + features[1] > 3, min(1, 10 * share), share)).astype(np.float32)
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
