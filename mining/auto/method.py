"""Implements the default method, which weighs a head, the words' own text and the neighbours' votes.

The weights are fitted on held-out reference images.
"""

from dataclasses import asdict

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from ...store.images import Images
from ..albums import Albums
from ..held_out import hold_out, word_blocks
from ..method import Context, Fitted, Scores
from ..metrics import calibration_error, evaluate
from ..ranking import from_columns, top_columns, top_entries
from ..vocabulary import everyday
from . import text_alone
from .cuts import USUAL_CUT, choose_cuts, histograms
from .judge import FEW_TAGS, MOST_PAIRS, Judge
from .scorer import fit_scorer

OWN_TAG = 3.0  # the least log odds that an image's own tag adds, unless the picture overrules it
UNFAMILIAR = 0.02  # the share of held-out images that count as far from all others
_REPORTED = 2000  # held-out images on which the quality is reported


class Auto:
    together = None
    _judge: Judge | None = None

    def fit(self, context: Context) -> Fitted:
        words, head, albums = context.words, context.words.head, Albums.measure(context.reference)
        assert head is not None
        held = hold_out(context.reference, head, albums)
        scorer, weights = fit_scorer(held, words, head)
        common = scorer.words
        counted, reported = [histograms(np.zeros((0, 0)), np.zeros((0, 0), bool))], []
        for own in word_blocks(len(common)):
            answers = head.only(common[own]).evaluate(held.estimates[int(scorer.is_corrected)])
            odds = scorer.odds(answers, held.images.vectors, held.votes, own)
            counted.append(histograms(odds, held.images.tags[:, common[own]].toarray() > 0))
            reported.append(odds[:_REPORTED].copy())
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
            "corrected": bool(scorer.is_corrected),
            "noted": round(found.noted, 3),
            "duplicate_cosine": albums.duplicate,
            "main_owner": albums.main_owner,
            "familiar_cosine": float(np.quantile(held.nearest, UNFAMILIAR)),
        }
        if (tags := held.images.tags[:_REPORTED, common]).nnz >= 50:
            choices["held_out"] = _quality(np.hstack(reported), tags, context.settings.top_k)
        arrays = {"taggers": taggers, "cuts": cuts, "wrong": wrong}
        arrays = {name: array.astype(np.float32) for name, array in arrays.items()}
        return Fitted(float(arrays["cuts"][words.indexed].min(initial=1)), choices, arrays | scorer.arrays())

    def score(self, targets: Images, context: Context, fitted: Fitted) -> Scores:
        """Scores the targets' words. An image's own tag is taken as true, unless the picture overrules it."""
        images, words, chances, is_own, is_wrong = self.judge(context, fitted)(targets)
        floor = 1 - (1 - np.maximum(fitted.arrays["cuts"][words], 0.5)) * (1 - chances)
        scores = np.where(is_own & ~is_wrong, np.maximum(expit(logit(chances) + OWN_TAG), floor), chances)
        starts = np.searchsorted(images, np.arange(len(targets) + 1))
        return Scores(sparse.csr_array((scores, words, starts), targets.tags.shape))

    def judge(self, context: Context, fitted: Fitted) -> Judge:
        """Returns the judge for this fit. The last one is kept, since making it takes longer than judging a picture."""
        judge = self._judge
        if judge is None or judge.context is not context or judge.fitted is not fitted:
            judge = self._judge = Judge(context, fitted)
        return judge


def _quality(odds: np.ndarray, tags: sparse.csr_array, top_k: int) -> dict[str, float]:
    """Measures how well the best `top_k` words of each held-out image match its own tags."""
    best = top_columns(odds, MOST_PAIRS)
    ranking = from_columns(expit(np.take_along_axis(odds, best, axis=1)), best, odds.shape[1])
    given = top_entries(ranking, top_k)
    quality = asdict(evaluate(tags, given, ranking)) | {"calibration_error": calibration_error(tags, given)}
    return {"images": len(odds), **{name: round(value, 4) for name, value in quality.items()}}
