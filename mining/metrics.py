"""Measures how good keywords are, by the protocol of the Corel5k literature."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .ranking import entry_rows


@dataclass(frozen=True)
class Quality:
    """Holds figures that lie in 0..1, except `n_plus`. Averages run over the words that are true of some image."""

    precision: float
    recall: float
    f1: float  # the harmonic mean of those two averages
    n_plus: int  # words with any recall
    micro_f1: float  # over all pairs, whatever their word
    map: float  # mean average precision


def evaluate(truth: sparse.csr_array, given: sparse.csr_array, ranking: sparse.csr_array) -> Quality:
    """Measures keywords against the truth.

    All three are (images, words). `given` marks the keywords; `ranking` stores a score for each pair in the index.
    """
    true, chosen, right = (pairs.astype(bool).sum(axis=0) for pairs in (truth, given, truth * given))
    words = true > 0
    if not words.any():
        return Quality(0.0, 0.0, 0.0, 0, 0.0, 0.0)
    precision = float(np.mean(right[words] / np.maximum(chosen[words], 1)))
    recall = float(np.mean(right[words] / true[words]))
    return Quality(
        precision=precision,
        recall=recall,
        f1=2 * precision * recall / (precision + recall) if right.any() else 0.0,
        n_plus=int(np.count_nonzero(right)),
        micro_f1=float(2 * right.sum() / (true.sum() + chosen.sum())),
        map=float(average_precisions(truth, ranking)[words].mean()),
    )


def word_figures(truth: sparse.csr_array, indexed: sparse.csr_array) -> tuple[np.ndarray, ...]:
    """Returns five (words,) arrays: the counts of true and of indexed images, and precision, recall and F1."""
    true, chosen, right = (pairs.astype(bool).sum(axis=0) for pairs in (truth, indexed, truth * indexed))
    return (
        true,
        chosen,
        right / np.maximum(chosen, 1),
        right / np.maximum(true, 1),
        2 * right / np.maximum(true + chosen, 1),
    )


def bias(truth: sparse.csr_array, scores: sparse.csr_array) -> float:
    """Returns the mean stored score less the share that is true, over the words that are true of some image."""
    scores = sparse.csr_array(scores[:, np.flatnonzero(truth.sum(axis=0))])
    right = truth[:, np.flatnonzero(truth.sum(axis=0))] * scores
    return float((scores.sum() - right.count_nonzero()) / max(scores.count_nonzero(), 1))


def average_precisions(truth: sparse.csr_array, ranking: sparse.csr_array) -> np.ndarray:
    """Returns each word's average precision.

    Pairs missing from the ranking come last, and in any tie the true pairs come last.
    """
    images = len(truth.indptr) - 1
    true = truth.astype(bool).sum(axis=0)
    true_columns, columns = truth.astype(bool).tocsc(), ranking.tocsc()
    result = np.zeros(len(true))
    for word in np.flatnonzero(true):
        span, true_span = (slice(*matrix.indptr[word : word + 2]) for matrix in (columns, true_columns))
        hit = np.isin(columns.indices[span], true_columns.indices[true_span][true_columns.data[true_span]])
        ranks = 1 + np.flatnonzero(hit[np.lexsort((hit, np.negative(columns.data[span])))])
        ranks = np.concatenate([ranks, np.arange(images - true[word] + len(ranks), images) + 1])
        result[word] = np.mean(np.arange(1, true[word] + 1) / ranks)
    return result


def calibration_error(truth: sparse.csr_array, scores: sparse.csr_array, bins: int = 10) -> float:
    """Returns the expected calibration error of the stored scores.

    That is their mean gap to the share that is true, in bins of equal width.
    """
    if not scores.nnz:
        return 0.0
    true = truth[entry_rows(scores), scores.indices] != 0
    gaps = np.bincount(np.minimum(scores.data * bins, bins - 1).astype(int), weights=scores.data - true)
    return float(np.abs(gaps).sum() / scores.nnz)
