import numpy as np
import pytest
from scipy import sparse

from tagmine.mining.metrics import calibration_error, evaluate
from tagmine.mining.ranking import top_columns, top_entries


@pytest.mark.parametrize("seed", range(10))
def test_quality_agrees_with_the_dense_protocol(seed):
    rng = np.random.default_rng(seed)
    truth, given = rng.random((2, 30, 7)) < 0.2
    truth[:, 0] = False
    scores = rng.integers(0, 4, truth.shape) / 4  # many ties, and a quarter missing
    quality = evaluate(*map(sparse.csr_array, (truth, given, scores)))

    words = truth.any(axis=0)
    right = (truth & given).sum(axis=0)[words]
    precision = np.mean(right / np.maximum(given.sum(axis=0)[words], 1))
    recall = np.mean(right / truth.sum(axis=0)[words])
    hits = [truth[np.lexsort((truth[:, w], -scores[:, w])), w] for w in np.flatnonzero(words)]
    assert quality.precision == pytest.approx(precision)
    assert quality.recall == pytest.approx(recall)
    assert quality.f1 == pytest.approx(2 * precision * recall / (precision + recall))
    assert quality.n_plus == np.count_nonzero(right)
    assert quality.micro_f1 == pytest.approx(2 * right.sum() / (truth.sum() + given.sum()))
    assert quality.map == pytest.approx(np.mean([(hit.cumsum() / np.arange(1, 31))[hit].mean() for hit in hits]))


def test_an_empty_result_gets_the_worst_ranks():
    truth, nothing = sparse.csr_array([[1], [0], [0], [0]]), sparse.csr_array((4, 1))
    quality = evaluate(truth, nothing, nothing)
    assert (quality.f1, quality.micro_f1, quality.map) == (0, 0, 0.25)


def test_calibration_errors_of_different_bins_do_not_cancel():
    truth = sparse.csr_array([[1, 1, 0, 0]])
    assert calibration_error(truth, sparse.csr_array([[0.5, 0.5, 0.5, 0.5]])) == 0
    assert calibration_error(truth, sparse.csr_array([[0.25, 0.25, 0.75, 0.75]])) == pytest.approx(0.75)


@pytest.mark.parametrize("k", [1, 3, 20])
def test_the_best_of_each_row(k):
    values = np.random.default_rng(k).random((6, 9))
    best = np.argsort(-values, axis=1)[:, :k]
    assert np.array_equal(top_columns(values, k), best)
    floor = np.take_along_axis(values, best[:, -1:], axis=1)
    assert np.array_equal(top_entries(sparse.csr_array(values), k).toarray(), values * (values >= floor))
