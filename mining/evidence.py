"""Each image's candidate keywords, and the evidence for them, step by step."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import expit

from ..store.images import Images, Regions
from .correlations import refine
from .hints import Hints
from .logistic import Logistic
from .method import Context, Words
from .ranking import from_columns, top_columns
from .reverse import link_keywords, reverse_scores
from .ridge import Kernel, Surroundings, WholeRidge
from .voices import Voices

CANDIDATES = 64
BLOCK = 1_000_000  # image-word pairs held densely at once
WELL_KNOWN = 20  # images that carry a word before one of them hardly moves its correlations
FOLDS = 4

# In the order in which they are tried, after "ridge".
STEPS = ("text", "centroids", "vote", "refinement", "reverse")

# For words that no image carries, where the reference has too few tags to fit it on.
TEXT_ALONE = Logistic.given(1.0, 0.5, -3.0)


@dataclass(frozen=True)
class Sources:
    """What was learnt from the reference to gather evidence with."""

    voices: Voices
    kernel: Kernel
    hints: Hints
    whole: WholeRidge | None
    text_spread: float  # the standard deviation of the cosines between images and words


@dataclass(frozen=True)
class Evidence:
    """Every array is (images, candidates)."""

    words: np.ndarray
    known: np.ndarray  # False where there is no evidence: the pair only fills its row
    own: np.ndarray  # the image has this tag
    steps: dict[str, list[np.ndarray]]  # features. "hints" and "text alone" are weighed apart from the others


def gather_evidence(
    images: Images, near: Surroundings, context: Context, sources: Sources, steps: Collection[str], held_out: bool
) -> Evidence:
    """`held_out` images are reference images whose tags are to be predicted, so those do not choose candidates."""
    words = context.words
    local, vote = near.vote(sources.kernel.weights(near)), near.vote(_vote_weights(near, sources.kernel))
    largest, mean = sources.hints.shares(images, sources.voices)
    urged = 0.02 * vote + 0.5 * largest + (0 if held_out else 2) * images.tags
    step = max(1, min(BLOCK // len(words.names), 512))
    blocks = (np.arange(start, min(start + step, len(images))) for start in range(0, len(images), step))
    parts = [_candidates(images.take(rows), local[rows], urged[rows], words, sources) for rows in blocks]
    columns, known, ridge, centroid, text, lead = map(np.concatenate, zip(*parts, strict=True))

    def at(matrix: sparse.csr_array) -> np.ndarray:
        rows = np.repeat(np.arange(len(images)), columns.shape[1])
        return matrix.sorted_indices()[rows, columns.ravel()].reshape(columns.shape).astype(np.float32)

    frequency = np.log1p(words.counts).astype(np.float32)[columns]
    features = {"ridge": [ridge, _log(ridge, 0.03), _log(ridge, 0.2), frequency, frequency * _log(ridge, 0.03)]}
    if "text" in steps and words.text is not None:
        features["text"] = [text, lead, np.maximum(text, 0) ** 2, text * frequency, text * _log(ridge, 0.03)]
    if "centroids" in steps and sources.whole:
        features["centroids"] = [centroid, centroid**2, np.isin(columns, sources.whole.words).astype(np.float32)]
    if "vote" in steps:
        nearest = np.broadcast_to(near.cosines.max(axis=1, initial=0)[:, None], columns.shape)
        features["vote"] = [_log(at(vote), 0.003), nearest, nearest * _log(ridge, 0.03)]
    if "refinement" in steps:
        usual = words.counts[columns] >= WELL_KNOWN
        first = from_columns(np.maximum(ridge, 0) * usual, columns, len(words.names))
        features["refinement"] = [np.sqrt(at(refine(first, words.combined, beta=1)) * usual), usual.astype(np.float32)]
    if "reverse" in steps:
        reverse = _reverse_held_out(images, context) if held_out else reverse_scores(images, words, context.clusters)
        features["reverse"] = [np.sqrt(at(reverse))]
    strongest, average = at(largest), at(mean)
    features["hints"] = [strongest, _log(strongest, 0.03), average, _log(average, 0.01)]
    features["text alone"] = [text, lead]
    return Evidence(columns, known, at(images.tags) > 0, features)


def _candidates(
    images: Images, local: sparse.csr_array, urged: sparse.csr_array, words: Words, sources: Sources
) -> tuple[np.ndarray, ...]:
    indexed = np.flatnonzero(words.indexed)
    ridge, promise = local[:, indexed].toarray(), urged[:, indexed].astype(np.float32).toarray()
    known = promise > 0
    centroid, text = np.zeros((2, *ridge.shape), np.float32)
    if sources.whole:
        covered = np.searchsorted(indexed, sources.whole.words)
        ridge[:, covered], centroid[:, covered] = sources.whole.predict(images, sources.kernel)
        promise[:, covered] += 0.1 * centroid[:, covered]
        known[:, covered] = True
    best = np.zeros((len(images), 1), np.float32)
    if words.text is not None:
        read = np.flatnonzero(words.text.any(axis=1)[indexed])
        text[:, read] = cosines = images.vectors @ words.text[indexed[read]].T / sources.text_spread
        best = text.max(axis=1, keepdims=True)
        promise[:, read] += 0.3 * expit(TEXT_ALONE.logits([cosines, cosines - best]))
        known[:, read] = True
    promise += ridge
    promise += known
    chosen = top_columns(promise, CANDIDATES)
    known, ridge, centroid, text = (np.take_along_axis(x, chosen, axis=1) for x in (known, ridge, centroid, text))
    return indexed[chosen], known, ridge, centroid, text, text - best


def _vote_weights(near: Surroundings, kernel: Kernel) -> np.ndarray:
    weights = np.exp(6 * kernel.sharpness * (near.cosines - near.cosines.max(axis=1, keepdims=True, initial=-1)))
    weights /= (near.firsts[:, :, None] == near.firsts[:, None, :]).sum(axis=2)
    return weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-30)


def _reverse_held_out(images: Images, context: Context) -> sparse.csr_array:
    """Where an image is one of a word's exemplars, the pair is scored again without it."""
    words, clusters = context.words, context.clusters
    scores, keys = reverse_scores(images, words, clusters), words.exemplar_keys
    for fold in range(FOLDS):
        word, place = np.nonzero(np.isin(keys, images.keys[fold::FOLDS]))
        if not len(word):
            continue
        kept = (keys >= 0) & np.isin(np.arange(len(keys)), word)[:, None]
        kept[word, place] = False
        row, column = np.nonzero(kept)
        vectors = words.exemplars.vectors[words.exemplars.offsets[row] + column]
        exemplars = Regions(np.concatenate([[0], np.cumsum(kept.sum(axis=1))]), vectors)
        packed = np.take_along_axis(np.where(kept, keys, -1), np.argsort(~kept, axis=1, kind="stable"), axis=1)
        blind = replace(words, exemplars=exemplars, exemplar_keys=packed)
        again = reverse_scores(images, blind, link_keywords(blind, clusters.centres, clusters.mass))
        order = np.argsort(images.keys)
        image = order[np.searchsorted(images.keys, keys[word, place], sorter=order)]
        redone = sparse.csr_array((np.ones(len(word), np.float32), (image, word)), shape=scores.shape)
        scores = scores - scores * redone + again * redone
    return scores


def _log(values: np.ndarray, floor: float) -> np.ndarray:
    return np.log(np.maximum(values, 0) + floor)
