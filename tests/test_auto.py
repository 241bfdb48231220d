import json
from dataclasses import replace

import numpy as np
import pytest
from mining_job import as_images, prepare, scenes

from tagmine.mining.auto import method
from tagmine.mining.auto.explain import explain
from tagmine.mining.auto.method import Auto
from tagmine.mining.method import TextVectors
from tagmine.mining.metrics import calibration_error
from tagmine.mining.ranking import top_entries
from tagmine.store.images import unit

SUBJECTS = [f"subject{number}" for number in range(8)]
CENTRES = unit(scenes(8, spread=0)[0])


@pytest.fixture(params=["whole", "neighbours"])
def ridge_over(request, monkeypatch):
    if request.param == "neighbours":
        monkeypatch.setattr(method, "WHOLE", 0)


def mine(vectors, terms, targets=None, listed=SUBJECTS, **more):
    """Scores of the targets, or else of the reference itself, and the fit."""
    context, vocabulary = prepare(vectors, terms, listed, **more)
    fitted = Auto().fit(context)
    json.dumps(fitted.choices, allow_nan=False)
    images = context.reference.images if targets is None else as_images(targets, None, vocabulary, 10**6)
    return Auto().score(images, context, fitted).scores.toarray()[:, : len(listed or vocabulary.names)], fitted


@pytest.mark.parametrize(("dimensions", "spread"), [(32, 0.7), (32, 0.02), (3, 0.05), (1500, 1.0)])
def test_the_default_cut_keeps_the_subject_alone(ridge_over, dimensions, spread):
    targets, _, shown = scenes(80, 1, dimensions=dimensions, spread=spread)
    scores, fitted = mine(*scenes(320, dimensions=dimensions, spread=spread, kept=0.6)[:2], targets)
    assert np.mean((scores >= fitted.min_score) == np.eye(8)[shown]) > 0.99


def test_scores_are_the_chance_of_being_tagged(ridge_over):
    context, vocabulary = prepare(*scenes(1200, spread=2, kept=0.6)[:2], SUBJECTS)
    vectors, terms, _ = scenes(1000, 1, spread=2, kept=0.6)
    scores = Auto().score(as_images(vectors, None, vocabulary, 10**6), context, Auto().fit(context)).scores
    assert calibration_error(as_images(vectors, terms, vocabulary).tags, top_entries(scores, 2)) < 0.04


def test_noisy_tags_get_more_smoothing():
    clean, noisy = (mine(*scenes(400, kept=kept)[:2])[1].choices["kernel"] for kept in (1.0, 0.4))
    assert noisy["smoothing"] > clean["smoothing"]


def test_nothing_leaks_when_tags_are_random(ridge_over):
    rng = np.random.default_rng(0)
    names = [f"word{number}" for number in range(40)]
    terms = [[name for name in names if rng.random() < 0.06] for _ in range(500)]
    scores, fitted = mine(rng.normal(size=(500, 32)), terms, rng.normal(size=(50, 32)), names)
    assert fitted.choices["steps"] == ["ridge"]
    assert not any(fitted.choices["evidence"]["reverse"]["weights"] + fitted.choices["evidence"]["hints"]["weights"])
    assert fitted.choices["held_out"]["map"] < 0.09
    assert scores.max() < 0.12


@pytest.mark.parametrize("copies", ["near-duplicates", "one owner"])
def test_a_voice_does_not_vouch_for_itself(ridge_over, copies):
    rng = np.random.default_rng(0)
    rows = np.concatenate([np.arange(300), np.repeat(np.arange(40), 4)])
    spread, voices = (0.01, None) if copies == "near-duplicates" else (0.5, rows)
    vectors = rng.normal(size=(300, 32))[rows] + spread * rng.normal(size=(len(rows), 32))
    _, fitted = mine(vectors, [[name] for name in rng.choice(SUBJECTS, 300)[rows]], voices=voices)
    assert fitted.choices["held_out"]["map"] < 0.2


def test_an_image_unlike_any_other_gets_not_even_the_commonest_word(ridge_over):
    vectors, terms, shown = scenes(400)
    terms = [own + ["outdoors"] * int(subject > 0) for own, subject in zip(terms, shown, strict=True)]
    strange = np.linalg.svd(CENTRES)[2][8:]
    scores, fitted = mine(vectors, terms, np.vstack([CENTRES[1], strange]), [*SUBJECTS, "outdoors"])
    assert scores[0, -1] > 0.9
    assert scores[1:].max() < fitted.min_score


def test_retagging_adds_missing_tags_and_doubts_wrong_ones(ridge_over):
    vectors, terms, shown = scenes(400, kept=0.7)
    terms[0], terms[8], terms[1] = ["subject0"], [], ["subject0"]
    scores, fitted = mine(vectors, terms)
    assert scores[0, 0] > scores[8, 0] > scores[1, 0] > np.quantile(scores[shown != 0, 0], 0.9)
    assert scores[8, 0] > fitted.min_score


def test_a_tag_hints_at_a_word_that_the_picture_does_not_show():
    vectors, terms, _ = scenes(400)
    terms = [own + ["puppy", "dog"] * (row % 5 == 0) for row, own in enumerate(terms)]
    terms[1] += ["puppy"]
    scores, _ = mine(vectors, terms, listed=["dog", *SUBJECTS])
    assert scores[1, 0] > 3 * scores[2, 0]


def test_scores_do_not_depend_on_the_other_targets(ridge_over):
    context, vocabulary = prepare(*scenes(300, spread=2)[:2])
    targets, fitted = as_images(*scenes(20, 1, spread=2)[:2], vocabulary, 10**6), Auto().fit(context)
    together = Auto().score(targets, context, fitted).scores.toarray()
    for rows in (np.array([3]), np.arange(19, 9, -1), np.arange(0)):
        assert np.allclose(
            Auto().score(targets.take(rows), context, fitted).scores.toarray(), together[rows], atol=1e-4
        )


def test_rare_words_beyond_the_whole_ridge_rely_on_neighbours(monkeypatch):
    monkeypatch.setattr(method, "COEFFICIENTS", 3 * 320)
    targets, _, shown = scenes(80, 1)
    assert np.array_equal(mine(*scenes(320)[:2], targets)[0].argmax(axis=1), shown)


@pytest.mark.parametrize("count", [1, 2, 3, 12])
def test_a_tiny_reference_works(count):
    vectors, terms, shown = scenes(count, spread=0.2)
    scores, fitted = mine(vectors, [own[:1] for own in terms], scenes(count, 1, spread=0.2)[0], listed=None)
    assert np.array_equal(scores >= fitted.min_score, np.eye(min(count, 8))[shown])


@pytest.mark.parametrize("value", [0.0, 1.0])
def test_identical_vectors_give_finite_scores(ridge_over, value):
    scores, _ = mine(np.full((120, 2), value), scenes(120)[1], np.ones((2, 2)))
    assert ((scores >= 0) & (scores <= 1)).all()


def text(names):
    return np.array([CENTRES[int(name[-1])] * (name in SUBJECTS) for name in names])


@pytest.mark.parametrize("tagged", [0, 6])
def test_text_names_words_that_no_image_carries(tagged):
    vectors, terms, shown = scenes(320, spread=1.2)
    terms = [own[:1] * int(subject < tagged) for own, subject in zip(terms, shown, strict=True)]
    targets, _, shown = scenes(80, 1)
    scores, fitted = mine(vectors, terms, targets, text=text)
    assert np.array_equal(scores.argmax(axis=1), shown)
    assert np.mean((scores >= fitted.min_score) == np.eye(8)[shown]) > 0.95


def test_a_few_tags_do_not_silence_the_text():
    vectors = scenes(40)[0]
    scores, fitted = mine(vectors, [["subject3"]] + [[]] * 39, CENTRES, text=text)
    assert np.array_equal(scores.argmax(axis=1)[1:], np.arange(1, 8))
    assert scores[3, 3] > fitted.min_score


def test_text_gets_weight_only_if_it_helps():
    vectors, terms, _ = scenes(200, spread=3)
    noise = unit(np.random.default_rng(0).normal(size=(13, 32)))
    assert "text" in mine(vectors, terms, text=text)[1].choices["steps"]
    assert "text" not in mine(vectors, terms, text=lambda names: noise)[1].choices["steps"]


def test_a_keyword_is_explained_by_images_that_carry_it():
    vectors, terms, shown = scenes(1600, spread=0.3)
    context, _ = prepare(vectors, terms, [*SUBJECTS, "unseen"])
    images = context.reference.images.take(np.array([0, 1]))
    (own, far, unseen), () = explain(images, [[0, 5, 8], []], context, Auto().fit(context))
    for (keys, shares), subject in ((own, 0), (far, 5)):
        assert set(shown[keys]) == {subject}
        assert 0 not in keys
        assert 0 < shares.sum() <= 1.001
        assert list(shares) == sorted(shares, reverse=True)
    assert len(unseen[0]) == 0


def test_the_best_images_of_an_easy_word_do_not_tie():
    scores, _ = mine(*scenes(400, spread=1.0, kept=0.75)[:2], scenes(800, 1, spread=0.7)[0])
    assert len(np.unique(np.sort(scores, axis=0)[-5:])) == 5 * len(SUBJECTS)


def test_text_knows_a_word_that_is_true_of_every_photo_from_one_that_is_true_of_none():
    """Centring hides both. The photos all show subject 0, and some look a little more like subject 1 than others."""
    raw = 0.1 * np.eye(32)[0] + 0.1 * unit(np.random.default_rng(0).normal(size=(60, 32)))
    raw = np.hstack([raw, np.ones((60, 1))]).astype(np.float32)  # most of a SigLIP vector is common to all photos
    context, _ = prepare(raw - raw.mean(axis=0), [[]] * 60, SUBJECTS[:2])
    read = TextVectors.centred(np.eye(2, 33, dtype=np.float32) + 1e-6, raw.mean(axis=0), (raw**2).mean(axis=0))
    context = replace(context, words=replace(context.words, text=read))
    fitted = Auto().fit(context)
    given = Auto().score(context.reference.images, context, fitted).scores.toarray() >= fitted.min_score
    assert given.mean(axis=0) == pytest.approx([1, 0], abs=0.05)
