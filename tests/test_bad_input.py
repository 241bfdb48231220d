"""Bad input gets one line that names the cause, and the published snapshot stays as it was."""

import json
import os
import shutil
from argparse import Namespace

import pytest
from faulty_site import Site
from jobs import assert_whole, pictures, settings, tagmine, write_csv

from tagmine.cli.main import execute
from tagmine.cli.options import settings_of
from tagmine.pipelines.job import run
from tagmine.store.errors import InputError, RunError


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bad")
    run(write_csv(folder / "good.csv", pictures(folder, 8)), out=folder / "out", settings=settings())
    return folder, assert_whole(folder / "out")


def lines(*rows):
    return "\n".join(json.dumps({"tags": ["a"], **row}) for row in rows)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "name,tags\nx,red\n", "column"),
        ("a.csv", "path,tags\n", "no rows"),
        ("a.csv", "", "a.csv"),
        ("a.csv", "id,path\n1,0.png\n2,1.png\n", "no tags or captions"),
        ("a.csv", "id,path,tags\n007,0.png,red\n007,1.png,red\n", "'007' is on two different images"),
        ("a.jsonl", lines({"id": "x", "embedding": [1, 2]}, {"id": "x", "embedding": [2, 1]}), "two different images"),
        ("a.jsonl", lines({"embedding": [1, 2]}, {"embedding": [1, 2, 3]}), "mixed lengths, 2 and 3"),
        ("a.csv", 'id,embedding,tags\nx,"[1, 2]",a\ny,"[NaN, 2]",a\n', "embedding of y holds NaN"),
    ],
)
def test_bad_reference(published, name, text, cause):
    folder, snapshot = published
    (folder / name).write_text(text)
    with pytest.raises(InputError, match=cause) as caught:
        run(folder / name, out=folder / "out", settings=settings())
    assert "\n" not in str(caught.value)
    assert "while running" not in str(caught.value)
    assert assert_whole(folder / "out") == snapshot


def test_vectors_and_pictures_never_mix(published):
    folder, _ = published
    (folder / "vectors.jsonl").write_text(lines({"embedding": [1, 2]}, {"embedding": [2, 1]}))
    with pytest.raises(InputError, match="never mix"):
        run(folder / "vectors.jsonl", targets=folder / "good.csv", out=folder / "out", settings=settings())


def test_a_word_list_that_the_reference_knows_nothing_of(published):
    folder, snapshot = published
    (folder / "words.txt").write_text("unicorn\n")
    with pytest.raises(InputError, match="no reference image carries a word"):
        run(folder / "good.csv", out=folder / "out", settings=settings(vocabulary=str(folder / "words.txt")))
    assert assert_whole(folder / "out") == snapshot


def test_a_run_that_reads_no_image_fails(published):
    folder, snapshot = published
    with pytest.raises(RunError, match=f"commonest reason is not_found .*{folder}/no.png: no such file"):
        run(write_csv(folder / "gone.csv", [{"path": "no.png", "tags": "a"}]), out=folder / "out", settings=settings())
    assert assert_whole(folder / "out") == snapshot


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--top-k", "0"], "--top-k must be at least 1"),
        (["--min-score", "nan"], "--min-score"),
        (["--top_k", "3"], "unknown option or argument --top_k"),
        (["--method", "magic"], "unknown method"),
        (["--encoder", "magic"], "unknown encoder"),
        (["--runner", "MagicRunner"], "cannot use the runner"),
        (["--vocabulary", "none.txt"], "none.txt does not exist"),
        (["--targets", "none.csv"], "none.csv does not exist"),
        (["--out", "hdfs://cluster/out"], "neither a local path"),
        (["--config", "none.toml"], "cannot read none.toml"),
    ],
)
def test_bad_usage(published, tmp_path, arguments, cause):
    with pytest.raises(InputError, match=cause):
        execute(["run", str(published[0] / "good.csv"), "--out", str(tmp_path / "out"), *arguments])
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("text", "cause"), [("topk = 3", "topk is not an option"), ('top_k = "3"', "of type int")])
def test_bad_config(tmp_path, text, cause):
    (tmp_path / "job.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        execute(["run", "a.csv", "--out", "out", "--config", str(tmp_path / "job.toml")])


def test_an_unreachable_model_ends_the_run_before_the_crawl(published, tmp_path):
    folder, snapshot = published
    nowhere = {**os.environ, "HF_HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    with Site() as site:
        manifest = write_csv(tmp_path / "web.csv", [{"url": site.url("/image/1"), "tags": "a"}])
        job = ["--out", folder / "out", "--allow-private-hosts", "--encoder", "dinov2"]
        done = tagmine("run", manifest, *job, status=2, env=nowhere)
        assert not site.hits
    assert len(done.stderr.splitlines()) == 1
    assert "dinov2-small" in done.stderr
    assert assert_whole(folder / "out") == snapshot


def test_somebody_elses_folder_is_left_alone(published, tmp_path):
    (tmp_path / "images").mkdir()
    shutil.copy(published[0] / "0.png", tmp_path / "images")
    with pytest.raises(InputError, match="not written by tagmine"):
        run(published[0] / "good.csv", out=tmp_path, settings=settings())
    assert [path.name for path in tmp_path.rglob("*")] == ["images", "0.png"]


def test_a_later_format_is_refused(published, tmp_path):
    shutil.copytree(published[0] / "out", tmp_path / "out")
    (tmp_path / "out/manifest.json").write_text('{"format_version": 3}')
    with pytest.raises(InputError, match="format version 3"):
        run(published[0] / "good.csv", out=tmp_path / "out", settings=settings())


def test_paths_in_a_config_file_start_from_its_folder(tmp_path):
    for name in ("a.ttf", "boxes.csv"):
        (tmp_path / name).touch()
    (tmp_path / "job.toml").write_text('font = ["a.ttf", "other.ttf"]\nboxes = "boxes.csv"')
    encoding = settings_of(Namespace(config=str(tmp_path / "job.toml")))[0].encoding
    assert (encoding.font, encoding.boxes) == ((f"{tmp_path}/a.ttf", "other.ttf"), f"{tmp_path}/boxes.csv")
