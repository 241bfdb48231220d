"""The default method: kernel ridge and further evidence, weighed and calibrated on held-out reference images."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from ...store.images import Images
from ..logistic import Logistic
from ..method import Context, Fitted, Scores
from ..voices import Voices
from .evidence import STEPS, Sources, gather_evidence
from .hints import Hints
from .ridge import Kernel, WholeRidge, surround
from .stack import Stack, fit_stack
from .text import Text
from .tuning import CONTRASTS, choose_finish, choose_kernel, with_contrast

SAMPLE = 20_000  # reference images that the fit reads
HELD_OUT = 2500  # of those, to weigh the evidence
TUNING = 800  # of those, to choose the kernel
WHOLE = 6000  # up to this many reference images, the ridge runs over all of them
COEFFICIENTS = 2_500_000  # bounds images x words of that ridge; rarer words rely on neighbours
UNFITTED_CUT = 0.25
MODELS = ("picture", "unseen", "hinted")


@dataclass(frozen=True)
class Auto:
    steps: tuple[str, ...] = ("tuning", "whole", *STEPS, "hints", "contrast")  # fewer, to see what each adds
    together = None

    def fit(self, context: Context) -> Fitted:
        reference, words = context.reference, context.words
        if not words.indexed.any():
            return Fitted(UNFITTED_CUT)
        sample = reference.sample(SAMPLE)
        held_out = sample.take(np.arange(min(HELD_OUT, len(sample))))
        sources = self._sources(sample, context)
        near = surround(reference, held_out, sources.voices, held_out=True)
        evidence = gather_evidence(held_out, near, context, sources, self.steps, held_out=True)
        stack, tried = fit_stack(evidence, words.counts > 0, self.steps)
        familiar = float(np.quantile(near.cosines.max(axis=1, initial=0), 0.02))
        fitted = _pack(sources, stack, familiar)
        if not tried:
            return fitted

        unaided = replace(evidence, own=np.zeros_like(evidence.own))
        scores = stack.scores(unaided, words.counts > 0, np.ones(len(held_out)), np.zeros(len(held_out), bool))
        true = sparse.csr_array(held_out.tags * words.indexed)
        contrasts = CONTRASTS if "contrast" in self.steps else (0.0,)
        cut, contrast, quality = choose_finish(
            evidence.candidates.matrix(scores), true, words.counts, context.settings.top_k, contrasts
        )
        record = {"contrast": contrast, "evidence": tried, "held_out": {"images": len(held_out), **quality}}
        return Fitted(cut, fitted.choices | record, fitted.arrays)

    def score(self, targets: Images, context: Context, fitted: Fitted) -> Scores:
        words = context.words
        if not len(targets) or not words.indexed.any():
            return Scores(sparse.csr_array(targets.tags.shape, dtype=np.float32))
        sources, stack = _unpack(fitted)
        near = surround(context.reference, targets, sources.voices)
        evidence = gather_evidence(targets, near, context, sources, stack.steps, held_out=False)
        # The calibration never saw an image so far from all others, and would give it the commonest words.
        nearest = near.cosines.max(axis=1, initial=1e-3)
        familiar = (nearest / np.maximum(nearest, fitted.choices["familiar_cosine"])) ** 3
        scores = stack.scores(evidence, words.counts > 0, familiar, np.diff(targets.tags.indptr) > 0)
        matrix = evidence.candidates.matrix(scores)
        return Scores(with_contrast(matrix, words.counts, fitted.min_score, fitted.choices["contrast"]))

    def _sources(self, sample: Images, context: Context) -> Sources:
        reference, words = context.reference, context.words
        voices, text = Voices.measure(reference), Text.fit(sample, words.text, words.indexed)
        kernel, whole = Kernel(), None
        few = sample.take(np.arange(min(TUNING, len(sample))))
        if "tuning" in self.steps:
            near = surround(reference, few, voices, held_out=True)
            near = replace(near, tags=sparse.csr_array(near.tags[:, np.flatnonzero(words.indexed)]))
            kernel = choose_kernel(near, few.tags[:, np.flatnonzero(words.indexed)], words.counts[words.indexed])
        carried = np.flatnonzero(words.indexed & (words.counts > 0))
        if "whole" in self.steps and reference.size <= WHOLE and len(carried):
            commonest = carried[np.argsort(-words.counts[carried], kind="stable")[: COEFFICIENTS // len(sample)]]
            commonest.sort()
            whole = WholeRidge.fit(sample, commonest, kernel, voices, text.of(commonest) if text else None)
        return Sources(voices, kernel, Hints.count(sample, words.indexed, voices), whole, text)


def _pack(sources: Sources, stack: Stack, familiar: float) -> Fitted:
    parts = {"hints": sources.hints, "whole": sources.whole, "text": sources.text}
    parts |= {name: getattr(stack, name) for name in MODELS}
    arrays = {f"{part}.{name}": array for part, value in parts.items() if value for name, array in vars(value).items()}
    choices = {
        "kernel": asdict(sources.kernel),
        "ridge_over": "the whole reference" if sources.whole else "neighbours",
        "steps": stack.steps,
        "contrast": 0.0,
        "voices": asdict(sources.voices),
        "familiar_cosine": familiar,
    }
    return Fitted(UNFITTED_CUT, choices, arrays)


def _unpack(fitted: Fitted) -> tuple[Sources, Stack]:
    def part(name: str, kind: type) -> Any:
        arrays = {key.partition(".")[2]: array for key, array in fitted.arrays.items() if key.startswith(f"{name}.")}
        return kind(**arrays) if arrays else None

    choices = fitted.choices
    voices, kernel = Voices(**choices["voices"]), Kernel(**choices["kernel"])
    sources = Sources(voices, kernel, part("hints", Hints), part("whole", WholeRidge), part("text", Text))
    return sources, Stack(choices["steps"], *(part(name, Logistic) for name in MODELS))
