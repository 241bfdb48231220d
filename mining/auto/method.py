"""The default method: a head, the words' own text and the neighbours' votes, weighed on held-out reference images."""

from dataclasses import asdict, dataclass, fields

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from ...store.images import Images
from ..albums import Albums
from ..head import Head
from ..held_out import HeldOut, hold_out, word_blocks
from ..method import Context, Fitted, Scores, Words
from ..metrics import calibration_error, evaluate
from ..ranking import entry_rows, top_entries
from ..vocabulary import everyday
from ..votes import vote
from . import text_alone
from .cuts import USUAL_CUT, chance_true, choose_cuts, histograms
from .look_alikes import not_mistaken
from .scorer import Scorer, fit_scorer

MOST_PAIRS = 64  # of an image
BLOCK_PAIRS = 2_000_000  # held densely at once
FEW_TAGS = 5  # a word on fewer images is also scored by its text alone, and its tags are never called wrong
OWN_TAG = 3.0  # the least log odds that an image's own tag adds, unless the picture overrules it
UNFAMILIAR = 0.02  # the share of held-out images that count as far from all others


@dataclass(frozen=True)
class Judgement:
    """What the pictures say, whatever the images' own tags are. Both are (images, words)."""

    chances: sparse.csr_array  # of being true, for the likely pairs and for the images' own tags
    is_wrong: sparse.csr_array  # marks those own tags that the picture clearly speaks against


class Auto:
    together = None

    def fit(self, context: Context) -> Fitted:
        words, head = context.words, context.words.head
        assert head is not None
        held = hold_out(context.reference, head)
        scorer, weights = fit_scorer(held, words, head)
        common = head.words[scorer.columns]
        counted, best = [histograms(np.zeros((0, 0)), np.zeros((0, 0), bool))], []
        for own in word_blocks(len(common)):
            odds = _held_out_odds(held, head, scorer, own)
            counted.append(histograms(odds, held.images.tags[:, common[own]].toarray() > 0))
            best.append(odds[:2000])
        entries = [everyday.find(words.names[word]) for word in common]
        is_obvious = np.array([entry is not None and entry.commonness > 0 for entry in entries], bool)
        found = choose_cuts(*np.concatenate(counted, axis=1), is_obvious=is_obvious)

        taggers, cuts = np.full(len(words.names), 1 / found.noted), np.full(len(words.names), USUAL_CUT)
        wrong = np.full(len(words.names), -np.inf)
        taggers[common], cuts[common] = found.taggers, found.cuts
        wrong[common] = np.where(words.counts[common] >= FEW_TAGS, found.wrong, -np.inf)
        if words.text is not None:
            cuts[words.counts == 0] = text_alone.CUT
        choices = {
            "weights": weights,
            "noted": round(found.noted, 3),
            "albums": asdict(Albums.measure(context.reference)),
            "familiar_cosine": float(np.quantile(held.nearest, UNFAMILIAR)),
        }
        if held.images.tags[:2000, common].nnz >= 50:
            choices["held_out"] = _quality(np.hstack(best), held.images.tags[:2000, common], context.settings.top_k)
        arrays = {"taggers": taggers, "cuts": cuts, "wrong": wrong}
        arrays = {name: array.astype(np.float32) for name, array in arrays.items()}
        return Fitted(float(arrays["cuts"][words.indexed].min(initial=1)), choices, arrays | vars(scorer))

    def score(self, targets: Images, context: Context, fitted: Fitted) -> Scores:
        """An image's own tag is taken as true, unless the picture overrules it."""
        judgement = judge(targets, context, fitted)
        scores = judgement.chances
        if scores.nnz:
            pairs = entry_rows(scores), scores.indices
            is_kept = (targets.tags[pairs] > 0) & (judgement.is_wrong[pairs] == 0)
            floor = 1 - (1 - np.maximum(fitted.arrays["cuts"][scores.indices], 0.5)) * (1 - scores.data)
            scores.data = np.where(is_kept, np.maximum(expit(logit(scores.data) + OWN_TAG), floor), scores.data)
        return Scores(scores)


def judge(images: Images, context: Context, fitted: Fitted) -> Judgement:
    """An image that is in the reference is judged as if it were not."""
    size = max(1, BLOCK_PAIRS // (len(fitted.arrays["columns"]) + 2000 * (context.words.text is not None) + 1))
    parts = [_judge_block(block, context, fitted) for block in images.blocks(size)]
    empty = sparse.csr_array((0, len(context.words.names)), dtype=np.float32)
    return Judgement(*(sparse.csr_array(sparse.vstack([empty, *(part[n] for part in parts)])) for n in range(2)))


def _judge_block(images: Images, context: Context, fitted: Fitted) -> tuple[sparse.csr_array, sparse.csr_array]:
    words, head, arrays = context.words, context.words.head, fitted.arrays
    assert head is not None
    scorer = Scorer(*(arrays[field.name] for field in fields(Scorer)))
    common = head.words[scorer.columns]
    votes = vote(context.reference, images, Albums(**fitted.choices["albums"]))
    predicted = head.predict(images.vectors, scorer.columns)
    if len(known := np.flatnonzero(context.reference.holds(images.keys))):
        keys, rows = np.unique(images.keys[known], return_inverse=True)
        theirs = context.reference.gather(keys).take(rows)
        predicted[known] = head.predict_held_out(theirs, head.leave_out(theirs.vectors, known), scorer.columns)
    odds = scorer.odds(predicted, images.vectors, votes.shares[:, common], slice(None))
    own = sparse.coo_array(images.tags[:, common])
    is_wrong = odds[own.coords] < arrays["wrong"][common[own.col]]

    # The weights never saw an image so far from all others, and would give it the commonest words.
    nearest = np.maximum(votes.nearest, 1e-3)
    familiar = (nearest / np.maximum(nearest, fitted.choices["familiar_cosine"])) ** 3
    chances = chance_true(odds, arrays["taggers"][common]) * familiar[:, None].astype(np.float32)
    if words.text is not None:
        chances *= not_mistaken(images.vectors, common, words)
    least = np.broadcast_to(np.minimum(arrays["cuts"], fitted.cut(context.settings)), len(words.names))
    found = _likely(chances, common, least, images.tags)

    rare = sparse.csr_array(votes.shares * (words.indexed & ~np.isin(np.arange(len(words.names)), common)))
    rare.eliminate_zeros()
    rare.data = chance_true(scorer.rare_odds(rare.data), arrays["taggers"][rare.indices]) * familiar[entry_rows(rare)]
    found = found.maximum(rare)
    if words.text is not None and len(unlearnt := _unlearnt(words)):
        found = found.maximum(
            _likely(text_alone.chances(images.vectors, unlearnt, words), unlearnt, least, images.tags)
        )
    tags = sparse.csr_array(images.tags * words.indexed)
    found = top_entries(sparse.csr_array(found), MOST_PAIRS).maximum(found * tags).maximum(1e-6 * tags)
    wrong = sparse.csr_array((is_wrong.astype(np.float32), (own.row, common[own.col])), images.tags.shape)
    return sparse.csr_array(found, dtype=np.float32), wrong


def _unlearnt(words: Words) -> np.ndarray:
    assert words.text is not None
    return words.text.words[words.indexed[words.text.words] & (words.counts[words.text.words] < FEW_TAGS)]


def _likely(chances: np.ndarray, words: np.ndarray, least: np.ndarray, tags: sparse.csr_array) -> sparse.csr_array:
    """(images, all words) from (images, `words`): the best pairs that reach their word's `least`, and own tags."""
    is_kept = chances >= least[words]
    if len(crowded := np.flatnonzero(is_kept.sum(axis=1) > MOST_PAIRS)):
        passing = chances[crowded] * is_kept[crowded]
        is_kept[crowded] = passing >= np.partition(passing, -MOST_PAIRS, axis=1)[:, [-MOST_PAIRS]]
    is_kept[sparse.coo_array(tags[:, words]).coords] = True
    rows, columns = np.nonzero(is_kept)
    return sparse.csr_array((chances[rows, columns], (rows, words[columns])), tags.shape)


def _held_out_odds(held: HeldOut, head: Head, scorer: Scorer, own: np.ndarray) -> np.ndarray:
    columns = scorer.columns[own]
    predicted = head.predict_held_out(held.images, held.leave_out, columns)
    return scorer.odds(predicted, held.images.vectors, held.votes[:, head.words[columns]], own)


def _quality(odds: np.ndarray, tags: sparse.csr_array, top_k: int) -> dict[str, float]:
    """Of the best `top_k` guesses at the held-out images' own tags."""
    everything = np.arange(odds.shape[1])
    ranking = _likely(expit(odds), everything, 0 * everything, sparse.csr_array(tags.shape))
    given = top_entries(ranking, top_k)
    quality = asdict(evaluate(tags, given, ranking)) | {"calibration_error": calibration_error(tags, given)}
    return {"images": len(odds), **{name: round(value, 4) for name, value in quality.items()}}
