"""The main job, end to end on Beam's direct runner."""

import hashlib
import json
import shutil

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from jobs import (
    COLOURS,
    assert_same_keywords,
    assert_whole,
    embeddings,
    keywords,
    pictures,
    read,
    settings,
    tagmine,
    without_progress,
    write_csv,
    write_parquet,
)
from shared_data import data

from tagmine.evaluation.evaluate import evaluate
from tagmine.pipelines.job import run
from tagmine.store import schemas


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """One run through the command line, on inputs with duplicates, bad rows and columns of the user's own."""
    folder = tmp_path_factory.mktemp("job")
    reference, targets = pictures(folder, 40), pictures(folder, 12, first=100)
    shutil.copy(folder / "0.png", folder / "copy of 0.png")
    shutil.copy(folder / "100.png", folder / "copy of 100.png")
    (folder / "broken.png").write_bytes((folder / "1.png").read_bytes()[:200])
    reference += [
        {"id": "000", "path": "0.png", "tags": "Crimson", "key": "ours too"},
        {"id": "copy", "path": "copy of 0.png", "tags": "red"},
        {"id": "broken", "path": "broken.png", "tags": "green"},
        {"id": "gone", "path": "gone.png", "tags": "green"},
        {"id": "nowhere", "path": "", "tags": "green"},
    ]
    targets.append({"id": "twin", "path": "copy of 100.png", "tags": "red"})
    write_csv(folder / "reference.csv", reference)
    write_csv(folder / "targets.csv", targets, leave_out=["tags"])
    write_csv(folder / "truth.csv", targets, leave_out=["path"])
    (folder / "words.txt").write_text("Red\nGreen\nBlue\nYellow\n")
    (folder / "job.toml").write_text('encoder = "classic"\ntop-k = 1\nmin_score = 0\nvocabulary = "words.txt"\n')
    arguments = [folder / "reference.csv", "--targets", folder / "targets.csv", "--out", folder / "out"]
    return folder, tagmine("run", *arguments, "--config", folder / "job.toml", "--top-k", 3)


def test_the_terminal_shows_only_a_summary(job):
    assert "Encoding: " in job[1].stderr
    assert not without_progress(job[1].stderr)
    assert "42 of 45 rows ok" in job[1].stdout
    assert "52 images encoded" in job[1].stdout


def test_every_row_has_a_status(job):
    rows = read(job[0] / "out", "images").to_pylist()
    assert len(rows) == 45 + 13
    failed = {row["image_id"]: row["status"] for row in rows if row["status"] != "ok"}
    assert failed == {"broken": "truncated", "gone": "not_found", "nowhere": "no_url"}
    first = [row for row in rows if row["image_id"] == "000"]
    assert {row["key"] for row in first} >= {"ours too"}
    assert {row["sha256"] for row in first} == {hashlib.sha256((job[0] / "0.png").read_bytes()).hexdigest()}
    assert (first[0]["collection"], first[0]["width"], first[0]["height"]) == ("reference", 64, 48)


def test_targets_get_exactly_top_k_keywords_spelled_as_listed(job):
    given = keywords(job[0] / "out")
    assert given.pop("twin") == given["100"]
    assert {id: words[0] for id, words in given.items()} == {
        str(number): list(COLOURS)[number % 4].title() for number in range(100, 112)
    }
    assert {len(set(words)) for words in given.values()} == {3}


def test_tables_have_their_columns_and_open_anywhere(job):
    out = job[0] / "out"
    assert_whole(out)
    assert read(out, "keyword_index").schema == schemas.KEYWORD_INDEX
    assert read(out, "annotations").schema == schemas.ANNOTATIONS
    assert read(out, "word_correlations").schema == schemas.WORD_CORRELATIONS
    assert read(out, "images").column_names == [*schemas.IMAGES.names, "key"]
    counted = duckdb.execute("SELECT count(*) FROM read_parquet(?)", [f"{out}/annotations/*.parquet"]).fetchone()
    assert counted == (39,) == (len(pd.read_parquet(out / "annotations")),)
    manifest = json.loads((out / "manifest.json").read_text())
    assert (manifest["format_version"], manifest["settings"]["top_k"]) == (2, 3)
    assert manifest["counts"]["reference_images"] == 40  # the copies vote once


def test_evaluate(job):
    figures = json.loads(tagmine("evaluate", job[0] / "out", "--truth", job[0] / "truth.csv", "--json").stdout)
    assert (figures["recall"], figures["map"], figures["n_plus"], figures["images"]) == (100, 100, 4, 13)
    assert figures["micro_f1"] == pytest.approx(50)  # one of three keywords is right, and none is missed
    by_path = write_csv(job[0] / "by-path.csv", [{"path": "100.png", "tags": "red"}, {"path": "0.png", "tags": "red"}])
    result = evaluate(job[0] / "out", by_path)
    assert (result.images, result.unmatched, result.quality.recall) == (1, 1, 1)


def test_three_images_are_enough_and_none_is_its_own_neighbour(tmp_path):
    manifest = write_csv(tmp_path / "three.csv", pictures(tmp_path, 3), leave_out=["id"])
    run(manifest, out=tmp_path / "out", settings=settings(min_score=0))
    assert sorted(words[0] for words in keywords(tmp_path / "out").values()) == ["blue", "green", "red"]


def test_ranks_run_on_across_files_and_shards_do_not_change_the_result(tmp_path, monkeypatch):
    reference = write_parquet(tmp_path / "reference.parquet", embeddings(3000))
    run(reference, out=tmp_path / "whole", settings=settings(exact_up_to=1000, keep=("even",), workers=1))
    monkeypatch.setattr("tagmine.pipelines.stages.tag.rank.SHARD_PAIRS", 500)
    split = run(reference, out=tmp_path / "split", settings=settings(exact_up_to=1000, keep=("even",), workers=5))
    assert "IVF" in split.manifest["index"]["factory"]
    assert split.manifest["index"]["recall_at_10"] >= 0.95
    assert_same_keywords(tmp_path / "split", tmp_path / "whole")

    holding = [
        part.to_table(filter=pa.compute.field("keyword") == "even")
        for part in split.dataset("keyword_index").get_fragments()
    ]
    assert sum(len(part) > 0 for part in holding) > 2
    index = read(tmp_path / "split", "keyword_index").to_pandas()
    assert index["keyword"].is_monotonic_increasing
    for _, rows in index.groupby("keyword"):
        assert np.array_equal(rows["rank"], np.arange(1, len(rows) + 1))
        assert rows["score"].is_monotonic_decreasing
    assert index["score"].between(0, 1).all()
    assert index["reverse_score"].max() > 0


def test_real_photos_with_the_default_encoder(tmp_path):
    corel = data("corel5k")
    rows = pd.read_csv(corel / "reference.csv", dtype=str).dropna()
    rows["path"] = f"{corel}/" + rows["path"]
    chosen = pd.concat(
        [rows[rows["tags"].str.contains(word)].head(20).assign(truth=word) for word in ("tiger", "plane", "horses")]
    )
    chosen.iloc[::2][["id", "path", "tags"]].to_csv(tmp_path / "reference.csv", index=False)
    chosen.iloc[1::2][["id", "path"]].to_csv(tmp_path / "targets.csv", index=False)
    run(tmp_path / "reference.csv", targets=tmp_path / "targets.csv", out=tmp_path / "out")
    given = keywords(tmp_path / "out")
    assert np.mean([row.truth in given.get(row.id, []) for row in chosen.iloc[1::2].itertuples()]) >= 0.85
