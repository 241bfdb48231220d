"""Puts together all that is known of the words, and decides which of them are keywords."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from .exemplars import Survey, choose_exemplars
from .head import Head
from .held_out import held_out_estimate, word_blocks
from .method import Reference, Words, WordVectors
from .vocabulary import everyday
from .vocabulary.repeats import word_parts
from .vocabulary.visibility import Evidence, reasons_to_drop
from .vocabulary.words import MEASURABLE, MOST_DROPPED, RAREST, UNWANTED, Vocabulary

LEAST_TO_READ = 4  # a word on this many images is encoded by the text tower
_YARDSTICKS = 2000  # images that a tagged one is ranked among


def describe_words(
    vocabulary: Vocabulary,
    counts: np.ndarray,
    survey: Survey,
    reference: Reference,
    head: Head,
    text: WordVectors | None,
) -> tuple[Words, dict[str, str]]:
    """Returns the words, as yet without correlations, and the reasons why the commonest other tags were left out."""
    keys, exemplars = choose_exemplars(survey.candidates, len(counts), reference)
    judged, head_areas, text_areas = np.zeros(len(counts)), *np.full((2, len(counts)), np.nan)
    if not vocabulary.is_closed:
        held, estimate = held_out_estimate(reference, head)
        judged = held.tags.sum(axis=0)
        for columns in word_blocks(len(head.words)):
            words = head.words[columns]
            tags = held.tags[:, words]
            head_areas[words] = areas(head.only(words).evaluate(estimate), tags)
            if text is not None:
                is_read = np.isin(words, text.words)
                text_areas[words[is_read]] = areas(held.vectors @ text.directions(words), tags)[is_read]
    evidence = Evidence(counts, judged, head_areas, text_areas, survey.agreement / np.maximum(survey.carriers, 1))
    reasons = reasons_to_drop(vocabulary, evidence, reference.size)
    indexed = np.array([reason is None for reason in reasons], bool)
    empty = sparse.csr_array((len(counts), len(counts)), dtype=np.float32)
    words = Words(vocabulary.names, counts, indexed, keys, exemplars, empty, empty, empty, text, head=head)

    named = zip(vocabulary.names, counts.tolist(), reasons, strict=True)
    dropped = vocabulary.dropped | {name: (count, reason) for name, count, reason in named if reason}
    commonest = sorted(dropped, key=lambda name: (dropped[name][1] != UNWANTED, -dropped[name][0]))
    if not vocabulary.may_repeat:
        words = replace(words, parts=word_parts(vocabulary.meanings, indexed, text, vocabulary.untranslated))
    return words, {name: dropped[name][1] for name in commonest[:MOST_DROPPED]}


def words_to_read(vocabulary: Vocabulary, counts: np.ndarray, head: Head, reference_size: int) -> np.ndarray:
    """Returns the words for the text tower to encode.

    These are only the ones that may become keywords, since a word costs a quarter as much as a photo.
    """
    has_chance = (counts >= LEAST_TO_READ) | (counts >= RAREST * reference_size)
    # The text alone would score a rare word, and may have misread one that could not be translated.
    has_chance &= (counts >= MEASURABLE) | np.logical_not(vocabulary.untranslated)
    others = [word for word in head.words if has_chance[word] or everyday.find(vocabulary.meanings[word])]
    return np.union1d(np.arange(vocabulary.asked), np.array(others, np.int64))


def areas(scores: np.ndarray, tags: sparse.csr_array) -> np.ndarray:
    """Returns each word's area under the ROC curve: how often an image with the tag outranks one without it.

    `scores` and `tags` are (images, words).
    """
    carriers, found = sparse.csc_array(tags), np.full(scores.shape[1], 0.5)
    is_untagged = tags[:_YARDSTICKS].toarray() == 0
    for word, own in enumerate(np.split(carriers.indices, carriers.indptr[1:-1])):
        others = np.sort(scores[:_YARDSTICKS, word][is_untagged[:, word]])
        if len(own) and len(others):
            ranks = [np.searchsorted(others, scores[own, word], side) for side in ("left", "right")]
            found[word] = np.mean(ranks) / len(others)
    return found
