"""Each image's candidate keywords, and the evidence for them, step by step."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ...store.images import Images
from ..correlations import refine
from ..method import Context
from ..ranking import from_columns
from ..reverse import reverse_scores
from ..voices import Voices
from .candidates import Candidates, shortlist
from .hints import Hints
from .ridge import Kernel, Surroundings, WholeRidge
from .text import Text

WELL_KNOWN = 20  # images that carry a word before one of them hardly moves its correlations

# In the order in which they are tried, after "ridge".
STEPS = ("text", "centroids", "vote", "refinement", "reverse")


@dataclass(frozen=True)
class Sources:
    """What was learnt from the reference to gather evidence with."""

    voices: Voices
    kernel: Kernel
    hints: Hints
    whole: WholeRidge | None
    text: Text | None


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
    hints = sources.hints.shares(images, sources.voices)
    predicted = whole.predict(images, sources.kernel) if whole else np.zeros((3, len(images), 0))
    covered = whole.words if whole else np.zeros(0, np.int64)
    local = sparse.csr_array(local * ~np.isin(np.arange(size), covered))
    text = sources.text
    by_text, best_match = text.shortlist(images, size) if text else (0 * vote, np.zeros((len(images), 1)))
    promise = local + shortlist(predicted[0] + 0.1 * predicted[1], covered, size) + 0.3 * by_text + 0.02 * vote
    promise += 0.5 * hints + (0 if held_out else 2) * images.tags
    reverse = _reverse_beyond(images, near, context) if "reverse" in steps else None
    candidates = Candidates.best(promise if reverse is None else promise + 0.02 * reverse, words.indexed)
    columns, at = candidates.words, candidates.values

    ridge, rarity = at(local), np.log((context.reference.size + 1) / (words.counts + 1), dtype=np.float32)[columns]
    features, own, explained = {"hints": [at(hints)]}, at(images.tags) > 0, np.zeros_like(ridge)
    if whole:
        inside = np.isin(columns, covered).astype(np.float32)
        found = np.take_along_axis(predicted, np.searchsorted(covered[:-1], columns)[None], axis=2) * inside
        ridge, explained = ridge + found[0], found[2]
        features["centroids"] = [found[1], np.minimum(found[1], 0.2), np.minimum(found[1], 0.4), 1 - inside]
    strength = _log(ridge, 0.03)
    capped = [np.minimum(ridge, cap) for cap in (0.15, 0.3, 0.6)]  # incomplete tags level off well below certainty
    features["ridge"] = [ridge, strength, *capped, rarity * strength, rarity, -rarity]
    nearest = np.broadcast_to(near.cosines.max(axis=1, initial=0)[:, None], columns.shape)
    features["vote"] = [_log(at(vote), 0.003), nearest * strength, (1 - nearest) * strength, nearest, -nearest]
    if text:
        match, level = text.matches(images, columns, own & held_out)
        features["text alone"] = text.alone(images, columns, match, best_match)
        shape = [match, match - best_match, np.minimum(match, 1), np.minimum(match - level, 0)]
        # The ridge has already given credit for the part of the match that it could have predicted.
        features["text"] = [*shape, match * rarity, match * np.maximum(level, 0), level, -level, -explained]
    if "refinement" in steps:
        usual = words.counts[columns] >= WELL_KNOWN
        first = candidates.matrix(np.where(ridge > 0.02, ridge * usual, 0))
        first.eliminate_zeros()
        features["refinement"] = [np.sqrt(at(refine(first, words.combined, beta=1)) * usual)]
    if reverse is not None:
        features["reverse"] = [np.sqrt(at(reverse))]
    return Evidence(candidates, own, features)


def _vote_weights(near: Surroundings, kernel: Kernel) -> np.ndarray:
    weights = np.exp(6 * kernel.sharpness * (near.cosines - near.cosines.max(axis=1, keepdims=True, initial=-1)))
    weights /= (near.firsts[:, :, None] == near.firsts[:, None, :]).sum(axis=2)
    return weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-30)


def _reverse_beyond(images: Images, near: Surroundings, context: Context) -> sparse.csr_array:
    """Reverse annotation's scores, but not for a word that has the image or a neighbour among its exemplars.

    The search has heard those already, and a reference image's own tags helped to choose them.
    """
    keys = context.words.exemplar_keys
    word, place = np.nonzero(keys >= 0)
    met, rows = np.unique(np.column_stack([images.keys, near.keys]), return_inverse=True)
    row = np.searchsorted(met[:-1], keys[word, place])
    hit = met[row] == keys[word, place]
    exemplar_of = sparse.csr_array((np.ones(hit.sum()), (row[hit], word[hit])), shape=(len(met), len(keys)))
    heard = from_columns(np.ones(rows.shape), rows, len(met)) @ exemplar_of
    scores = reverse_scores(images, context.words, context.clusters)
    return sparse.csr_array(scores - scores * (heard > 0))


def _log(values: np.ndarray, floor: float) -> np.ndarray:
    return np.log(np.maximum(values, 0) + floor)
