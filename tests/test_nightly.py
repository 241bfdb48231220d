"""Runs on a schedule: what new targets cost and change, and what a program or a log is told."""

import json
import shutil

import pytest
from jobs import assert_whole, embeddings, keywords, pictures, read, settings, tagmine, write_csv, write_parquet

from tagmine.api import InputError, crawl, diff, run
from tagmine.cli.main import execute
from tagmine.store.upkeep.garbage import collect_garbage

FITTING = {"Counting words", "Training the index", "Filling the index", "Fitting the head", "Fitting the method"}


def model_files(out):
    return {path.name: path.read_bytes() for path in (out / "model").iterdir()}


def test_new_targets_refit_nothing_and_change_no_other_image(tmp_path):
    reference, out = write_parquet(tmp_path / "reference.parquet", embeddings(900)), tmp_path / "out"
    targets = embeddings(3000, first=900).drop_columns("tags")

    def tagged(count, out):
        listed = write_parquet(tmp_path / "targets.parquet", targets.slice(0, count))
        timings = run(reference, targets=listed, out=out, settings=settings(exact_up_to=100)).manifest["timings"]
        return timings.keys(), model_files(out), read(out, "keyword_index").drop_columns("rank").to_pylist()

    (first, model, pairs), (second, same, more) = tagged(100, out), tagged(3000, out)  # so many that shards change
    assert first >= FITTING
    assert not second & {*FITTING, "Measuring recall", "Clustering", "Correlating words"}
    assert model == same == tagged(7, tmp_path / "fresh")[1]
    old = [pair for pair in more if int(pair["image_id"][1:]) < 1000]
    assert [pair["keyword"] for pair in old] == [pair["keyword"] for pair in pairs]
    changes = diff(out)
    assert (len(changes.images_came), changes.images_went, len(changes.pairs)) == (2900, [], 0)


@pytest.mark.parametrize("column", ["tags", "owner", "caption"])
def test_any_change_to_a_reference_image_refits(tmp_path, column):
    rows = [row | {"owner": "", "caption": ""} for row in pictures(tmp_path, 12)]
    run(write_csv(tmp_path / "list.csv", rows), out=tmp_path / "out", settings=settings())
    before = model_files(tmp_path / "out")
    rows[0][column] = "green"
    run(write_csv(tmp_path / "list.csv", rows), out=tmp_path / "out", settings=settings())
    assert model_files(tmp_path / "out") != before


def test_diff_names_what_came_and_went(tmp_path, capsys):
    rows, out = pictures(tmp_path, 24), tmp_path / "out"
    run(write_csv(tmp_path / "list.csv", rows[:23]), out=out, settings=settings())
    with pytest.raises(InputError, match="no earlier run"):
        diff(out)
    rows = [row | {"tags": row["tags"].replace("blue", "navy")} for row in rows[1:]]
    run(write_csv(tmp_path / "list.csv", rows), out=out, settings=settings())
    blue = [f"{number:03d}" for number in range(2, 24, 4)]
    execute(["diff", str(out), "--json"])
    found = json.loads(capsys.readouterr().out)
    assert found["keywords"] == {"came": ["navy"], "went": ["blue"]}
    assert found["images"] == {"came": ["023"], "went": ["000"]}
    assert found["pairs"]["went"] == [{"keyword": "blue", "image_id": name} for name in blue]
    crawl(tmp_path / "list.csv", out=out, settings=settings(keep_snapshots=3))
    execute(["diff", str(out)])
    assert "6 index rows of the other images came: navy (6)" in capsys.readouterr().out

    shutil.copytree(out, copy := tmp_path / "copy")  # which follows the links
    run(tmp_path / "list.csv", out=copy, settings=settings(top_k=1))
    assert assert_whole(copy)
    assert keywords(copy)["002"] == ["navy"]


def test_a_crawl_before_each_run_spoils_neither_diff_nor_a_takedown(tmp_path):
    rows, out = pictures(tmp_path, 12), tmp_path / "out"
    run(listed := write_csv(tmp_path / "list.csv", rows), out=out, settings=settings())
    first = model_files(out)
    crawl(write_csv(listed, rows[1:]), out=out)
    assert model_files(out) == first
    run(listed, out=out, settings=settings())
    assert diff(out).images_went == ["000"]
    collect_garbage(out)
    assert len(list(out.glob("snapshots/*/model"))) == 1


def test_json_gives_events_and_then_a_summary_or_the_error(tmp_path):
    listed = write_csv(tmp_path / "list.csv", pictures(tmp_path, 8))
    done = tagmine("run", listed, "--out", tmp_path / "out", "--encoder", "classic", "--json")
    *progress, summary = map(json.loads, done.stdout.splitlines())
    encoding = [(event["done"], event["total"]) for event in progress if event["stage"] == "Encoding"]
    assert (encoding[0], encoding[-1], done.stderr) == ((0, 8), (8, 8), "")
    assert (summary["event"], summary["counts"]["annotated"]) == ("summary", 8)
    failed = tagmine("tag", tmp_path / "none", listed, "--out", tmp_path / "other", "--json", status=2)
    assert failed.stderr == f"tagmine: {json.loads(failed.stdout)['message']}\n"
