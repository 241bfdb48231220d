"""A model that is kept gives the job's keywords anywhere: through `tag`, `Tagger` and `TagImages`."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from beam_rows import through
from jobs import (
    assert_same_keywords,
    draw,
    embeddings,
    keywords,
    pictures,
    read,
    settings,
    tagmine,
    write_csv,
    write_parquet,
)
from PIL import Image

from tagmine.api import EncodeImages, InputError, Tagger, TagImages, crawl, run, search_image, tag, why
from tagmine.cli.main import execute
from tagmine.store.upkeep.garbage import collect_garbage
from tagmine.web.report import write_report


def scores(out):
    rows = read(out, "annotations").sort_by("rank").to_pylist()
    return {name: [row["score"] for row in rows if row["image_id"] == name] for name in keywords(out)}


def assert_as_in(out, rows):
    """Rows with an `id`, `keywords` and `scores`."""
    assert {row["id"]: row["keywords"] for row in rows if row["keywords"]} == keywords(out) != {}
    expected = scores(out)
    for row in rows:
        assert row["scores"] == pytest.approx(expected.get(row["id"], []), abs=1e-4)


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Its targets include a camera's photo, a reference image with a wrong tag, and one with a tag of its own."""
    folder = tmp_path_factory.mktemp("model")
    reference = pictures(folder, 40)
    reference[3]["tags"] = "yellow;sunset"
    targets = [row | {"tags": ""} for row in [*pictures(folder, 10, first=40), reference[3]]]
    targets[1]["tags"] = "Sunsets"
    Image.open(folder / "40.png").resize((2000, 1500)).save(folder / "large.jpg")
    targets.append({"id": "large", "path": "large.jpg", "tags": ""})
    inputs = write_csv(folder / "reference.csv", reference), write_csv(folder / "targets.csv", targets)
    run(inputs[0], targets=inputs[1], out=folder / "out", settings=settings(top_k=3))
    shutil.copytree(folder / "out/model", folder / "kept")
    shutil.copytree(folder / "out/current", folder / "expected")
    (folder / "out").rename(folder / "moved")
    assert "sunset" in keywords(folder / "expected")["041"]
    return folder, [row | {"path": str(folder / row["path"])} for row in targets]


def test_the_command_gives_the_jobs_tables(job):
    folder, _ = job
    done = tagmine("tag", folder / "kept", folder / "targets.csv", "--out", folder / "tagged")
    assert "12 of 12 rows ok" in done.stdout
    assert_same_keywords(folder / "tagged", folder / "expected")
    for table in ("keywords", "word_correlations"):
        assert read(folder / "tagged", table).equals(read(folder / "expected", table))
    assert (folder / "tagged/model/model.json").read_bytes() == (folder / "kept/model.json").read_bytes()
    draw(folder / "new.png", "blue", seed=99)
    assert search_image(folder / "tagged", folder / "new.png").keywords["keyword"][0].as_py() == "blue"
    assert write_report(folder / "tagged")
    with pytest.raises(InputError, match="does not name its reference images"):
        why(folder / "tagged", "040", "red")
    with pytest.raises(InputError, match="holds the results of `tagmine run`"):
        tag(folder / "moved", folder / "targets.csv", out=folder / "moved")


def test_tag_takes_a_config_file_and_gc_removes_its_earlier_model(job, tmp_path):
    folder, out = job[0], tmp_path / "tagged"
    run(folder / "targets.csv", out=tmp_path / "other", settings=settings())
    tag(tmp_path / "other", folder / "targets.csv", out=out)
    (tmp_path / "options.toml").write_text("top-k = 4\nmin-score = 0")
    options = ["--out", out, "--config", tmp_path / "options.toml"]
    execute(list(map(str, ["tag", folder / "kept", folder / "targets.csv", *options])))
    assert {len(own) for own in keywords(out).values()} == {4}
    assert len(collect_garbage(out).snapshots) == 1


def test_tagger_and_the_transform_give_the_jobs_keywords(job):
    folder, rows = job
    assert_as_in(folder / "expected", Tagger.load(folder / "kept").tag_rows(rows))
    assert_as_in(folder / "expected", through(rows, TagImages(folder / "kept")))
    encoded = through(rows, EncodeImages(settings().encoding))
    assert_as_in(folder / "expected", through([row | {"path": None} for row in encoded], TagImages(folder / "moved")))


def test_a_picture_may_come_in_any_form_and_a_bad_one_costs_only_itself(job, caplog):
    folder, rows = job
    tagger, path = Tagger.load(folder / "kept"), folder / "large.jpg"
    (read_already := Image.open(folder / "42.png")).load()
    table = tagger.tag([path, b"<html>", path.read_bytes(), folder / "none.png", Image.open(path), 7, read_already])
    assert table.column_names == ["image", "rank", "keyword", "score"]
    found = table.group_by("image", use_threads=False).aggregate([("score", "list")]).to_pydict()
    expected = scores(folder / "expected")
    assert found["image"] == [0, 2, 4, 6]
    assert found["score_list"] == [pytest.approx(expected[name], abs=1e-4) for name in ["large"] * 3 + ["042"]]
    assert [record.args[:2] for record in caplog.records] == [
        (1, "not_an_image"),
        (3, "not_found"),
        (5, "not_an_image"),
    ]
    assert len(tagger.tag([])) == 0
    assert tagger.tag(str(path)).equals(tagger.tag([path]))
    assert [row["status"] for row in tagger.tag_rows([{}, rows[0], {"data": b""}])] == ["no_url", "ok", "empty"]
    assert len(Tagger.load(folder / "kept", top_k=4, min_score=0).tag([path])) == 4


def test_rows_as_pandas_and_hugging_face_give_them(job):
    folder, rows = job
    path, tagger = rows[0]["path"], Tagger.load(folder / "kept")
    fields = ["status", "error", "data", "embedding", "tags", "caption", "url"]
    odd = [{"path": path, **dict.fromkeys(fields, missing)} for missing in (np.nan, pd.NA, [])]
    odd += [{"path": path, "status": "rejected", "error": "ours", "caption": "\ud800", "tags": np.array([5, 7])}]
    odd += [{"data": {"bytes": None, "path": path}}]
    assert [row["keywords"] for row in tagger.tag_rows(odd)] == [keywords(folder / "expected")["040"]] * 5
    typed, listed = tagger.tag_rows([{"path": path, "tags": tags} for tags in ("sunset, sea", ["sunset, sea"])])
    assert ("sunset" in typed["keywords"], "sunset" in listed["keywords"]) == (True, False)


def test_an_image_in_memory_is_seen_as_its_file_is(job, tmp_path):
    picture = Image.open(job[0] / "42.png").resize((1024, 800))
    picture.save(tmp_path / "wide.png")
    picture.quantize(2).save(tmp_path / "clear.png", transparency=0)
    tagger = Tagger.load(job[0] / "kept", min_score=0)
    for path in tmp_path.iterdir():
        with Image.open(path) as loaded, Image.open(path) as closed:
            loaded.load()
        assert tagger.tag([loaded, closed]).equals(tagger.tag(path))


def test_threads_share_a_tagger_that_loads_no_beam(job):
    folder, rows = job
    tagger = Tagger.load(folder / "kept")
    with ThreadPoolExecutor(8) as threads:
        assert_as_in(folder / "expected", [row for [row] in threads.map(tagger.tag_rows, [[row] for row in rows * 8])])
    code = "import sys; from tagmine.api import Tagger; print(len(Tagger.load('kept').tag('40.png')), *sys.modules)"
    count, *modules = subprocess.check_output([sys.executable, "-c", code], cwd=folder, text=True).split()
    assert int(count) > 0
    assert "apache_beam" not in modules


def test_a_model_that_cannot_be_used_names_the_cause(job, tmp_path):
    folder, _ = job
    model = shutil.copytree(folder / "kept", tmp_path / "model")

    def refused(message, location=model):
        for use in (lambda: Tagger.load(location), lambda: tag(location, folder / "targets.csv", out=tmp_path / "out")):
            with pytest.raises(InputError, match=message) as error:
                use()
            assert "\n" not in str(error.value)

    refused("does not exist", tmp_path / "none")
    refused("has no model.json", folder / "40.png")
    crawl(folder / "targets.csv", out=tmp_path / "crawled")
    refused("only a crawl", tmp_path / "crawled")
    listing = json.loads(whole := (model / "model.json").read_text())
    for text, message in (
        (json.dumps(listing | {"model_version": 99}), "has version 99"),
        (json.dumps(listing | {"encoder": "classic v0"}), "fitted with classic v0"),
        (whole[:100], "model.json is damaged"),
        ("[]", "model.json is damaged"),
    ):
        (model / "model.json").write_text(text)
        refused(message)
    (model / "model.json").write_text(whole)
    for kind in ("fitted", "reference", "index"):
        whole = (path := model / listing["files"][kind][0][0]).read_bytes()
        path.write_bytes(whole[:200] + bytes(100) + whole[300:])
        refused(f"{path.name} is damaged: copy the model again")
        path.unlink()
        refused(f"{path.name} is missing")
        path.write_bytes(whole)


def test_vectors_of_another_encoder_are_refused(job, tmp_path):
    folder, rows = job
    tagger, [row] = Tagger.load(folder / "kept"), through(rows[:1], EncodeImages(settings().encoding))
    for other, message in (({"encoder": "other"}, "are from other"), ({"embedding": [1.0] * 7}, "have 7 values")):
        with pytest.raises(InputError, match=message):
            tagger.tag_rows([row | other])
        listed = write_parquet(tmp_path / "rows.parquet", pa.Table.from_pylist([row | other]).drop_columns("path"))
        with pytest.raises(InputError, match=message):
            tag(folder / "kept", listed, out=tmp_path / "out")
    tag(folder / "kept", write_parquet(tmp_path / "rows.parquet", pa.Table.from_pylist([row])), out=tmp_path / "out")
    assert keywords(tmp_path / "out") == {"040": keywords(folder / "expected")["040"]}


def test_a_kept_model_is_never_replaced_by_a_run(job, tmp_path):
    folder, _ = job
    shutil.copytree(folder / "kept", tmp_path / "model")
    with pytest.raises(InputError, match="model exists and was not written by tagmine"):
        run(folder / "reference.csv", out=tmp_path, settings=settings())
    assert Tagger.load(tmp_path / "model")


@pytest.mark.parametrize("options", [{"crops": True, "method": "reverse"}, {"method": "crm", "word_relation": "both"}])
def test_other_methods_are_kept_too(job, tmp_path, options):
    folder, rows = job
    run(folder / "reference.csv", targets=folder / "targets.csv", out=tmp_path, settings=settings(**options))
    assert_as_in(tmp_path, Tagger.load(tmp_path).tag_rows(rows))
    (tmp_path / "copy.png").write_bytes((folder / "45.png").read_bytes() + b"\0")  # so that it is not a known target
    assert search_image(tmp_path, tmp_path / "copy.png").keywords["score"].to_pylist() == pytest.approx(
        scores(tmp_path)["045"], abs=1e-4
    )


@pytest.mark.parametrize("memory_gb", [2, 0])
def test_one_vector_at_a_time_gives_the_jobs_keywords_from_an_approximate_index(tmp_path, monkeypatch, memory_gb):
    monkeypatch.setattr("tagmine.pipelines.indexing._SHARD_BYTES", 100_000)
    targets = embeddings(300, first=4000).drop_columns("tags")
    inputs = write_parquet(tmp_path / "r.parquet", embeddings(4000)), write_parquet(tmp_path / "t.parquet", targets)
    options = settings(exact_up_to=100, memory_gb=memory_gb, min_score=0.01)
    assert run(inputs[0], targets=inputs[1], out=tmp_path / "out", settings=options).manifest["index"]["shards"] > 1
    tagger = Tagger.load(tmp_path / "out/model")
    assert_as_in(tmp_path / "out", [tagger.tag_rows([row])[0] for row in targets.to_pylist()])
    blank = tagger.tag_rows([{"embedding": np.zeros(24)}, {"embedding": None}])
    assert [row["status"] for row in blank] == ["no_embedding"] * 2
    with pytest.raises(InputError, match="no encoder for an image"):
        tagger.tag([b"a picture"])
