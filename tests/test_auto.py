import json
from dataclasses import replace

import numpy as np
import pytest
from mining_job import as_images, prepare, scenes

from tagmine.mining.albums import Albums
from tagmine.mining.auto.audit import MISSING, WRONG, audit
from tagmine.mining.auto.explain import explain
from tagmine.mining.auto.judge import Judge
from tagmine.mining.auto.look_alikes import LookAlikes
from tagmine.mining.auto.method import Auto
from tagmine.mining.auto.text_alone import everyday_fits
from tagmine.mining.correction import NOISE, SHARPNESS, TRUST, corrected
from tagmine.mining.head import RIDGE, Head, Sums
from tagmine.mining.method import WordVectors
from tagmine.mining.vocabulary import everyday
from tagmine.mining.votes import voters
from tagmine.store.images import unit

SUBJECTS = [f"subject{number}" for number in range(8)]
CENTRES = unit(scenes(8, spread=0)[0])


def cuts(fitted, scores):
    return fitted.arrays["cuts"][: scores.shape[1]]


def mine(vectors, terms, targets=None, listed=SUBJECTS, **more):
    """Scores of the targets, or else of the reference itself, and the fit."""
    context, vocabulary = prepare(vectors, terms, listed, **more)
    fitted = Auto().fit(context)
    json.dumps(fitted.choices, allow_nan=False)
    images = context.reference.images if targets is None else as_images(targets, None, vocabulary, 10**6)
    return Auto().score(images, context, fitted).scores.toarray()[:, : len(listed or vocabulary.names)], fitted


@pytest.mark.parametrize(("dimensions", "spread"), [(32, 0.7), (32, 0.02), (3, 0.05), (1500, 1.0)])
def test_the_default_cut_keeps_the_subject_alone(dimensions, spread):
    targets, _, shown = scenes(80, 1, dimensions=dimensions, spread=spread)
    scores, fitted = mine(*scenes(320, dimensions=dimensions, spread=spread, kept=0.6)[:2], targets)
    assert np.mean((scores >= cuts(fitted, scores)) == np.eye(8)[shown]) > 0.99


def test_scores_are_the_chance_of_being_true_though_taggers_note_few_words():
    targets, _, shown = scenes(1000, 1, spread=1.2)
    scores, fitted = mine(*scenes(1600, spread=1.2, kept=0.4)[:2], targets)
    published = scores >= cuts(fitted, scores)
    assert abs(scores[published].mean() - np.eye(8)[shown][published].mean()) < 0.2
    assert fitted.choices["noted"] == pytest.approx(0.4, abs=0.1)


def test_the_head_adds_up_over_shards_and_leaves_groups_out_exactly():
    vectors, terms, _ = scenes(200, kept=0.7)
    images, words = prepare(vectors, terms, SUBJECTS)[0].reference.images, np.arange(8)
    head = Head.fit(Sums.total(Sums.of(block, words) for block in images.blocks(37)), words)
    x, y = images.vectors - head.centre, images.tags[:, words].toarray() - head.rates

    def dense(rows):
        return np.linalg.solve(x[rows].T @ x[rows] + RIDGE * np.eye(32), x[rows].T @ y[rows])

    assert np.allclose(head.weights, dense(np.arange(200)), atol=1e-4)
    groups = np.maximum(np.arange(200), 4)
    probes = unit(np.random.default_rng(0).normal(size=x.shape))
    held = head.evaluate(head.held_out(replace(head.estimate(images), vectors=probes), images, groups))
    for own in (groups == 4, groups == 50):
        assert np.allclose(held[own], probes[own] @ dense(~own), atol=1e-4)


def test_the_correction_is_a_kernel_regression_of_the_heads_errors():
    context, vocabulary = prepare(*scenes(300, kept=0.7)[:2], SUBJECTS)
    head, query, columns = context.words.head, as_images(scenes(1, 5)[0], None, vocabulary, 10**6), np.arange(8)
    near = voters(context.reference, query, vectors=True)
    others = near.images.take(near.rows[0])
    errors = others.tags[:, columns].toarray() - head.rates - (others.vectors - head.centre) @ head.weights
    among, to_query = (np.exp(SHARPNESS * (own.vectors @ others.vectors.T - 1)) for own in (others, query))
    dense = (query.vectors - head.centre) @ head.weights + TRUST * to_query @ np.linalg.solve(
        among + NOISE * np.eye(len(others)), errors
    )
    assert np.allclose(head.evaluate(corrected(head, query, near, Albums(1, -1), near.found)), dense, atol=1e-4)


def test_nothing_leaks_when_tags_are_random():
    rng = np.random.default_rng(0)
    names = [f"word{number}" for number in range(40)]
    terms = [[name for name in names if rng.random() < 0.06] for _ in range(500)]
    _, fitted = mine(rng.normal(size=(500, 32)), terms, rng.normal(size=(50, 32)), names)
    assert fitted.choices["held_out"]["map"] < 0.09


@pytest.mark.parametrize("copies", ["near-duplicates", "one owner"])
def test_an_album_does_not_vouch_for_itself(copies):
    rng = np.random.default_rng(0)
    rows = np.concatenate([np.arange(300), np.repeat(np.arange(40), 4)])
    spread, owners = (0.01, None) if copies == "near-duplicates" else (0.5, rows)
    vectors = rng.normal(size=(300, 32))[rows] + spread * rng.normal(size=(len(rows), 32))
    _, fitted = mine(vectors, [[name] for name in rng.choice(SUBJECTS, 300)[rows]], owners=owners)
    assert fitted.choices["held_out"]["map"] < 0.2


def test_an_image_unlike_any_other_gets_not_even_the_commonest_word():
    vectors, terms, shown = scenes(400)
    terms = [own + ["outdoors"] * int(subject > 0) for own, subject in zip(terms, shown, strict=True)]
    strange = np.linalg.svd(CENTRES)[2][8:]
    scores, fitted = mine(vectors, terms, np.vstack([CENTRES[1], strange]), [*SUBJECTS, "outdoors"])
    assert scores[0, -1] > 0.9
    assert scores[1:].max() < fitted.min_score


def test_retagging_adds_missing_tags_and_doubts_wrong_ones():
    vectors, terms, _ = scenes(400, kept=0.7)
    terms[0], terms[8], terms[1] = ["subject0"], [], ["subject0"]
    scores, fitted = mine(vectors, terms)
    assert scores[0, 0] > scores[8, 0] > fitted.arrays["cuts"][0] > scores[1, 0]


def test_the_audit_finds_planted_tags_and_missing_ones():
    vectors, terms, shown = scenes(800, kept=0.8)
    for row in range(40):
        terms[row] = [f"subject{(shown[row] + 1) % 8}"]
    context, _ = prepare(vectors, terms, SUBJECTS)
    found = audit(context.reference.images, Judge(context, Auto().fit(context)))
    is_true = shown[found.images] == found.words
    assert np.sum((found.verdicts == WRONG) & ~is_true) >= 32
    assert np.mean(found.verdicts[is_true] == WRONG) < 0.05
    assert is_true[found.verdicts == MISSING].mean() > 0.95
    assert set(found.images[found.verdicts == MISSING]) >= set(range(40))


def test_scores_do_not_depend_on_the_other_targets():
    context, vocabulary = prepare(*scenes(300, spread=2)[:2])
    targets, fitted = as_images(*scenes(20, 1, spread=2)[:2], vocabulary, 10**6), Auto().fit(context)
    together = Auto().score(targets, context, fitted).scores.toarray()
    for rows in (np.array([3]), np.arange(19, 9, -1), np.arange(0)):
        assert np.allclose(
            Auto().score(targets.take(rows), context, fitted).scores.toarray(), together[rows], atol=1e-4
        )


def test_rare_words_beyond_the_head_rely_on_neighbours(monkeypatch):
    monkeypatch.setattr("tagmine.mining.head.HEAD_WORDS", 3)
    targets, _, shown = scenes(80, 1)
    assert np.array_equal(mine(*scenes(320)[:2], targets)[0].argmax(axis=1), shown)


@pytest.mark.parametrize("count", [1, 2, 3, 12])
def test_a_tiny_reference_works(count):
    vectors, terms, shown = scenes(count, spread=0.2)
    scores, fitted = mine(vectors, [own[:1] for own in terms], scenes(count, 1, spread=0.2)[0], listed=None)
    assert np.array_equal(scores >= cuts(fitted, scores), np.eye(min(count, 8))[shown])


@pytest.mark.parametrize("value", [0.0, 1.0])
def test_identical_vectors_give_finite_scores(value):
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
    assert np.mean((scores >= cuts(fitted, scores)) == np.eye(8)[shown]) > 0.95


def test_a_few_tags_do_not_silence_the_text():
    vectors = scenes(40)[0]
    scores, fitted = mine(vectors, [["subject3"]] + [[]] * 39, CENTRES, text=text)
    assert np.array_equal(scores.argmax(axis=1)[1:], np.arange(1, 8))
    assert scores[3, 3] > fitted.min_score


def test_text_gets_weight_only_if_it_helps():
    vectors, terms, _ = scenes(200, spread=3)
    noise = unit(np.random.default_rng(0).normal(size=(13, 32)))
    helpful, useless = (mine(vectors, terms, text=own)[1].choices["weights"] for own in (text, lambda names: noise))
    assert helpful["text"] + helpful["whitened text"] > 3 * (useless["text"] + useless["whitened text"])


def test_a_keyword_is_explained_by_images_that_carry_it():
    vectors, terms, shown = scenes(1600, spread=0.3)
    context, _ = prepare(vectors, terms, [*SUBJECTS, "unseen"])
    images = context.reference.images.take(np.array([0, 1]))
    (own, far, unseen), () = explain(images, [[0, 5, 8], []], context)
    for (keys, shares), subject in ((own, 0), (far, 5)):
        assert set(shown[keys]) == {subject}
        assert 0 not in keys
        assert 0 < shares.sum() <= 1.001
        assert list(shares) == sorted(shares, reverse=True)
    assert len(unseen[0]) == 0


def test_the_best_images_of_an_easy_word_do_not_tie():
    scores, _ = mine(*scenes(400, spread=1.0, kept=0.75)[:2], scenes(800, 1, spread=0.7)[0])
    assert len(np.unique(np.sort(scores, axis=0)[-5:])) == 5 * len(SUBJECTS)


@pytest.mark.parametrize("has_wolves", [False, True])
def test_a_wolf_is_no_dog_unless_the_reference_can_tell_them_apart(has_wolves):
    context, _ = prepare(scenes(2)[0], [["dog"], ["grass", *["wolf"] * has_wolves]], ["dog", "grass", "wolf"])
    listed = np.full((len(everyday.entries()), 32), 1e-6, np.float32)
    listed[[everyday.find(name).number for name in ("poodle", "wolf")], [0, 1]] = 0.15
    read = WordVectors.of(context.words.names, np.arange(3), listed[:3], listed, np.zeros(32, np.float32))
    fits, pairs = everyday_fits(np.eye(2, 32), read), np.divmod(np.arange(4), 2)
    poodle, wolf = LookAlikes(replace(context.words, text=read)).not_mistaken(fits, *pairs).reshape(2, 2)
    assert poodle == pytest.approx([1, 1])
    assert wolf == pytest.approx([int(has_wolves), 1], abs=0.01)
