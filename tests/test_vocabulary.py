import json
from dataclasses import asdict

import numpy as np
import pyarrow as pa
import pytest
from mining_job import lists

from tagmine.features.encoders.siglip_text import TOWERS
from tagmine.mining.vocabulary import everyday
from tagmine.mining.vocabulary import words as module
from tagmine.mining.vocabulary.junk import why_junk
from tagmine.mining.vocabulary.phrases import caption_terms
from tagmine.mining.vocabulary.repeats import without_repeats, word_parts
from tagmine.mining.vocabulary.synonyms import merge_synonyms
from tagmine.mining.vocabulary.terms import count_terms, image_terms
from tagmine.mining.vocabulary.words import Vocabulary, Wishes, choose_vocabulary
from tagmine.store.errors import InputError
from tagmine.store.text.spelling import fold


def choose(terms, listed=None, owners=None, **wishes):
    owners = np.arange(len(terms)) if owners is None else np.array(owners)
    return choose_vocabulary(count_terms(lists(terms), owners), Wishes(listed, **wishes), len(terms))


@pytest.mark.parametrize(
    "pair",
    [
        *["cat/Cats", "bus/buses", "horse/horses", "house/houses", "city/cities", "cookie/cookies", "ski/skis"],
        *["sky/skies", "box/boxes", "tomato/tomatoes", "shoe/shoes", "leaf/leaves", "woman/women", "beach/beaches"],
        *["tennis ball/Tennis  Balls", "café/CAFE\u0301S", "dress/dresses", "lens/lenses", "tie/ties"],
        *["canvas/canvases", "iris/irises", "atlas/atlases", "gas/gases", "movie/movies", "rose/roses"],
        *["long_hair/long hair", "#sunset/sunsets", "İstanbul/istanbul", "KIRMIZI/kırmızı", "Fluß/FLUSS"],
        *["fortunecookie/fortunecookies", "bluesky/blueskies", "canoe/canoes", "selfie/selfies"],
    ],
)
def test_a_plural_folds_onto_its_singular(pair):
    assert len({fold(word) for word in pair.split("/")}) == 1


@pytest.mark.parametrize(
    "pair",
    [
        "new/news",
        "glass/glasses",
        "plan/planes",
        "cafe/café",
        "us/use",
        "1990/1990s",
        "Julie/July",
        "Marie/Mary",
        "c#/c",
    ],
)
def test_different_words_stay_apart(pair):
    assert len({fold(word) for word in pair.split("/")}) == 2


@pytest.mark.parametrize(
    ("caption", "terms"),
    [
        ("A picture of a Tennis Ball.", ["picture", "tennis", "ball", "tennis ball"]),
        ("A dog chases sheep", ["dog", "chases", "sheep"]),
        ("men wearing hats in a swimming pool", ["men", "wearing", "hats", "swimming", "pool", "swimming pool"]),
        ("the girl’s t-shirt - 2006, snow\nboard", ["girl", "t-shirt", "snow", "board"]),
        ("<b>हिन्दी</b> 猫 https://example.org/cat.jpg", ["猫", "हिन्दी"]),
        ("", []),
    ],
)
def test_caption_terms(caption, terms):
    assert caption_terms(caption) == terms


def test_tags_and_captions_count_once_under_the_commonest_spelling():
    terms = image_terms(lists([["dogs"], ["dog", "dogs"], []]), pa.array(["Two dogs", None, "a cat"]))
    vocabulary = choose(terms.to_pylist())
    assert vocabulary.names == ["dogs", "cat"]
    assert vocabulary.matrix(terms).toarray().tolist() == [[1, 0], [1, 0], [0, 1]]
    assert vocabulary.matrix(terms.slice(2)).toarray().tolist() == [[0, 1]]
    assert Vocabulary(**json.loads(json.dumps(asdict(vocabulary)))) == vocabulary


def test_listed_words_keep_their_spelling_and_need_no_image():
    terms = [["cats", "window"], ["windows"], ["fur"], ["unicorns"]]
    vocabulary = choose(terms[:3], ["Cat", "Unicorn", "window", "Windows", "cat"])
    assert vocabulary.names == ["Cat", "Unicorn", "window", "Windows", "fur"]
    assert vocabulary.asked == 4
    assert [list(row.nonzero()[0]) for row in vocabulary.matrix(lists(terms)).toarray()] == [[0, 2], [3], [4], [1]]


def test_one_owners_word_comes_last_however_the_reference_is_sharded():
    terms = [["album"]] * 200 + [["sea", f"once{i}"] for i in range(100)]
    owners = np.array([7] * 200 + list(range(100, 200)))
    shards = pa.concat_tables(count_terms(lists(terms[i::3]), owners[i::3]) for i in range(3))
    columns = shards.column_names[1:]
    summed = shards.group_by("term").aggregate([(name, "sum") for name in columns]).rename_columns(["term", *columns])
    assert choose_vocabulary(summed, Wishes(), 300).names == ["sea", "album"]
    assert choose(terms, owners=[7] * 300).names == ["album", "sea"]


def test_the_vocabulary_is_bounded(monkeypatch):
    monkeypatch.setattr(module, "MOST_WORDS", 2)
    assert choose([["a", "b", "c"], ["b", "c"], ["c"]]).names == ["c", "b"]
    with pytest.raises(InputError, match="limit is 2"):
        choose([["a"]], ["a", "b", "c"])


@pytest.mark.parametrize(
    "same", ["bike/bicycle", "polarbear/polar bear", "sits/sitting", "perro/dogs", "Close-Up/closeup"]
)
def test_forms_of_a_word_are_one_keyword_with_aliases(same):
    terms = [[term] for term in same.lower().split("/")]
    vocabulary = choose(terms)
    assert vocabulary.matrix(lists(terms)).toarray().tolist() == [[1], [1]]
    assert set(same.lower().split("/")) <= {*vocabulary.names, *vocabulary.aliases(0)}


def test_kindred_words_stay_apart():
    assert len(choose([["man", "woman", "dog", "puppy", "girl", "boy"]]).names) == 6


def test_junk_is_named_and_what_can_be_seen_is_not_junk():
    assert all(map(why_junk, ["nikon d80", "50mm", "abigfave", "2007", "geo:lat=51.5", "the", "naturesfinest"]))
    assert not any(map(why_junk, ["camera", "cannon", "red", "frisbee", "photographer", "melanoma", "sci-fi"]))


def test_keep_and_drop_adjust_the_choice():
    vocabulary = choose([["nikon", "bicycle", "sea", "canon"]] * 2, keep=["Nikon"], drop=["bikes"])
    assert vocabulary.names == ["Nikon", "sea"]
    assert vocabulary.dropped == {"bicycle": (2, "named in --drop"), "canon": (2, why_junk("canon"))}
    with pytest.raises(InputError, match="both --keep and --drop"):
        choose([["sea"]], keep=["sea"], drop=["Seas"])


def test_an_images_keywords_do_not_repeat_each_other():
    names = ["black dog", "dog", "grass", "black", "ball", "tennis ball", "park"]
    chosen = without_repeats(np.zeros(7, int), np.arange(7), word_parts(names, np.ones(7, bool), None), 3)
    assert np.array(names)[chosen].tolist() == ["black dog", "grass", "ball"]


def test_each_everyday_word_is_listed_once_and_has_its_vector():
    entries = everyday.entries()
    assert len(entries) > 1200
    assert [name for entry in entries for name in (entry.name, *entry.aliases) if everyday.find(name) != entry] == []
    assert [entry.name for entry in entries if entry.kind and not everyday.find(entry.kind)] == []
    for tower in TOWERS.values():
        assert np.load(tower.everyday_file)["words"].tolist() == [entry.name for entry in entries]


@pytest.mark.parametrize(
    ("shift", "both", "names"), [(0, 0, ["zorbing"]), (3, 0, ["zorbing", "sphereing"]), (3, 15, ["zorbing"])]
)
def test_words_that_read_alike_merge_unless_their_pictures_differ(shift, both, names):
    terms = [["zorbing"]] * (30 - both) + [["zorbing", "sphereing"]] * both + [["sphereing"]] * 10
    vocabulary, vectors = choose(terms), np.random.default_rng(0).normal(size=(40, 64))
    vectors[30:, :4] += shift
    text = np.array([[1, 0], [0.99, 0.14]])
    merged = merge_synonyms(vocabulary, np.arange(2), text @ text.T, vectors, vocabulary.matrix(lists(terms)))
    assert merged.names == names
    assert merged.aliases(0) == ["sphereing"] * (len(names) == 1)
