"""Holds what the papers' methods share: the search, the refinement, and fitting on held-out reference images."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

import numpy as np
from scipy import sparse

from ...store.images import Images
from ..albums import Albums
from ..correlations import refine
from ..method import Context, Fitted, Scores, Words
from ..metrics import evaluate
from ..ranking import entry_rows, top_entries
from ..settings import MiningSettings
from .relations import BLOCK, Related, relate

HELD_OUT = 1000  # the most reference images that choices are fitted on
TOGETHER = 1000  # the most targets that one graph links
OWN_TAG = 0.5  # the chance that a target's own tag is right when no neighbour confirms it
MOST_SCORES = 200  # the most scores that are kept for a target
SPREAD = 100  # scores of a target that refinement passes on to related words
WIDTHS = (0.18, 0.06, 0.12, 0.25, 0.35, 0.5, 1.0)  # in units of the choice `scale`

Grid = Mapping[str, tuple[float, ...]]  # the values that each choice may take; the first wins a tie


class Composed:
    """Fits and scores for the papers' methods.

    A subclass says how many `neighbours` it needs, which choices to fit, and how it mines.
    """

    switches: ClassVar[tuple[str, ...]] = ("word_relation",)
    neighbours = 50
    grid: ClassVar[Grid] = {"width": WIDTHS}
    word_relation = "none"
    together: int | None = None

    def __init__(self, settings: MiningSettings) -> None:
        self.word_relation = settings.word_relation or self.word_relation
        self.searched = dict(self.grid)
        if self.word_relation != "none":
            self.searched |= {"beta": (0.3, 0.15, 0.5), "rounds": (1, 2, 3)}

    def mine(self, near: Related, context: Context, fitted: Fitted) -> Scores:
        raise NotImplementedError

    def learn(self, near: Related, truth: sparse.csr_array, context: Context, fitted: Fitted) -> dict[str, np.ndarray]:
        """Returns any arrays that `mine` needs, given held-out images and their tags."""
        return {}

    def fit(self, context: Context) -> Fitted:
        near, truth = self._hold_out(context)
        choices = {name: values[0] for name, values in self.searched.items()}
        fitted = Fitted(choices={"scale": _scale(near), **choices})
        fitted = replace(fitted, arrays=self.learn(near, truth, context, fitted))
        truth, top_k = _indexed(truth, context.words), context.settings.top_k
        mined = self.mine(near, context, fitted).scores
        best = self._finish(mined, context, fitted)
        quality = _overall_quality(truth, best, top_k)
        for name, values in self.searched.items():
            for value in values[1:]:
                trial = replace(fitted, choices={**fitted.choices, name: value})
                raw = mined if name in ("beta", "rounds") else self.mine(near, context, trial).scores
                scores = self._finish(raw, context, trial)
                if (found := _overall_quality(truth, scores, top_k)) > quality:
                    fitted, mined, best, quality = trial, raw, scores, found
        return replace(fitted, min_score=best_cut(truth, top_entries(best, top_k)))

    def score(self, targets: Images, context: Context, fitted: Fitted) -> Scores:
        scores, outliers = [sparse.csr_array((0, len(context.words.names)), dtype=np.float32)], []
        for block in targets.blocks(self.together or BLOCK):
            mined = self.mine(relate(context.reference, block, self.neighbours), context, fitted)
            scores.append(self._finish(mined.scores, context, fitted, block.tags))
            outliers += [] if mined.outliers is None else [mined.outliers]
        return Scores(sparse.csr_array(sparse.vstack(scores)), np.concatenate(outliers) if outliers else None)

    def _finish(
        self, scores: sparse.csr_array, context: Context, fitted: Fitted, own: sparse.csr_array | None = None
    ) -> sparse.csr_array:
        """Refines scores over the word relation, adds the targets' `own` tags, and keeps the best keywords."""
        words = context.words
        relations = {"sc": words.cooccurrence, "ccs": words.content, "both": words.combined, "wordnet": words.wordnet}
        if (relation := relations.get(self.word_relation)) is not None:
            mined, beta = scores, fitted.choices["beta"]
            for _ in range(fitted.choices["rounds"]):  # pruned each time, or the rows would fill the vocabulary
                scores = beta * refine(top_entries(scores, SPREAD), relation, beta=1) + (1 - beta) * mined
        scores = sparse.csr_array(scores.minimum(1))  # Eq. 22 keeps a row's sum, not its largest entry
        if own is not None:
            scores = scores + OWN_TAG * (own - own.multiply(scores))
        return sparse.csr_array(top_entries(_indexed(scores, words), MOST_SCORES), dtype=np.float32)

    def _hold_out(self, context: Context) -> tuple[Related, sparse.csr_array]:
        """Returns the neighbours of a sample of reference images, and the sample's true tags.

        The images are stripped of their words, and of the neighbours that would give those away.
        """
        reference = context.reference
        held = reference.sample(min(HELD_OUT, max(1, reference.size // 5)) if self.together else HELD_OUT)
        if (tagged := np.flatnonzero(np.diff(held.tags.indptr))).size:
            held = held.take(tagged)
        bare = replace(held, tags=sparse.csr_array(held.tags.shape, dtype=np.float32), captions=np.full(len(held), ""))
        near = relate(reference, bare, self.neighbours * 3 // 2)
        hidden = Albums.measure(reference).shared(bare, near)
        if self.together:  # or an image's tags would come back to it through the other targets
            hidden |= np.isin(near.images.keys, held.keys)[near.rows]
        return near.nearest(self.neighbours, hidden), held.tags


def width(fitted: Fitted) -> float:
    return fitted.choices["width"] * fitted.choices["scale"]


def best_cut(truth: sparse.csr_array, given: sparse.csr_array) -> float:
    """Returns the score cut that gives the keywords their best micro F1, or 0 if too few are right to tell."""
    if not given.nnz:
        return 0.0
    order = np.argsort(given.data, kind="stable")[::-1]
    scores, right = np.take(given.data, order), np.cumsum(truth[entry_rows(given), given.indices][order] != 0)
    if right[-1] < 5:
        return 0.0
    kept = len(scores) - np.searchsorted(scores[::-1], scores)  # equal scores stand or fall together
    best = np.argmax(right[kept - 1] / (kept + truth.nnz))
    return float(scores[best]) * 0.999


def _scale(near: Related) -> float:
    """Returns how much further the last neighbour usually is than the first, so that a width suits any encoder."""
    found = near.distances[near.found[:, 0]]
    spans = np.where(np.isfinite(found), found, -np.inf).max(axis=1) - found[:, 0]
    return float(np.median(spans[spans > 1e-6])) if (spans > 1e-6).any() else 1.0


def _overall_quality(truth: sparse.csr_array, scores: sparse.csr_array, top_k: int) -> float:
    """Returns what fitting maximises: the share of words with any recall, plus micro F1, plus mean average precision.

    Per-word F1 is left out: on noisy tags it rewards dumping junk on a few words.
    """
    quality = evaluate(truth, top_entries(scores, top_k), scores)
    return quality.n_plus / max(len(np.unique(truth.indices)), 1) + quality.micro_f1 + quality.map


def _indexed(matrix: sparse.csr_array, words: Words) -> sparse.csr_array:
    matrix = matrix.copy()
    matrix.data *= words.indexed[matrix.indices]
    matrix.eliminate_zeros()
    return matrix
