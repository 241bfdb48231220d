import json
from dataclasses import asdict

import numpy as np
import pyarrow as pa
import pytest
from mining_job import lists

from tagmine.mining.vocabulary import terms as module
from tagmine.mining.vocabulary.phrases import caption_terms
from tagmine.mining.vocabulary.terms import Vocabulary, choose_vocabulary, count_terms, image_terms
from tagmine.store.errors import InputError
from tagmine.store.spelling import fold


def choose(terms, listed=None, voices=None):
    voices = np.arange(len(terms)) if voices is None else np.array(voices)
    return choose_vocabulary(count_terms(lists(terms), voices), listed, len(terms))


@pytest.mark.parametrize(
    "pair",
    [
        *["cat/Cats", "bus/buses", "horse/horses", "house/houses", "city/cities", "cookie/cookies", "ski/skis"],
        *["sky/skies", "box/boxes", "tomato/tomatoes", "shoe/shoes", "leaf/leaves", "woman/women", "beach/beaches"],
        *["tennis ball/Tennis  Balls", "café/CAFE\u0301S", "dress/dresses", "lens/lenses", "tie/ties"],
    ],
)
def test_a_plural_folds_onto_its_singular(pair):
    assert len({fold(word) for word in pair.split("/")}) == 1


@pytest.mark.parametrize("pair", ["new/news", "glass/glasses", "plan/planes", "cafe/café", "us/use", "1990/1990s"])
def test_different_words_stay_apart(pair):
    assert len({fold(word) for word in pair.split("/")}) == 2


@pytest.mark.parametrize(
    ("caption", "terms"),
    [
        ("A picture of a Tennis Ball.", ["picture", "tennis", "ball", "tennis ball"]),
        ("A dog chases sheep", ["dog", "chases", "sheep"]),
        ("men wearing hats in a swimming pool", ["men", "wearing", "hats", "swimming", "pool", "swimming pool"]),
        ("the girl’s t-shirt - 2006, snow\nboard", ["girl", "t-shirt", "snow", "board"]),
        ("<b>हिन्दी</b> 猫 https://example.org/cat.jpg", ["हिन्दी", "猫"]),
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
    assert vocabulary.listed == [True, True, True, True, False]
    assert [list(row.nonzero()[0]) for row in vocabulary.matrix(lists(terms)).toarray()] == [[0, 2], [3], [4], [1]]


def test_one_owners_word_comes_last_however_the_reference_is_sharded():
    terms = [["album"]] * 200 + [["sea", f"once{i}"] for i in range(100)]
    voices = np.array([7] * 200 + list(range(100, 200)))
    shards = pa.concat_tables(count_terms(lists(terms[i::3]), voices[i::3]) for i in range(3))
    columns = shards.column_names[1:]
    summed = shards.group_by("term").aggregate([(name, "sum") for name in columns]).rename_columns(["term", *columns])
    assert choose_vocabulary(summed, None, 300).names == ["sea", "album"]
    assert choose(terms, voices=[7] * 300).names == ["album", "sea"]


def test_the_vocabulary_is_bounded(monkeypatch):
    monkeypatch.setattr(module, "MOST_WORDS", 2)
    assert choose([["a", "b", "c"], ["b", "c"], ["c"]]).names == ["c", "b"]
    with pytest.raises(InputError, match="limit is 2"):
        choose([["a"]], ["a", "b", "c"])
