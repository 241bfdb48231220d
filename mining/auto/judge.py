"""Estimates each keyword's chance from the picture alone, whatever the image's own tags are."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logit

from ...store.images import Images
from ..albums import Albums
from ..correction import corrected
from ..head import Estimate
from ..method import Context, Fitted
from ..neighbours import known_images
from ..ranking import entries_in, entry_rows, places
from ..votes import BLOCK, vote_shares, voters
from .cuts import chance_true
from .look_alikes import LookAlikes
from .scorer import Scorer
from .text_alone import TextAlone, everyday_fits

MOST_PAIRS = 64  # the most words that are kept for an image, besides its own tags
FEW_TAGS = 5  # a word on fewer images is also scored by its text alone, and its tags are never called wrong
_LEAST_CHANCE = 1e-6  # of an image's own tag, so that it is always listed

Pairs = tuple[np.ndarray, np.ndarray, np.ndarray]  # an image's row, a word, and the chance that it is true


class Judgement(NamedTuple):
    """Holds the likely pairs of an image and a keyword, and the images' own tags, sorted by image and word."""

    images: np.ndarray
    words: np.ndarray
    chances: np.ndarray  # of being true
    is_own: np.ndarray  # the image came with this tag
    is_wrong: np.ndarray  # it came with this tag, and the picture clearly speaks against it


class Judge:
    """Scores the keywords of pictures with a fitted `auto` method.

    All that does not depend on the picture is worked out once, so that judging a single one is quick.
    """

    def __init__(self, context: Context, fitted: Fitted) -> None:
        words = context.words
        assert words.head is not None
        self.context, self.fitted = context, fitted
        self._scorer, self._taggers = Scorer.of(fitted.arrays), fitted.arrays["taggers"]
        self._head = words.head.only(self._scorer.words)
        self._albums = Albums(fitted.choices["duplicate_cosine"], fitted.choices["main_owner"])
        self._least = np.minimum(fitted.arrays["cuts"], fitted.cut(context.settings))
        common = self._scorer.words
        self._least_odds = logit(1 - (1 - self._least[common]) ** (1 / self._taggers[common])) - 1e-3
        self._rare = np.setdiff1d(np.flatnonzero(words.indexed), common)
        self._look_alikes = self._text_alone = None
        if words.text is not None:
            self._look_alikes, read = LookAlikes(words), words.text.words
            if len(unlearnt := read[words.indexed[read] & (words.counts[read] < FEW_TAGS)]):
                self._text_alone = TextAlone(words, unlearnt)

    def __call__(self, images: Images) -> Judgement:
        """Judges some images. One that is in the reference is judged as if it were not."""
        parts = [Judgement._make(np.zeros(0, kind) for kind in (np.int64, np.int64, np.float32, bool, bool))]
        for number, block in enumerate(images.blocks(BLOCK)):
            part = self._judge(block)
            parts.append(part._replace(images=part.images + number * BLOCK))
        return Judgement(*map(np.concatenate, zip(*parts, strict=True)))

    def _judge(self, images: Images) -> Judgement:
        words, common = self.context.words, self._scorer.words
        near = voters(self.context.reference, images, vectors=bool(self._scorer.is_corrected))
        votes, estimate = vote_shares(near, self._albums, near.found), self._head.estimate(images)
        if self._scorer.is_corrected:
            estimate = corrected(self._head, images, near, self._albums, near.found)
        answers = self._head.evaluate(self._without_themselves(images, estimate))
        odds = self._scorer.odds(answers, images.vectors, votes, slice(None))
        rows, columns, _ = entries_in(images.tags, common)
        is_wrong = odds[rows, columns] < self.fitted.arrays["wrong"][common[columns]]
        wrong = (rows * len(words.names) + common[columns])[is_wrong]

        image, word, chance = map(np.concatenate, zip(self._learnt(odds, images), self._voted(votes), strict=True))
        # The weights never saw an image so far from all others, and would give it the commonest words.
        nearest = np.maximum(near.cosines[:, 0], 1e-3)
        chance *= ((nearest / np.maximum(nearest, self.fitted.choices["familiar_cosine"])) ** 3)[image]
        found = [(image, word, chance)]
        if words.text is not None and self._look_alikes:
            photos = words.text.uncentred(images.vectors)
            fits = everyday_fits(photos, words.text)
            chance *= self._look_alikes.not_mistaken(fits, image, word)
            if self._text_alone:
                chances, read = self._text_alone.chances(photos, fits), self._text_alone.words
                rows, columns = _likely(chances >= self._least[read], chances.__getitem__, images.tags, read)
                found.append((rows, read[columns], chances[rows, columns]))
        return self._best(found, images.tags, wrong)

    def _without_themselves(self, images: Images, estimate: Estimate) -> Estimate:
        """Returns the estimate with each image that is in the reference left out of the head's fit."""
        is_known, stored = known_images(self.context.reference, images, vectors=True)
        if stored is None:
            return estimate
        # The others are left out as the mean vector, which changes nothing.
        stored = replace(stored, vectors=np.where(is_known[:, None], stored.vectors, self._head.centre))
        return self._head.held_out(estimate, stored, np.arange(len(images)))

    def _learnt(self, odds: np.ndarray, images: Images) -> Pairs:
        """Returns the likely pairs and the own tags, among the words that the head knows."""
        common, taggers = self._scorer.words, self._taggers[self._scorer.words]
        rows, columns = _likely(
            odds >= self._least_odds, lambda crowded: chance_true(odds[crowded], taggers), images.tags, common
        )
        return rows, common[columns], chance_true(odds[rows, columns], taggers[columns])

    def _voted(self, votes: sparse.csr_array) -> Pairs:
        """Returns the pairs for the words that are too rare for the head, scored by the neighbours' votes alone."""
        rows, columns, shares = entries_in(votes, self._rare)
        words = self._rare[columns]
        return rows, words, chance_true(self._scorer.rare_odds(shares), self._taggers[words])

    def _best(self, found: list[Pairs], tags: sparse.csr_array, wrong: np.ndarray) -> Judgement:
        """Keeps each image's likeliest words and its own tags, each pair once and at its highest chance.

        `wrong` lists the pairs that are wrong tags, numbered as image * words + word.
        """
        size, is_keyword = len(self._least), self.context.words.indexed[tags.indices]
        own = (entry_rows(tags) * size + tags.indices)[is_keyword]
        image, word, chance = map(np.concatenate, zip(*found, strict=True))
        pair = image * size + word
        is_kept = (chance >= np.maximum(self._least[word], np.finfo(np.float32).tiny)) | np.isin(pair, own)
        pairs, inverse = np.unique(np.append(pair[is_kept], own), return_inverse=True)
        chances = np.zeros(len(pairs), np.float32)
        np.maximum.at(chances, inverse, np.append(chance[is_kept], np.full(len(own), _LEAST_CHANCE, np.float32)))
        (image, word), is_own = np.divmod(pairs, size), np.isin(pairs, own)
        is_kept = is_own.copy()
        is_kept[np.lexsort((-chances, image))[places(image) < MOST_PAIRS]] = True
        return Judgement(*(part[is_kept] for part in (image, word, chances, is_own, np.isin(pairs, wrong))))


def _likely(
    passes: np.ndarray, chances_of: Callable[[np.ndarray], np.ndarray], tags: sparse.csr_array, words: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Returns the rows and columns of the (images, `words`) pairs that pass, and of the images' own tags.

    Where more than `MOST_PAIRS` pass in a row, only the likeliest are kept.
    """
    if len(crowded := np.flatnonzero(np.count_nonzero(passes, axis=1) > MOST_PAIRS)):
        chances = chances_of(crowded) * passes[crowded]
        passes[crowded] &= chances >= np.partition(chances, -MOST_PAIRS, axis=1)[:, [-MOST_PAIRS]]
    passes[entries_in(tags, words)[:2]] = True
    return np.divmod(np.flatnonzero(passes), max(len(words), 1))
