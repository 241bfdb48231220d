import csv
import io
import json
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from input_rows import pick, read, write

from tagmine.sources import cells
from tagmine.store.errors import InputError

A = "http://photos.test/a.jpg"
BOTH = ["cat", "polar bear"]
BOORU = "1girl blue_sky ;d :| ^_^ steins;gate cloud"
SEVEN = ["1girl", "blue sky", ";d", ":|", "^_^", "steins;gate", "cloud"]


def write_cells(folder, texts):
    text = io.StringIO()
    csv.writer(text).writerows([["url", "labels"], *([A, cell] for cell in texts)])
    return write(folder / "list.csv", text.getvalue())


def write_values(folder, values):
    return write(folder / "list.jsonl", "".join(json.dumps({"url": A, "tags": value}) + "\n" for value in values))


@pytest.mark.parametrize(
    ("cell", "tags"),
    [
        ("[np.str_('cat'), np.str_('polar bear')]", BOTH),
        ("['cat'\n 'polar bear']", BOTH),
        ("array(['cat', 'polar bear'], dtype='<U10')", BOTH),
        ("[array(['cat', 'polar bear'], dtype=object)]", BOTH),
        ("[u'cat', b'polar bear', None, nan]", BOTH),
        ("['cat' nan 'polar bear']", BOTH),
        ("{'cat', 'polar bear'}", BOTH),
        ("frozenset({'cat', 'polar bear'})", BOTH),
        ("('cat', 'polar bear')", BOTH),
        ('{cat,"polar bear",NULL}', BOTH),
        ("ARRAY['cat','polar bear']", BOTH),
        ('c("cat", "polar bear", NA)', BOTH),
        ('[1] "cat"        "polar bear"', BOTH),
        ("[cat, polar bear]", BOTH),
        ("WrappedArray(cat, polar bear)", BOTH),
        ("'cat', 'polar bear'", BOTH),
        ("[('cat', 0.9), ('polar bear', np.float32(0.5))]", BOTH),
        ("[{'name': 'cat', 'ok': True}, {'name': 'polar bear', 'score': None}]", BOTH),
        ("[Row(id=1, name='cat'), Row(id=2, name='polar bear')]", BOTH),
        ("[{name: 'cat'}, {name=polar bear, score=0.5}]", BOTH),
        ("{'cat': 0.9, 'polar bear': 1, 'dog': 0.0}", BOTH),
        ("#cat #polar_bear", BOTH),
        ("#Cat#polar_bear", BOTH),
        ("#cat, #polar bear", BOTH),
        ("cat, polar bear, geo:lat=37.8", BOTH),
        ("cat، polar bear", BOTH),
        ("cat > polar bear", BOTH),
        ("Cat/polar bear", BOTH),
        ("cat\xa0“polar bear”", BOTH),
        ("[  3  17 102]", ["3", "17", "102"]),
        ("[np.int64(3), np.int64(-1)]", ["3"]),
        ("[3. 17.]", ["3", "17"]),
        ("[2 dogs, 1990s, men's, fate (series), 007]", ["2 dogs", "1990s", "men's", "fate (series)", "007"]),
        (r"['caf\xe9', b'caf\xc3\xa9s', 'it\'s']", ["café", "cafés", "it's"]),
        ("Places|beach, Animals|polar bear", ["places", "beach", "animals", "polar bear"]),
        ('sunset "new york" skyline', ["sunset", "new york", "skyline"]),
        ('"paris, france", tower', ["paris, france", "tower"]),
        ('12" record, the "big" apple', ['12" record', 'the "big" apple']),
        ("c#, ac/dc, o_o, (c) ann, [wip] cat, nan", ["c#", "ac/dc", "o_o", "(c) ann", "[wip] cat", "nan"]),
        ("(c) ann, tower", ["(c) ann", "tower"]),
        *((blank, []) for blank in ("[]", "{}", "set()", "c()", "character(0)", "array([], dtype=float64)")),
        *((blank, []) for blank in ("nan", "NaN", "None", "null", "NULL", "NA", "<NA>", "\\N", "#N/A", "[nan]", "||")),
    ],
)
def test_a_cell_of_text(tmp_path, cell, tags):
    assert pick(read(write_cells(tmp_path, [cell])), "tags", "status") == [(tags, None)]


@pytest.mark.parametrize(
    ("texts", "tags"),
    [
        ([BOORU, *["blue_sky no_humans"] * 29], [SEVEN, *[["blue sky", "no humans"]] * 29]),
        ([BOORU, "cat dog"], [SEVEN, ["cat", "dog"]]),
        (
            ["a b, ;d, :|, steins;gate", "steins;gate", "c, d"],
            [["a b", ";d", ":|", "steins;gate"], ["steins;gate"], ["c", "d"]],
        ),
        (["a;b", "c;d", "paris, france"], [["a", "b"], ["c", "d"], ["paris, france"]]),
        (["a, b"] * 30 + ["c; d"], [["a", "b"]] * 30 + [["c", "d"]]),
        (["a,b", "a,b", "c;d", "c;d", "c;d"], [["a", "b"]] * 2 + [["c", "d"]] * 3),
        (['sunset "new york" skyline', "beach sea"], [["sunset", "new york", "skyline"], ["beach", "sea"]]),
        (
            ["猫，狗，草地", "猫、犬", "猫；狗", "polar bear"],
            [["猫", "狗", "草地"], ["猫", "犬"], ["猫", "狗"], ["polar bear"]],
        ),
        (
            ["Places|beach", "Places|beach", "Places|sea, Animals|fox"],
            [["places", "beach"]] * 2 + [["places", "sea", "animals", "fox"]],
        ),
    ],
)
def test_one_separator_serves_the_whole_input(tmp_path, texts, tags):
    assert pick(read(write_cells(tmp_path, texts)), "tags") == tags


def test_a_named_separator_is_the_only_one(tmp_path):
    assert pick(read(write_cells(tmp_path, ["a|b, c/d; e"]), tag_separator="/"), "tags") == [["a|b, c", "d; e"]]


def test_a_booru_export_needs_no_options(tmp_path):
    path = write(tmp_path / "posts.json", json.dumps([{"id": 1, "file_url": A, "source": "x", "tag_string": BOORU}]))
    assert pick(read(path), "uri", "tags") == [(A, SEVEN)]


@pytest.mark.parametrize(
    ("value", "tags"),
    [
        ([{"name": "cat", "accuracy": None}, {"name": "polar bear", "accuracy": 0.9}], BOTH),
        ([{"Label": "cat", "Confidence": 1}, {"Label": "polar bear"}, {"Label": "dog", "Confidence": 0}], BOTH),
        ([{"tag": {"en": "cat"}, "confidence": 61.4}, "polar bear", None, float("nan")], BOTH),
        ({"tag": [{"raw": "Cat", "_content": "cat"}, {"raw": "Polar bear", "_content": "polarbear"}]}, BOTH),
        ({"name": BOTH, "id": ["n01", "n02"]}, BOTH),
        ({"cat": 0.9, "polar bear": 0.4}, BOTH),
        ({"0": "cat", "1": "polar bear"}, BOTH),
        ([["cat", 12], ["polar bear", 3]], BOTH),
        (["['cat', 'polar bear']"], BOTH),
        ({"general": ["blue_sky", "cloud"], "species": ["fox"], "meta": []}, ["blue sky", "cloud", "fox"]),
        ({"general": ["sky", "cloud"], "text": ["sign"]}, ["sky", "cloud", "sign"]),
        (["Places|Beach", "Animals > Fox", "paris, france"], ["places", "beach", "animals", "fox", "paris, france"]),
        (17, ["17"]),
        (-1, []),
    ],
)
def test_a_value_of_json(tmp_path, value, tags):
    assert pick(read(write_values(tmp_path, [value, value])), "tags") == [tags, tags]


def test_not_a_number_is_blank(tmp_path):
    nan = float("nan")
    lines = [{"url": A, "caption": "a cat", "tags": ["cat"]}, {"url": A, "caption": nan, "tags": nan}]
    path = write(tmp_path / "list.jsonl", "\n".join(map(json.dumps, lines)))
    assert pick(read(path), "tags", "caption") == [(["cat"], "a cat"), ([], None)]
    pq.write_table(
        pa.table({"url": [A, A], "id": [1, nan], "label": [3, nan], "caption": [nan] * 2}), tmp_path / "a.pq"
    )
    assert pick(read(tmp_path / "a.pq"), "id", "tags", "caption") == [("1", ["3"], None), (None, [], None)]


def test_a_map_of_scores(tmp_path):
    scores = pa.array([[("cat", 0.5), ("dog", 0.0)]], pa.map_(pa.string(), pa.float32()))
    pq.write_table(pa.table({"url": [A], "tags": scores}), tmp_path / "a.parquet")
    assert pick(read(tmp_path / "a.parquet"), "tags") == [["cat"]]


@pytest.mark.parametrize(
    "value",
    [
        "['cat', 'pol",
        "[cat, dog, ...",
        "['a' 'b' ... 'y' 'z']",
        'cat, {"x": 1}',
        "[object Object],[object Object]",
        "<Tag object at 0x7f00>",
        "System.String[]",
        "[" * 5000,
        [{"id": 3, "score": 0.5}],
        [{"foo": "bar"}],
        {"box": [1, 2, 3, 4]},
        [0.25, 0.75],
        [True],
        [0, 1, 0],
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_cannot_be_read_is_never_a_tag(tmp_path, value):
    with pytest.raises(InputError, match=r"list\.jsonl: the column 'tags' holds .* cannot be read as tags"):
        read(write_values(tmp_path, [value, None]))
    rows = read(write_values(tmp_path, ["cat", value, "dog"]))
    assert pick(rows, "tags", "status") == [(["cat"], None), ([], "unreadable_tags"), (["dog"], None)]
    assert "the column 'tags'" in rows[1]["error"]


def test_whatever_python_and_numpy_print_comes_back():
    rng = random.Random(0)
    lists = [
        list(
            dict.fromkeys(
                f"a{''.join(rng.choices('bé ,:()]=猫' + chr(34) + chr(39) + chr(92), k=3))}z" for _ in range(n)
            )
        )
        for n in rng.choices(range(12), k=200)
    ]
    expected = cells.tags(pa.array(lists, pa.list_(pa.string()))).to_pylist()
    assert sum(map(len, expected)) > 900
    for show in (str, json.dumps, lambda tags: str(np.array(tags)), lambda tags: repr(list(np.array(tags)))):
        assert cells.tags(pa.array(map(show, lists), pa.string())).to_pylist() == expected
