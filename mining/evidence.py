"""Each image's candidate keywords, and the evidence for them, step by step."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import expit

from ..store.images import Images, Regions
from .candidates import Candidates, shortlist
from .correlations import refine
from .hints import Hints
from .logistic import Logistic
from .method import Context, Words
from .reverse import link_keywords, reverse_scores
from .ridge import Kernel, Surroundings, WholeRidge
from .voices import Voices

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

    candidates: Candidates
    own: np.ndarray  # the image has this tag
    steps: dict[str, list[np.ndarray]]  # features. "hints" and "text alone" are weighed apart from the others


def gather_evidence(
    images: Images, near: Surroundings, context: Context, sources: Sources, steps: Collection[str], held_out: bool
) -> Evidence:
    """`held_out` images are reference images whose tags are to be predicted, so no tag makes itself a candidate."""
    words, whole, size = context.words, sources.whole, len(context.words.names)
    local, vote = near.vote(sources.kernel.weights(near)), near.vote(_vote_weights(near, sources.kernel))
    largest, mean = sources.hints.shares(images, sources.voices)
    predicted = whole.predict(images, sources.kernel) if whole else np.zeros((2, len(images), 0))
    covered = whole.words if whole else np.zeros(0, np.int64)
    local = sparse.csr_array(local * ~np.isin(np.arange(size), covered))
    by_text, best_text = _text_shortlist(images, words, sources.text_spread)
    promise = local + shortlist(predicted[0] + 0.1 * predicted[1], covered, size) + 0.3 * by_text + 0.02 * vote
    candidates = Candidates.best(promise + 0.5 * largest + (0 if held_out else 2) * images.tags, words.indexed)
    columns, at = candidates.words, candidates.values

    ridge, frequency = at(local), np.log1p(words.counts).astype(np.float32)[columns]
    features: dict[str, list[np.ndarray]] = {}
    if whole:
        inside = np.isin(columns, covered)
        found = np.take_along_axis(predicted, np.searchsorted(covered[:-1], columns)[None], axis=2) * inside
        ridge += found[0]
        features["centroids"] = [found[1], found[1] ** 2, inside.astype(np.float32)]
    features["ridge"] = [ridge, _log(ridge, 0.03), _log(ridge, 0.2), frequency, frequency * _log(ridge, 0.03)]
    if words.text is not None:
        text = np.stack([words.text[own] @ vector for own, vector in zip(columns, images.vectors, strict=True)])
        text /= sources.text_spread
        features["text alone"] = [text, text - best_text]
        features["text"] = [
            text,
            text - best_text,
            np.maximum(text, 0) ** 2,
            text * frequency,
            text * _log(ridge, 0.03),
        ]
    nearest = np.broadcast_to(near.cosines.max(axis=1, initial=0)[:, None], columns.shape)
    features["vote"] = [_log(at(vote), 0.003), nearest, nearest * _log(ridge, 0.03)]
    if "refinement" in steps:
        usual = (words.counts[columns] >= WELL_KNOWN).astype(np.float32)
        first = candidates.matrix(np.where(ridge > 0.02, ridge * usual, 0))
        first.eliminate_zeros()
        features["refinement"] = [np.sqrt(at(refine(first, words.combined, beta=1)) * usual), usual]
    if "reverse" in steps:
        reverse = _reverse_held_out(images, context) if held_out else reverse_scores(images, words, context.clusters)
        features["reverse"] = [np.sqrt(at(reverse))]
    strongest, average = at(largest), at(mean)
    features["hints"] = [strongest, _log(strongest, 0.03), average, _log(average, 0.01)]
    return Evidence(candidates, at(images.tags) > 0, features)


def _text_shortlist(images: Images, words: Words, spread: float) -> tuple[sparse.csr_array, np.ndarray]:
    """The likeliest words by the text tower alone, and (images, 1) the cosine of the best, in units of `spread`."""
    read = [] if words.text is None else np.flatnonzero(words.text.any(axis=1) & words.indexed)
    if words.text is None or not len(read):
        return sparse.csr_array(images.tags.shape, dtype=np.float32), np.zeros((len(images), 1), np.float32)
    text, parts, bests = words.text[read] / spread, [], []
    for vectors in np.array_split(images.vectors, min(len(images), len(images) * len(read) // BLOCK + 1)):
        cosines = vectors @ text.T
        bests.append(cosines.max(axis=1, keepdims=True))
        parts.append(shortlist(expit(TEXT_ALONE.logits([cosines, cosines - bests[-1]])), read, len(words.names)))
    return sparse.csr_array(sparse.vstack(parts)), np.concatenate(bests)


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
