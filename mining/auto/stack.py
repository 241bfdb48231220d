"""Weighs the kinds of evidence into one calibrated score."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from ..logistic import Logistic, fit_logistic
from .evidence import STEPS, Evidence
from .text import TEXT_ALONE

ENOUGH = 50  # held-out tags to fit on
THINNING = 8  # of the many false pairs that are far down their image's list, one in so many is fitted on
RIDGE_ALONE = Logistic.given(3.0, 1.3, *[0.0] * 6, -0.5)
UNWEIGHED = "too few tags to weigh the evidence"  # then the surer of the ridge and the text decides
# The log odds that an image's own tag adds. Held-out tags cannot tell this, since the tag is what they predict.
OWN_TAG = 4.0
TIE_BREAK = 0.01  # of the ridge. Where a word is easy the fit levels off, and its best images would all score the same


@dataclass(frozen=True)
class Stack:
    steps: list[str]
    picture: Logistic  # over those steps' features
    unseen: Logistic  # over text alone, for words that no reference image carries
    hinted: Logistic | None  # over the picture's logit and the hints

    def scores(self, evidence: Evidence, carried: np.ndarray, familiar: np.ndarray, tagged: np.ndarray) -> np.ndarray:
        """(images, candidates). `carried` is by word; `familiar` (0..1) and `tagged` are by image."""
        logits, by_text = self.picture.logits(_features(evidence, self.steps)), ~carried[evidence.candidates.words]
        if self.hinted:
            # Halfway, because one tagger's words agree with each other more than they do with the picture.
            hinted = self.hinted.logits([logits, *evidence.steps["hints"]])
            logits = np.where(tagged[:, None], (logits + hinted) / 2, logits)
        if "text alone" in evidence.steps:
            alone = self.unseen.logits(evidence.steps["text alone"])
            logits = np.where(by_text, alone, np.maximum(logits, alone) if UNWEIGHED in self.steps else logits)
        logits = logits + OWN_TAG * evidence.own + TIE_BREAK * evidence.steps["ridge"][0]
        return expit(logits) * np.where(by_text | evidence.own, 1, familiar[:, None])


def fit_stack(evidence: Evidence, carried: np.ndarray, steps: Collection[str]) -> tuple[Stack, dict[str, Any]]:
    """The stack, and for each step that was tried its weights and the share of the log loss that it saved.

    A step gets weight only if it saves more than chance would: the Bayesian information criterion, doubled
    because two neighbours that share a tag each count the other.
    """
    pairs = evidence.candidates.real & carried[evidence.candidates.words]
    true = evidence.own & pairs
    if min(true.sum(), (pairs & ~true).sum()) < ENOUGH:
        return Stack(["ridge", UNWEIGHED], RIDGE_ALONE, TEXT_ALONE, None), {}
    image, place = np.indices(pairs.shape)
    thinned = ~true & (place >= THINNING)
    pairs &= ~thinned | ((image + place) % THINNING == 0)
    counts = np.where(thinned, THINNING, 1.0)[pairs]

    def fit(features: list[np.ndarray]) -> tuple[Logistic, float]:
        return fit_logistic([x[pairs] for x in features], true[pairs], counts)

    def helps(step: str, before: float, after: float) -> bool:
        tried[step] = {"loss_saved": round(1 - after / before, 4), "weights": [0.0] * len(evidence.steps[step])}
        return before - after > min(len(evidence.steps[step]), 3) * np.log(true.sum())

    kept, tried = ["ridge"], {"ridge": {}}
    picture, loss = fit(evidence.steps["ridge"])
    for step in (step for step in STEPS if step in steps and step in evidence.steps):
        wider, lower = fit(_features(evidence, [*kept, step]))
        if helps(step, loss, lower):
            kept, picture, loss = [*kept, step], wider, lower
    weights = iter(picture.weights.tolist())
    for step in kept:
        tried[step]["weights"] = [round(next(weights), 3) for _ in evidence.steps[step]]
    hinted = None
    if "hints" in steps:
        wider, lower = fit([picture.logits(_features(evidence, kept)), *evidence.steps["hints"]])
        if helps("hints", loss, lower):
            hinted, tried["hints"]["weights"] = wider, [round(weight, 3) for weight in wider.weights[1:-1].tolist()]
    unseen = fit(evidence.steps["text alone"])[0] if "text" in kept else TEXT_ALONE
    return Stack(kept, picture, unseen, hinted), tried


def _features(evidence: Evidence, steps: list[str]) -> list[np.ndarray]:
    return [feature for step in steps if step != UNWEIGHED for feature in evidence.steps[step]]
