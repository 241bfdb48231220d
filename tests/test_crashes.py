"""Killed runs, a full disk and damaged files: the snapshot stays whole, and a rerun ends as usual."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time

import pyarrow as pa
import pytest
from faulty_site import Site, jpeg
from jobs import (
    KILLS,
    TAGMINE,
    assert_same_keywords,
    assert_whole,
    embeddings,
    killed_at,
    pictures,
    program,
    served,
    settings,
    without_progress,
    write_csv,
    write_parquet,
)

from tagmine.pipelines.job import run
from tagmine.pipelines.why import why

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("crashes")]


@pytest.fixture(scope="module")
def change(tmp_path_factory):
    """A published output, a changed input, what an undisturbed run makes of it, and its number of changes."""
    folder = tmp_path_factory.mktemp("crashes")
    rows = pictures(folder, 32)
    run(write_csv(folder / "old.csv", rows[:24]), out=folder / "before", settings=settings())
    write_csv(folder / "new.csv", rows[4:])
    shutil.copytree(folder / "before", folder / "after", symlinks=True)
    return folder, int(dying(folder, folder / "after", 0).stdout.split()[-1])


def dying(folder, out, moment):
    return killed_at(moment, "run", folder / "new.csv", "--out", out, "--encoder", "classic")


@pytest.mark.parametrize("kill", range(KILLS))
def test_sigkill(change, tmp_path, kill):
    folder, changes = change
    out = shutil.copytree(folder / "before", tmp_path / "out", symlinks=True)
    moment = 1 + int((kill + random.Random(kill).random()) / KILLS * 0.95 * changes)  # one in each part of the run
    assert dying(folder, out, moment).returncode == -9
    assert_same_keywords(out, folder / ("before" if assert_whole(out) == assert_whole(folder / "before") else "after"))
    run(folder / "new.csv", out=out, settings=settings())
    assert_whole(out)
    assert_same_keywords(out, folder / "after")
    assert not list(out.rglob("*.partial"))


def test_a_full_disk(change, tmp_path):
    folder, _ = change
    size = sum(
        -(-path.lstat().st_size // 4096) * 4096
        for path in (folder / "before").rglob("*")
        if path.is_file() and not path.is_symlink()
    )
    script = """
        mkdir disk && mount -t tmpfs -o size="$1" tmpfs disk && cp -a "$2/before" disk/out || exit 9
        "$3" run "$2/new.csv" --out disk/out --encoder classic
        status=$?
        cp -a disk/out out
        exit $status
    """
    command = [program("unshare"), "-rm", "sh", "-c", script, "sh", str(size + 150_000), folder, TAGMINE]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert len(without_progress(done.stderr)) == 1
    assert "No space left" in done.stderr
    assert assert_whole(tmp_path / "out") == assert_whole(folder / "before")
    run(folder / "new.csv", out=tmp_path / "out", settings=settings())
    assert_same_keywords(tmp_path / "out", folder / "after")


@pytest.mark.parametrize("filler", ["vectors", "pictures"])
def test_a_run_that_fitted_still_fits_after_one_that_filled_the_disk(change, tmp_path, filler):
    folder, _ = change
    table = embeddings(6000, dimensions=128)
    if filler == "pictures":
        table = pa.table({"jpg": [jpeg(n, (256, 256)) for n in range(100)], "tags": ["a"] * 100})
    for number, batch in enumerate(table.to_batches(len(table) // 20)):  # so that many small files fill it to the brim
        write_parquet(tmp_path / f"part-{number}.parquet", pa.table(batch))
    script = """
        mkdir disk && mount -t tmpfs -o size=2500k tmpfs disk && cp -a "$1/before" disk/out || exit 9
        "$2" run 'part-*.parquet' --out disk/out --encoder classic && exit 8
        "$2" run "$1/old.csv" --out disk/out --encoder classic
    """
    command = [program("unshare"), "-rm", "sh", "-c", script, "sh", folder, TAGMINE]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "No space left" in done.stderr) == (0, True), done.stderr
    assert " 0 images encoded" in done.stdout


def zeroed_inside(data):
    return data[:8] + bytes(len(data) // 2) + data[8 + len(data) // 2 :]


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda data: data[:-9], lambda data: bytes(len(data)), zeroed_inside]
)
def test_damaged_work_is_done_again(tmp_path, damage):
    out, options = tmp_path / "out", settings(allow_private_hosts=True)
    with Site() as site:
        manifest = write_csv(tmp_path / "a.csv", served(site, tmp_path, pictures(tmp_path, 12)))
        run(manifest, out=out, settings=options)
        shutil.copytree(out, tmp_path / "sound", symlinks=True)
        for path in (out / "work").rglob("*.*"):
            path.write_bytes(damage(path.read_bytes()))
        run(manifest, out=out, settings=options)
    assert_same_keywords(out, tmp_path / "sound")
    assert len(why(out, "000", "red")) == 2


@pytest.mark.parametrize("kind", ["keyword_index", "index", "fitted", "reference"])
def test_damage_inside_one_file_is_found_when_it_is_needed(change, tmp_path, kind):
    folder, _ = change
    out = tmp_path / "out"
    run(folder / "old.csv", out=out, settings=settings())
    path = next((out / "work" / kind).iterdir())
    path.write_bytes(zeroed_inside(path.read_bytes()))
    run(folder / "old.csv", out=out, settings=settings(top_k=5 if kind == "keyword_index" else 6))
    assert_same_keywords(out, folder / "before")


def test_an_empty_manifest_gives_way_to_the_snapshot_before(change, tmp_path):
    out = shutil.copytree(change[0] / "after", tmp_path / "out", symlinks=True)
    (out / "manifest.json").write_bytes(b"")
    assert_same_keywords(out, change[0] / "before")
    run(change[0] / "new.csv", out=out, settings=settings())
    assert_whole(out)


def test_all_that_is_published_is_synced_before_the_switch(change, tmp_path, monkeypatch):
    synced, real = set(), os.fsync

    def fsync(descriptor):
        real(descriptor)
        synced.add((os.fstat(descriptor).st_ino, (tmp_path / "current").exists()))

    monkeypatch.setattr(os, "fsync", fsync)
    run(change[0] / "old.csv", out=tmp_path, settings=settings())
    for path in [*(tmp_path / "snapshots").rglob("*"), *(tmp_path / "work").glob("[frv]*/**/*")]:
        assert (path.stat().st_ino, False) in synced, path
    assert (tmp_path.stat().st_ino, True) in synced


def test_ctrl_c_within_a_stage_is_an_interrupt(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    stalling = (
        "import sys; from tagmine.cli.main import main; from tagmine.pipelines.stages.ingest.pool import PoolImages\n"
        f"PoolImages.perform = lambda *_: open({str(pipe)!r}).read()\nmain()"
    )
    job = ["run", write_parquet(tmp_path / "list.parquet", embeddings(50)), "--out", tmp_path / "out"]
    with subprocess.Popen([sys.executable, "-c", stalling, *job], stderr=subprocess.PIPE, text=True) as process:
        with open(pipe, "w"):  # this waits for the task
            process.send_signal(signal.SIGINT)
            time.sleep(0.2)
        assert ("interrupted" in process.communicate(timeout=60)[1], process.returncode) == (True, 130)
