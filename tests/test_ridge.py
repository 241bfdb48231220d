from dataclasses import replace

import numpy as np
import pytest
from mining_job import as_images, prepare, scenes
from scipy import sparse
from scipy.special import expit

from tagmine.mining.auto.candidates import CANDIDATES, Candidates
from tagmine.mining.auto.hints import Hints
from tagmine.mining.auto.ridge import CONSTANT, Kernel, WholeRidge, surround
from tagmine.mining.auto.tuning import with_contrast
from tagmine.mining.logistic import fit_logistic
from tagmine.mining.voices import Voices

KERNEL, VOICES = Kernel(3.0, 0.4), Voices(duplicate=0.9999, house=-1)


def dense_ridge(images, query):
    x, tags = images.vectors.astype(float), images.tags.toarray()
    noise = 0.4 * (np.eye(len(x)) + (images.voices[:, None] == images.voices)) / 2
    return (np.exp(3 * (x @ query - 1)) + CONSTANT) @ np.linalg.solve(
        np.exp(3 * (x @ x.T - 1)) + CONSTANT + noise, tags
    )


@pytest.fixture(scope="module")
def small():
    vectors, terms, _ = scenes(30)
    context, vocabulary = prepare(vectors, terms, voices=np.maximum(np.arange(30) // 3, np.arange(30) - 14) + 100)
    return context.reference, as_images(scenes(5, seed=1)[0], None, vocabulary, first_key=1000)


def test_both_ridges_agree_with_the_dense_one(small):
    reference, targets = small
    expected = [dense_ridge(reference.images, query) for query in targets.vectors]
    whole = WholeRidge.fit(reference.images, np.arange(targets.tags.shape[1]), KERNEL, VOICES)
    near = surround(reference, targets, VOICES)
    assert np.allclose(whole.predict(targets, KERNEL)[0], expected, atol=1e-4)
    assert np.allclose(near.vote(KERNEL.weights(near)).toarray(), expected, atol=1e-4)


def test_held_out_is_as_if_the_voice_had_never_been_there(small):
    images = small[0].images
    text = images.vectors[: images.tags.shape[1]]
    whole = WholeRidge.fit(images, np.arange(len(text)), KERNEL, VOICES, text)
    near = surround(small[0], images, VOICES, held_out=True)
    local, (ridge, centroid, matches) = near.vote(KERNEL.weights(near)).toarray(), whole.predict(images, KERNEL)
    centre_lengths = np.linalg.norm(images.tags.T @ images.vectors, axis=1) / images.tags.sum(axis=0)
    for row, query in enumerate(images.vectors):
        others = images.take(np.flatnonzero(images.voices != images.voices[row]))
        assert np.allclose(ridge[row], dense_ridge(others, query), atol=1e-4)
        assert np.allclose(local[row], dense_ridge(others, query), atol=1e-4)
        read = replace(others, tags=sparse.csr_array(others.vectors @ text.T))
        assert np.allclose(matches[row], dense_ridge(read, query), atol=1e-4)
        mean = (others.vectors @ query) @ others.tags / np.maximum(others.tags.sum(axis=0), 1)
        assert np.allclose(centroid[row], mean / centre_lengths, atol=1e-4)


def test_hints_leave_out_the_image_itself(small):
    tags = np.random.default_rng(0).random((30, 8)) < 0.4
    images = replace(small[0].images, tags=sparse.csr_array(tags.astype(np.float32)), voices=np.arange(30))
    shares = Hints.count(images, np.ones(8, bool), VOICES).shares(images, VOICES).toarray()
    for row, own in enumerate(tags):
        others = np.delete(tags, row, axis=0).astype(float)
        given = np.maximum(others.T @ others - 1, 0) / (others.sum(axis=0)[:, None] + 1) * (1 - np.eye(8))
        assert np.allclose(shares[row], given[own].max(axis=0, initial=0))


def test_candidates_are_the_best_allowed_entries():
    rng = np.random.default_rng(0)
    promise = rng.permutation(np.linspace(-1, 3, 1500)).reshape(5, 300) * (rng.random((5, 300)) < rng.random((5, 1)))
    allowed = np.arange(300) % 3 > 0
    candidates = Candidates.best(sparse.csr_array(promise), allowed)
    for row, values in enumerate(promise):
        best = [word for word in np.argsort(-values) if values[word] and allowed[word]][:CANDIDATES]
        assert candidates.words[row][candidates.real[row]].tolist() == best
        assert np.allclose(candidates.values(sparse.csr_array(promise))[row, : len(best)], values[best])


def test_logistic_regression_finds_the_weights_of_thinned_examples():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 40_000)) * [[1], [10]]
    true = rng.random(len(a)) < expit(2 * a - 0.1 * b - 3)
    kept = true | (np.arange(len(a)) % 4 == 0)
    model, _ = fit_logistic([a[kept], b[kept], -b[kept]], true[kept], np.where(true, 1.0, 4.0)[kept])
    assert model.weights == pytest.approx([2, 0, 0.1, -3], rel=0.06)


def test_contrast_keeps_each_words_ranking_and_all_that_passes_the_cut():
    scores = np.linspace(0.001, 0.9, 200, dtype=np.float32)[:, None].repeat(3, axis=1)
    result = with_contrast(sparse.csr_array(scores), np.array([3, 20, 900]), 0.2, 0.75).toarray()
    assert (np.diff(result, axis=0) > 0).all()
    assert np.array_equal(result * (result >= 0.2), scores * (scores >= 0.2))
    assert result[10, 0] < result[10, 2] == pytest.approx(scores[10, 2], abs=1e-5)
    assert result[35, 0] > result[35, 2]
