"""Holds the learning rules, which turn (queries, images) weights and a word model into (queries, words) scores."""

import numpy as np
from scipy import sparse

from ..ranking import entry_rows, places, unit_sums
from .word_models import WordModel

EM_ROUNDS = 3
MOST_STEPS = 10


def coherent(weights: sparse.csr_array, model: WordModel) -> sparse.csr_array:
    """Runs CLM's EM, which moves the weights towards neighbours whose words the query's language model finds likely."""
    pairs = unit_sums(model.own)[weights.indices]
    pair, queries = entry_rows(pairs), entry_rows(weights)
    posterior = weights.copy()
    for _ in range(EM_ROUNDS if pairs.nnz else 0):
        language = np.maximum(model.expect(posterior)[queries[pair], pairs.indices], 1e-30)
        posterior = weights.copy()
        posterior.data *= np.exp(np.bincount(pair, pairs.data * np.log(language), weights.nnz))
        posterior = unit_sums(posterior)
    return posterior


def progressive(
    weights: sparse.csr_array, model: WordModel, allowed: np.ndarray, steps: int, strength: float
) -> sparse.csr_array:
    """Chooses words in turn (Eq. 20): each one reweights the neighbours by P(word | neighbour) ** strength.

    Conditional probabilities neither fall from step to step nor compare across images. So they give only the order,
    and the words then take the query's unconditional scores in that order.
    """
    scores = model.expect(weights)
    entries = np.flatnonzero(allowed[scores.indices])
    rows, words, falling = entry_rows(scores)[entries], scores.indices[entries], np.negative(scores.data[entries])
    turn = np.full(len(entries), MOST_STEPS)
    for step in range(min(steps, MOST_STEPS) if len(entries) else 0):
        conditional = np.where(turn < step, -1, model.expect(weights)[rows, words])
        best = np.lexsort((-conditional, rows))[places(rows) == 0]
        turn[best] = np.minimum(turn[best], step)
        chosen = np.zeros(len(weights.indptr) - 1, np.int64)
        chosen[rows[best]] = words[best]
        given = chosen[entry_rows(weights)]
        weights = weights.copy()
        weights.data *= (model.own[weights.indices, given] + model.background[given]) ** strength
        weights = unit_sums(weights)
    scores.data[entries[np.lexsort((falling, turn, rows))]] = -falling[np.lexsort((falling, rows))]
    return scores
