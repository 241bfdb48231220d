"""Free-text search, and the targets' index behind it and behind search by image."""

import json
import shutil
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from jobs import embeddings, pictures, settings, write_csv, write_parquet
from PIL import Image, ImageDraw

from tagmine.api import InputError, RunError, open_index, open_searcher, run, search, tag
from tagmine.cli.main import execute
from tagmine.index.target_shards import TargetShard
from tagmine.index.targets import Choice, TargetIndex
from tagmine.model.published import open_published
from tagmine.store.columns import pack
from tagmine.store.images import unit
from tagmine.store.work import Work

SHAPES = [(colour, shape) for colour in ("red", "green", "blue") for shape in ("circle", "square", "triangle")]


def ids(found):
    return getattr(found, "images", found)["image_id"].to_pylist()


def indexed(folder, vectors, memory_gb=2.0, shards=3):
    """Vector n has the id "n", and every tenth also "n again"."""
    work, targets = Work(str(folder)), []
    for rows in np.array_split(np.arange(len(vectors)), shards):
        names = [[f"{n}", f"{n} again"][: 1 + (n % 10 == 0)] for n in rows]
        uris = [[f"/{name}" for name in own] for own in names]
        columns = {"key": rows, "vector": pack(vectors[rows].astype(np.float16)), "image_id": names, "uri": uris}
        targets.append(work.put_keyed("targets", pa.table(columns)))
    stored = [work.put("target_index", TargetShard.of_targets(piece).with_codes(), ".arrow") for piece in targets]
    return TargetIndex(targets, stored, memory_gb)


def exact(vectors, query, top, is_allowed=lambda name: True):
    order = np.argsort(-(vectors.astype(np.float16).astype(np.float32) @ query))
    names = (name for n in order for name in [f"{n}", f"{n} again"][: 1 + (n % 10 == 0)])
    return list(filter(is_allowed, names))[:top]


def lopsided(count, dimensions):
    """Vectors whose values have unequal spreads, around a mean that is not zero."""
    rng = np.random.default_rng(dimensions)
    spreads, mean = rng.lognormal(0, 0.7, dimensions), 2 * rng.normal(size=dimensions)
    return unit(rng.normal(size=(count, dimensions)) * spreads + mean)


@pytest.fixture
def short_lists(monkeypatch):
    """A search for ten hits compares only 160 vectors."""
    monkeypatch.setattr("tagmine.index.targets._SHORTLIST_VALUES", 1)


@pytest.mark.usefixtures("short_lists")
@pytest.mark.parametrize("dimensions", [37, 130, 768, 4096])
def test_a_short_list_of_codes_holds_the_best_vectors(tmp_path, dimensions):
    vectors = lopsided(4000, dimensions)
    if dimensions > 1000:  # equal sizes make the largest sums, which must not overflow in the fast scan
        vectors = unit(np.sign(np.random.default_rng(0).normal(size=vectors.shape)))
    index, far = indexed(tmp_path, vectors), unit(np.random.default_rng(1).normal(size=(20, dimensions)))
    for queries in (far, unit(vectors[:20] - vectors.mean(axis=0))):
        found = [len(set(ids(index.nearest(query, 10))) & set(exact(vectors, query, 10))) for query in queries]
        assert np.mean(found) >= 9.5


@pytest.mark.usefixtures("short_lists")
@pytest.mark.parametrize("memory_gb", [2, 0])
@pytest.mark.parametrize("step", [2, 997])
def test_a_filter_applies_before_the_shortlist(tmp_path, memory_gb, step):
    vectors = lopsided(12_000, 128)
    index, query = indexed(tmp_path, vectors, memory_gb), vectors[20]
    only, without = {f"{n}" for n in range(0, 12_000, step)} | {"20 again"}, {"20", *exact(vectors, query, 300)[5:]}
    hits = index.nearest(query, 10, Choice(pa.array(only), pa.array(without)))
    assert len(hits) == 10 and set(ids(hits)) <= only - without
    assert len(set(ids(hits)) & set(exact(vectors, query, 10, (only - without).__contains__))) >= 9
    assert hits.to_pylist()[0] == {"image_id": "20 again", "score": pytest.approx(1, abs=1e-3), "uri": "/20 again"}
    assert not len(index.nearest(query, 10, Choice(pa.array([], pa.string()))))
    assert len(index.nearest(query, sys.maxsize)) == 13_200


def test_run_and_tag_both_build_the_index_and_search_reads_no_other_vectors(tmp_path):
    source = write_parquet(tmp_path / "vectors.parquet", embeddings(200, subjects=4))
    ran = run(source, out=tmp_path / "ran")
    for snapshot in (ran, tag(tmp_path / "ran", source, out=tmp_path / "tagged")):
        shutil.rmtree(Path(snapshot.out, "work/targets"))
        searcher = open_searcher(snapshot.out)
        similar = ids(searcher.like("e5", top=50))
        assert similar[0] == "e5" and {int(name[1:]) % 4 for name in similar} == {1}
    with pytest.raises(InputError, match="'e200' is not a target"):
        searcher.like("e200")

    shard = Path(open_published(ran).indexes[0].location)
    shard.write_bytes(shard.read_bytes()[:-9])
    with pytest.raises(RunError, match="is damaged"):
        open_searcher(ran.out).like("e5")
    shutil.rmtree(Path(snapshot.out, "work"))
    assert ids(searcher.like("e5", top=50)) == similar  # what is open stays so
    shard.unlink()
    with pytest.raises(InputError, match="is gone: run the job again"):
        open_searcher(ran.out).like("e5")


def test_without_a_text_tower_the_keywords_in_the_text_are_used(tmp_path, capsys):
    rows = [row | {"tags": row["tags"].replace("blue", "sky blue;cool")} for row in pictures(tmp_path, 40)]
    run(write_csv(tmp_path / "list.csv", rows), out=(out := tmp_path / "out"), settings=settings())
    index, found = open_index(out), search(out, "Something in SKY BLUE, please.")
    assert found.images.equals(index.search("sky blue")) and "without a text tower" in found.note
    either = search(out, "reds (and greens)")
    assert either.images.equals(index.search(["red", "green"], match_any=True)) and "at least one" in either.note
    execute(["search", str(out), "a", "--json", "zebra"])
    printed = capsys.readouterr()
    assert not printed.out and "the text has none" in printed.err


def test_a_folder_of_format_1_answers(tmp_path):
    with tarfile.open(Path(__file__).with_name("data") / "format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    searcher = open_searcher(tmp_path / "out")
    assert ids(searcher.text("a blue thing")) == ["018"]
    assert ids(searcher.like("017"))[0] == "017" and len(searcher.like("017").images) == 4


@pytest.fixture(scope="module", params=["siglip", "siglip+classic"])
def shapes(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shapes")
    for colour, shape in SHAPES:
        picture = Image.new("RGB", (200, 200), "white")
        sides = {"circle": 90, "square": 4, "triangle": 3}[shape]
        ImageDraw.Draw(picture).regular_polygon((100, 100, 80), sides, fill=colour)
        picture.save(folder / f"{colour} {shape}.png")
    rows = [{"id": f"{colour} {shape}", "path": f"{colour} {shape}.png"} for colour, shape in SHAPES]
    (folder / "words.txt").write_text("red\ntriangle\n")
    options = settings(encoder=request.param, vocabulary=str(folder / "words.txt"))
    run(write_csv(folder / "list.csv", rows), out=folder / "out", settings=options)
    return open_searcher(folder / "out")


def test_a_description_finds_its_picture_from_any_thread(shapes):
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(shapes.text, [f"a {colour} {shape} on white" for colour, shape in SHAPES]))
    assert [ids(each)[0] for each in found] == [" ".join(pair) for pair in SHAPES]
    assert {each.note for each in found} == {None}
    scores = found[0].images["score"].to_pylist()
    assert len(scores) == 9 and scores == sorted(scores, reverse=True)
    assert ids(shapes.text("a red circle on white", min_score=scores[2])) == ids(found[0])[:3]


def test_a_lone_keyword_scores_as_in_the_index(shapes):
    listed, found = open_index(shapes.snapshot.out).search("triangle"), shapes.text("Triangles")
    assert len(listed) and found.images[: len(listed)].to_pylist() == listed.to_pylist()
    assert len(ids(found)) == len(set(ids(found))) == 9 and "'triangle'" in found.note


def test_odd_texts_get_an_answer_or_a_reason(shapes):
    long = shapes.text("a green square " * 100_000)
    assert ids(long)[0] == "green square" and "only the start" in long.note
    assert "other scripts" in shapes.text("红色的圆").note
    assert shapes.text("café\udcff\0 blue circle").note is None
    for text in ("", " \n", "?!", "\udcff"):
        with pytest.raises(InputError, match="give some words"):
            shapes.text(text)
    for bad in ({"top": 0}, {"min_score": 2}, {"min_score": float("nan")}):
        with pytest.raises(InputError, match="must be"):
            shapes.text("a circle", **bad)


def test_the_command_prints_hits_without_loading_beam(shapes):
    script = "import sys, tagmine.cli.main as m; m.execute(sys.argv[1:]); sys.exit('apache_beam' in sys.modules)"
    command = [sys.executable, "-c", script, "search", shapes.snapshot.out, "blue", "--top", "2", "circle", "--json"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert list(map(json.loads, printed.splitlines())) == shapes.text("blue circle", top=2).images.to_pylist()
