"""Decides which words can be seen in pictures, and so become keywords."""

from dataclasses import dataclass

import numpy as np

from . import everyday
from .words import MEASURABLE, RAREST, TOO_RARE, UNWANTED, Vocabulary

# An area is that under the ROC curve: the chance that an image with the word outranks one without it.
HEAD_AREA, TEXT_AREA = 0.68, 0.78
EVERYDAY_AREA = 0.7  # the area that an everyday word needs, from either the head or its text
AGREEMENT, SOME_AGREEMENT = 0.35, 0.1  # agreement above chance that keeps a word outright, and that makes it predicted
PRIOR_IMAGES = 3  # estimates are shrunk as if by this many more images on which a word does no better than chance
CURATED_NOISE = 0.02  # in a curated collection, junk and rare tags make up less than this share of all uses of tags


@dataclass(frozen=True)
class Evidence:
    """Holds (words,) measures of how visible each word is, taken on reference images whose own tags were hidden."""

    counts: np.ndarray  # the images that carry the word, in all the reference
    judged: np.ndarray  # those on which its areas were measured
    head: np.ndarray  # the head's area; NaN for a word that is too rare to have one
    text: np.ndarray  # the area of the word's own text; NaN if it was not read
    agreement: np.ndarray  # the mean share of its images' neighbours that carry it too


def reasons_to_drop(vocabulary: Vocabulary, evidence: Evidence, reference_size: int) -> list[str | None]:
    """Returns, for each word, the reason to drop it, or None if it is to be a keyword."""
    words = np.arange(len(vocabulary.names))
    if vocabulary.is_closed:
        return [None if word < vocabulary.asked else "not in --vocabulary" for word in words]
    counts, judged = evidence.counts, evidence.judged
    head, text = (0.5 + (area - 0.5) * judged / (judged + PRIOR_IMAGES) for area in (evidence.head, evidence.text))
    chance = counts / reference_size
    agreement = (evidence.agreement - chance) / np.maximum(1 - chance, 0.05) * counts / (counts + PRIOR_IMAGES)
    is_unmeasured = (counts < MEASURABLE) & (chance >= RAREST)
    # Neighbours see what a linear head cannot: a word with many separate looks.
    is_predicted = _is_significant(evidence.head, judged) & (head >= HEAD_AREA) | (agreement >= SOME_AGREEMENT)
    is_foreign = np.array(vocabulary.untranslated, bool)  # the tower may read these far worse than the others
    readabilities = (_readability(head[own], text[own]) for own in (is_foreign, ~is_foreign))
    text_bar = 0.5 + (TEXT_AREA - 0.5) * np.where(is_foreign, *readabilities)
    # Text cannot learn a name, or a code. If neighbours from other owners mostly agree on one, it is visible anyway.
    is_named = ~(np.where(is_unmeasured, evidence.text, text) < text_bar) | (agreement >= AGREEMENT)
    is_named |= _is_curated(vocabulary, counts)
    is_everyday = np.array([everyday.find(name) is not None for name in vocabulary.meanings], bool)
    # An everyday word is presumed visible, as if on one good image, so that a few more rows cannot tip it over.
    best = (np.fmax(evidence.head, evidence.text) * judged + 0.9) / (judged + 1)
    is_presumed = is_everyday & ~np.isnan(evidence.text) & (best >= EVERYDAY_AREA)
    # With no text to judge it, a rare tag is trusted only where there are so few that each was chosen with care.
    is_unmeasured &= ~np.isnan(evidence.text) | is_everyday | (counts >= RAREST * counts.sum())

    is_kept = (words < vocabulary.asked) | is_presumed | (agreement >= AGREEMENT) | (chance > 0.95)
    is_kept |= (is_predicted & ~np.array(vocabulary.one_owner, bool) | is_unmeasured) & (is_named | is_everyday)
    if not is_kept.any():
        is_kept = counts > 0
    reasons = np.select(
        [is_kept, counts < MEASURABLE, np.array(vocabulary.one_owner, bool), ~is_predicted],
        ["", TOO_RARE, "used by one owner only", "not predicted by the pictures"],
        "not shown by its pictures",
    )
    return [str(reason) or None for reason in reasons]


def _is_significant(area: np.ndarray, images: np.ndarray) -> np.ndarray:
    """Tells whether each area beats chance by three standard errors. The bar is high because many words are tried."""
    return (area - 0.5) * np.sqrt(12 * images) >= 3


def _is_curated(vocabulary: Vocabulary, counts: np.ndarray) -> bool:
    """Tells whether the tags seem picked from a list, as genres are: next to none of them are junk or very rare."""
    junk = sum(count for count, reason in vocabulary.dropped.values() if reason != UNWANTED)
    return bool(junk + counts[counts < MEASURABLE].sum() < CURATED_NOISE * counts.sum())


def _readability(head: np.ndarray, text: np.ndarray) -> float:
    """Rates from 0 to 1 how well the text tower understands this collection's tags.

    It knows things better than genres.
    """
    learnt = (head >= HEAD_AREA) & ~np.isnan(text)
    if learnt.sum() < MEASURABLE:
        return 1.0
    return float(np.interp(np.median((text[learnt] - 0.5) / (head[learnt] - 0.5)), [0.7, 0.9], [0, 1]))
