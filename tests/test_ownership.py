"""tagmine replaces and deletes only what it wrote, wherever and whenever a user's files turn up."""

import errno
import os
import shutil
from pathlib import Path

import pytest
from jobs import assert_whole, keywords, pictures, read, settings, write_csv

from tagmine.index.keywords import open_index
from tagmine.pipelines.job import run
from tagmine.pipelines.why import why
from tagmine.store.errors import InputError
from tagmine.store.snapshot import TABLES, open_snapshot
from tagmine.store.upkeep.garbage import collect_garbage
from tagmine.web.report import write_report


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("owned")
    manifest = write_csv(folder / "list.csv", pictures(folder, 12))
    run(manifest, out=folder / "out", settings=settings())
    return manifest, folder / "out"


@pytest.fixture
def out(job, tmp_path):
    return shutil.copytree(job[1], tmp_path / "out", symlinks=True)


@pytest.mark.parametrize("entry", ["images", "annotations/2019", "current", "keyword_index"])
@pytest.mark.parametrize("kind", ["folder", "link", "file"])
def test_files_that_arrive_after_a_failed_run_are_not_replaced(job, tmp_path, entry, kind):
    photos, out = tmp_path / "raw", tmp_path / "out"
    pictures(photos, 2)
    with pytest.raises(InputError, match="no tags"):
        run(photos, out=out, settings=settings())
    place = out / entry
    place.parent.mkdir(exist_ok=True)
    {"folder": photos.rename, "link": lambda to: to.symlink_to(photos), "file": (photos / "0.png").rename}[kind](place)
    with pytest.raises(InputError, match=f"{entry.split('/')[0]} exists and was not written by tagmine"):
        run(job[0], out=out, settings=settings())
    assert (place if kind == "file" else place / "0.png").read_bytes().startswith(b"\x89PNG")


def test_a_users_files_inside_our_folders_outlive_runs_and_gc(job, out):
    names = ["images/raw/a.jpg", "snapshots/holiday/a.jpg", "work/notes.txt", "work/pictures/mine.parquet"]
    names += ["work/rows/._litter.parquet", "work/mine/0123456789abcdef0123456789abcdef.json", "current/a.parquet"]
    for name in names:
        (out / name).parent.mkdir(exist_ok=True)
        (out / name).write_text("mine")
    paths = [(out / name).resolve() for name in names]
    run(job[0], out=out, settings=settings(keep_snapshots=1))
    collect_garbage(out)
    assert [path.read_text() for path in paths] == ["mine"] * len(names)
    assert not list(paths[0].parents[2].rglob("0*.parquet"))


def test_a_report_replaces_only_a_report(out, tmp_path):
    page = Path(write_report(out))
    assert write_report(out) == str(page)
    page.write_text("<!doctype html><title>My own</title>")
    with pytest.raises(InputError, match=r"not written by tagmine.*--to"):
        write_report(out)
    collect_garbage(out)
    assert page.read_text().endswith("My own</title>")
    assert "tagmine report" in Path(write_report(out, to=str(tmp_path / "other.html"))).read_text()


def test_a_folder_that_is_its_own_output_does_not_read_its_tables(job, tmp_path):
    write_csv(
        tmp_path / "list.csv", [{**row, "path": job[0].parent / row["path"]} for row in pictures(job[0].parent, 8)]
    )
    for _ in range(2):
        assert run(tmp_path, out=tmp_path, settings=settings()).manifest["counts"]["rows"] == {"reference": {"ok": 8}}


def refuse_links(monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "symlink", refuse)


def test_a_disk_without_links_gets_real_folders(job, tmp_path, monkeypatch):
    refuse_links(monkeypatch)
    names = set()
    for _ in range(3):
        run(job[0], out=tmp_path, settings=settings())
        names.add(assert_whole(tmp_path))
    assert (len(names), len(os.listdir(tmp_path / "snapshots"))) == (3, 2)
    (tmp_path / "images/.DS_Store").touch()
    monkeypatch.undo()
    run(job[0], out=tmp_path, settings=settings())
    (tmp_path / "images/.DS_Store").unlink()
    assert assert_whole(tmp_path) not in names
    run(job[0], out=tmp_path, settings=settings())
    assert_whole(tmp_path)
    assert (tmp_path / "images").is_symlink()


@pytest.mark.parametrize("links", ["dropped", "followed", "as text"])
def test_a_copy_that_lost_its_links_answers_and_runs(job, out, links):
    for name in (*TABLES, "manifest.json", "current"):
        target = os.readlink(out / name)
        (out / name).unlink()
        if links == "as text":
            (out / name).write_text(target)
        elif links == "followed":
            (shutil.copy if name == "manifest.json" else shutil.copytree)(job[1] / name, out / name)
    assert keywords(out) == keywords(job[1])
    assert run(job[0], out=out, settings=settings()).manifest["counts"]["encoded"] == 0
    assert assert_whole(out) != assert_whole(job[1])


def test_an_older_snapshot_opens_in_place_or_copied_out(job, out, tmp_path):
    older, red = (out / "current").resolve(), open_index(out).search("red")
    rows = [{**row, "tags": "new" + row["tags"]} for row in pictures(job[0].parent, 8)]
    run(write_csv(job[0].with_name("other.csv"), rows), out=out, settings=settings())
    assert open_index(older).search("red").equals(red)
    assert set(why(older, "000", "red")["image_id"].to_pylist()) == {"004", "008"}
    assert open_snapshot(out / "current").name == open_snapshot(out).name != older.name
    assert len(read(shutil.copytree(older, tmp_path / "backup"), "images")) == 12
    with pytest.raises(InputError, match="is a snapshot"):
        run(job[0], out=older, settings=settings())


def test_an_open_index_outlives_its_snapshot_or_says_so(job, out, monkeypatch):
    held = open_index(out)
    monkeypatch.setattr("tagmine.index.row_groups._MOST_HELD", 0)  # as on an object store
    unheld = open_index(out)
    run(job[0], out=out, settings=settings(keep_snapshots=1))
    assert held.search("red").equals(open_index(out).search("red"))
    assert held.score("000", "red") == open_index(out).score("000", "red") > 0
    with pytest.raises(InputError, match="open the index again"):
        unheld.search("red")
