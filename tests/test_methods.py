"""What the papers' methods promise beyond their equations."""

import json
from dataclasses import replace

import numpy as np
import pytest
from mining_job import as_images, prepare, scenes
from scipy import sparse

from tagmine.mining.neighbours import InMemory
from tagmine.mining.papers.composed import best_cut
from tagmine.mining.papers.jiang_conrath import jiang_conrath
from tagmine.mining.papers.salient_phrases import _entropy, _sides
from tagmine.mining.registry import METHODS, make_method
from tagmine.mining.settings import MiningSettings
from tagmine.model.wordnet import with_wordnet
from tagmine.sources.wordnet import check_wordnet
from tagmine.store.errors import InputError

COMPOSED = [name for name in METHODS if name not in ("auto", "reverse")]


def run(context, targets, name, **switches):
    context = replace(context, settings=MiningSettings(method=name, **switches))
    method = make_method(context.settings)
    fitted = method.fit(context)
    json.dumps(fitted.choices, allow_nan=False)
    result = method.score(targets, context, fitted)
    assert result.scores.shape == (len(targets), len(context.words.names))
    assert ((result.scores.data > 0) & (result.scores.data <= 1)).all()
    return result, fitted


@pytest.fixture(scope="module")
def collection():
    vectors, terms, _ = scenes(80, subjects=4, kept=0.8)
    return prepare(vectors, terms)


@pytest.mark.parametrize("name", COMPOSED)
def test_finds_the_subject_above_the_cut_whatever_the_other_targets(collection, name):
    context, vocabulary = collection
    vectors, _, shown = scenes(12, seed=1, subjects=4)
    targets = as_images(vectors, None, vocabulary, first_key=1000)
    result, fitted = run(context, targets, name)
    scores = result.scores.toarray()
    assert np.mean([vocabulary.names[w] == f"subject{s}" for w, s in zip(scores.argmax(1), shown, strict=True)]) > 0.9
    assert 0 < fitted.min_score < np.median(scores.max(1))
    method = make_method(MiningSettings(method=name))
    if not method.together:
        alone = method.score(targets.take(np.array([3])), context, fitted).scores.toarray()
        np.testing.assert_allclose(alone[0], scores[3], atol=1e-4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", COMPOSED)
@pytest.mark.parametrize("terms", [[["a"]], [["a"], [], ["a", "b"]], [["a"], [], []], [["a", "b"]] * 4])
def test_tiny_untagged_and_identical_references(name, terms):
    vectors = np.ones((4, 6)) if len(terms) == 4 else np.random.default_rng(0).normal(size=(len(terms), 6))
    context, vocabulary = prepare(vectors, terms)
    new, _ = run(context, as_images(vectors[:1] + 0.01, None, vocabulary, first_key=50), name)
    assert new.scores.nnz or name == "random-walk"  # which gives no word that is only as likely as its prior
    retagged, _ = run(context, context.reference.images, name)
    assert retagged.scores[0, vocabulary.names.index("a")] >= 0.5


@pytest.mark.parametrize("name", ["graph-framework", "compact-graph", "seeded"])
def test_held_out_tags_do_not_reach_their_own_image(name):
    vectors = np.random.default_rng(0).normal(size=(150, 16))
    context, _ = prepare(vectors, [[f"only{image}"] for image in range(150)])
    _, fitted = run(context, context.reference.sample(1), name, word_relation="none")
    assert fitted.min_score == 0  # no held-out keyword was right


def test_a_near_duplicate_does_not_cut_off_the_other_neighbours():
    vectors, terms, _ = scenes(120, subjects=4)
    terms[0] = ["holiday"]
    context, vocabulary = prepare(vectors, terms)
    result, _ = run(context, as_images(vectors[:1] + 0.001, None, vocabulary, first_key=1000), "search-mine")
    assert vocabulary.names[result.scores.toarray().argmax()] == "subject0"


def test_a_lone_strange_image_is_an_outlier():
    vectors = np.vstack([scenes(20, seed=1, subjects=4)[0], np.random.default_rng(5).normal(size=(1, 32))])
    context, vocabulary = prepare(*scenes(600, subjects=4)[:2])
    outliers = run(context, as_images(vectors, None, vocabulary, first_key=1000), "compact-graph")[0].outliers
    assert outliers[-1] > 0.8 and np.median(outliers[:-1]) < 0.1


def test_only_one_of_an_exclusive_group_survives():
    vectors, _, shown = scenes(90, subjects=3)
    context, vocabulary = prepare(vectors, [[["day"], ["night"], ["day", "night"]][subject] for subject in shown])
    targets = as_images(scenes(3, seed=1, subjects=3)[0], None, vocabulary, first_key=1000)
    assert list((run(context, targets, "random-walk")[0].scores > 0).sum(axis=1)) == [1, 1, 2]
    scores = run(context, targets, "random-walk", exclusive=("Day, nights",))[0].scores.toarray()
    assert list((scores > 0).sum(1)) == [1, 1, 1]
    assert [vocabulary.names[word] for word in scores[:2].argmax(1)] == ["day", "night"]
    for group, cause in (("day,dusk", "dusk"), ("day", "two or more")):
        with pytest.raises(InputError, match=cause):
            run(context, targets, "random-walk", exclusive=(group,))


def test_a_fragment_of_a_phrase_has_no_entropy_on_the_side_where_it_goes_on():
    captions = ["a golden gate bridge", "the Golden Gate at dusk", "golden gate, seen from afar"]
    context, vocabulary = prepare(np.eye(3), [["golden", "golden gate"]] * 3)
    images = InMemory(replace(context.reference.images, captions=np.array(captions, object))).images
    right = _entropy(_sides(images, vocabulary.names)[1].toarray(), images.tags.toarray())
    assert dict(zip(vocabulary.names, right, strict=True)) == pytest.approx({"golden": 0, "golden gate": np.log(3)})


def test_the_cut_parts_right_from_wrong():
    scores = np.linspace(0.01, 1, 100)[:, None]
    assert best_cut(sparse.csr_array(scores > 0.595), sparse.csr_array(scores)) == pytest.approx(0.6, abs=0.002)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"method": "voet"}, "voet"),
        ({"method": "vote", "reinforce": True}, "--reinforce"),
        ({"method": "auto", "word_relation": "sc"}, "--word-relation"),
        ({"method": "mbrm", "exclusive": ("a,b",)}, "--exclusive"),
    ],
)
def test_bad_settings_are_named(settings, cause):
    with pytest.raises(InputError, match=cause):
        make_method(MiningSettings(**settings))


def test_jiang_conrath():
    cat, dog, rock, unknown = [[2, 1, 0]], [[3, 1, 0]], [[4, 0]], []
    found = jiang_conrath([cat, dog, rock, unknown], np.array([0, 2, 3, 9])).toarray()
    content = -np.log(np.array([1, 3, 4]) / 8)
    shared = np.log(2) * np.array([[0, 1, 0], [1, 0, 0], [0, 0, 0]])
    np.testing.assert_allclose(found[:3, :3], (1 - np.eye(3)) / (1 + content + content[:, None] - 2 * shared), 1e-5)
    assert not found[3].any() and not found[:, 3].any()


def test_wordnet_relates_words_by_meaning(tmp_path):
    with pytest.raises(InputError, match=r"WordNet|NLTK"):
        check_wordnet(str(tmp_path))
    try:
        check_wordnet(MiningSettings.wordnet)
    except InputError as error:
        pytest.skip(str(error))
    context, _ = prepare(np.eye(5), [["tiger"], ["lion"], ["boats"], ["ship"], ["xqzt"]])
    words = with_wordnet(context.words, MiningSettings(word_relation="wordnet"))
    nearest = {words.names[w]: words.names[row.argmax()] for w, row in enumerate(words.wordnet.toarray()) if row.any()}
    assert nearest == {"tiger": "lion", "lion": "tiger", "boats": "ship", "ship": "boats"}
