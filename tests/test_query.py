"""Keyword queries, against a few lines of plain Python."""

import json
import random
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tagmine.cli.main import execute
from tagmine.index import intersection
from tagmine.index.keywords import UnknownWord, open_index
from tagmine.store.errors import InputError
from tagmine.store.schemas import KEYWORD_INDEX
from tagmine.store.text.spelling import IRREGULAR, fold, spellings
from tagmine.store.upkeep.ownership import claim
from tagmine.store.upkeep.publishing import publish

CUT = 0.5
ENDINGS = ("", "s", "e", "es", "y", "ie", "ies")


def published(folder, lists, file_rows=1000, group_rows=1000, boxes=None):
    """`lists` gives each keyword's images and scores."""
    rows = [
        {"keyword": word, "rank": rank, "image_id": image, "score": score, "reverse_score": 0, "uri": f"/{image}.jpg"}
        for word in sorted(lists)
        for rank, (image, score) in enumerate(sorted(lists[word].items(), key=lambda item: -item[1]), 1)
    ]
    table, out = pa.Table.from_pylist(rows, KEYWORD_INDEX), str(folder / "out")
    if boxes:
        table = table.append_column("boxes", pa.array([boxes(row) for row in rows]))
    sources = [str(folder / f"{start}.parquet") for start in range(0, max(len(table), 1), file_rows)]
    for number, source in enumerate(sources):
        pq.write_table(table.slice(number * file_rows, file_rows), source, row_group_size=group_rows)
    claim(out)
    publish(
        out, {"keyword_index": sources}, None, {"vocabulary": {"listed": list(lists)}, "method": {"min_score": CUT}}
    )
    return out


def ids(table):
    return table["image_id"].to_pylist()


@pytest.mark.parametrize("seed", range(6))
def test_answers_are_exact_however_the_rows_are_split(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(intersection, "_FIRST_ROWS", 3)
    shapes = ("{}", "é{}", "{:08}", "the same start {} and the same end")
    images = [rng.choice(shapes).format(number) for number in range(200)]
    levels = rng.choice((4, 2**20))  # with few levels, most scores tie
    lists = {
        word: {image: rng.randint(1, levels) / levels for image in rng.sample(images, size)}
        for word, size in zip("abcdeéz", rng.sample((1, 5, 20, 60, 100, 150, 200), 7), strict=True)
    }
    index = open_index(published(tmp_path, lists, rng.choice((23, 150)), rng.choice((7, 40))))
    if seed % 2:
        index.preload()
    assert {row["keyword"]: row["images"] for row in index.keywords().to_pylist()} == {
        word: len(hits) for word, hits in lists.items()
    }
    for _ in range(15):
        words, exclude = rng.sample(list(lists), rng.randint(1, 3)), rng.sample(list(lists), rng.choice((0, 0, 1, 2)))
        match_any, top = rng.random() < 0.3, rng.choice((1, 5, 20, 1000))
        scores = {image: (max if match_any else min)(lists[word].get(image, 0) for word in words) for image in images}
        how = {"match_any": match_any, "exclude": exclude, "min_score": rng.choice((None, None, 0.25, 0.75, 1))}
        true = {
            image: score
            for image, score in scores.items()
            if score and score >= (how["min_score"] or 0) and not any(lists[w].get(image, 0) >= CUT for w in exclude)
        }
        hits = index.search(words, top=top, **how)
        assert (index.count(words, **how), index.count(words, most=top, **how)) == (len(true), len(hits))
        assert hits["score"].to_pylist() == sorted(true.values(), reverse=True)[:top]
        assert hits.to_pylist() == [
            {"image_id": image, "score": true[image], "uri": f"/{image}.jpg"} for image in dict.fromkeys(ids(hits))
        ]


def test_a_query_stops_reading_once_its_answer_is_certain(tmp_path, monkeypatch):
    falling = {str(number): 1 - number / 5000 for number in range(4000)}
    index, read = open_index(published(tmp_path, {"sea": falling, "sky": falling}, group_rows=100)), []
    id_hashes = intersection._id_hashes
    monkeypatch.setattr(intersection, "_id_hashes", lambda ids: read.append(ids) or id_hashes(ids))
    assert ids(index.search(["sea", "sky"], top=3)) == ["0", "1", "2"]
    assert len(read) == 2


@pytest.fixture
def out(tmp_path):
    lists = {
        "New York": {"1": 0.5},
        "ball": {"2": 0.75, "3": 0.5},
        "café": {"4": 0.5},
        "child": {"3": 0.25, "5": 0.5},
        "tennis ball": {"2": 0.5},
        "window": {"6": 0.5},
        "windows": {"7\x1b[2J": 0.5},
    }
    return published(tmp_path, lists, group_rows=3)


@pytest.mark.parametrize(
    ("words", "found"),
    [
        ("new  YORK", ["1"]),
        (["new", "york"], ["1"]),
        ("CAFE\u0301", ["4"]),
        (["Children", "balls"], ["3"]),
        ("children ball", ["3"]),
        ("Tennis Balls", ["2"]),
        (["tennis", "ball"], ["2"]),
        ("window", ["6"]),
        ("Windows", ["7\x1b[2J"]),
        (["ball", "ball"], ["2", "3"]),
        (["window", "ball"], []),
    ],
)
def test_words_are_spelled_as_tags_are(out, words, found):
    assert ids(open_index(out).search(words)) == found


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.text("abchiosuxy ", min_size=1, max_size=5) | st.sampled_from([*IRREGULAR]), st.sampled_from(ENDINGS))
def test_spellings_miss_no_form_that_folds_alike(stem, ending):
    word = " ".join((stem + ending).split())
    for other in (stem + other for other in ENDINGS):
        assert (word in spellings(other)) == (fold(other) == fold(word))


def test_an_unknown_word_is_named_with_suggestions(out):
    index = open_index(out)
    for word, suggestion in {"chlid": "child", "cafe": "café", "tennis": "tennis ball", "york": "New York"}.items():
        with pytest.raises(UnknownWord, match=f"{word}.*did you mean.*`tagmine search`") as raised:
            index.search(["window", word])
        assert raised.value.suggestions[0] == suggestion
    with pytest.raises(UnknownWord, match=r"'zzz'$"):
        index.search("ball", exclude="zzz")
    for words, top, message in [([], 5, "give a word"), (" ", 5, "give a word"), ("ball", 0, "--top")]:
        with pytest.raises(InputError, match=message):
            index.search(words, top=top)


def test_an_empty_index_knows_no_word(tmp_path):
    index = open_index(published(tmp_path, {}))
    assert not len(index.keywords())
    with pytest.raises(UnknownWord):
        index.search("sky")


def test_the_command_prints_json_or_safe_text(out, capsys):
    execute(["query", out, "ball", "child", "--any", "--not", "tennis ball", "--top", "1", "--json"])
    assert json.loads(capsys.readouterr().out) == {"image_id": "3", "score": 0.5, "uri": "/3.jpg"}
    execute(["query", out, "--top", "1", "windows"])
    assert capsys.readouterr().out.split() == ["0.500", r"7\x1b[2J", r"/7\x1b[2J.jpg"]


def test_the_command_says_when_the_list_was_cut(tmp_path, capsys):
    out = published(tmp_path, {"sea": {"1": 0.9, "2": 0.7, "3": 0.6}})
    for options, hits, is_cut in [("--top 2", 2, True), ("--top 3", 3, False), ("--top 2 --min-score 0.7", 2, False)]:
        execute(["query", out, "sea", "--json", *options.split()])
        printed = capsys.readouterr()
        assert (len(printed.out.splitlines()), "higher --top" in printed.err) == (hits, is_cut)
    for options in ("--min-score 70", "--min-score nan", "--top 0"):
        with pytest.raises(InputError, match=options.split()[0]):
            execute(["query", out, "sea", *options.split()])


def test_each_word_has_its_boxes(tmp_path, capsys):
    def boxes(row):
        return [{"page": int(row["image_id"]), "left": len(row["keyword"]), "top": 2, "right": 30, "bottom": 40}]

    lists = {"ink": {"1": 0.5, "2": 0.75}, "quill": {"3": 1, "1": 0.75, "2": 0.25}}
    out = published(tmp_path, lists, group_rows=2, boxes=boxes)
    found = open_index(out).search(["quill", "ink"])["boxes"].to_pylist()
    assert [[(box["keyword"], box["page"], box["left"]) for box in hit] for hit in found] == [
        [("ink", page, 3), ("quill", page, 5)] for page in (1, 2)
    ]
    execute(["query", out, "quill"])
    assert "quill: page 3 at 5,2-30,40" in capsys.readouterr().out


def test_a_word_query_imports_nothing_slow(out):
    script = "import sys; from tagmine.cli.main import execute; execute(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", script, "query", out, "balls", "child", "--any", "--not", "café"]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "pyarrow" in modules
    assert not {"apache_beam", "pandas", "scipy", "faiss", "PIL"} & set(modules)
