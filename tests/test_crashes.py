"""Killed runs and a full disk: the published snapshot stays whole, and the rerun ends as an undisturbed run does."""

import os
import random
import shutil
import subprocess
import sys

import pytest
from jobs import TAGMINE, assert_same_keywords, assert_whole, pictures, program, settings, write_csv

from tagmine.pipelines.job import run

KILLS = int(os.environ.get("TAGMINE_KILLS", "4"))
# Kills itself at its n-th change to the file system, so that the moments do not depend on the machine's speed.
DYING = """
import itertools, os, signal, sys
from tagmine.cli.main import execute
from tagmine.store import files

changes, last = itertools.count(1), int(sys.argv[1])

def counted(change):
    def wrapped(*arguments):
        if next(changes) == last:
            os.kill(os.getpid(), signal.SIGKILL)
        return change(*arguments)
    return wrapped

os.replace, files.copy, files.remove = counted(os.replace), counted(files.copy), counted(files.remove)
execute(sys.argv[2:])
print(next(changes))
"""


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
    job = ["run", folder / "new.csv", "--out", out, "--encoder", "classic"]
    return subprocess.run([sys.executable, "-c", DYING, str(moment), *job], capture_output=True, text=True)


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
    assert len(done.stderr.splitlines()) == 1
    assert "No space left" in done.stderr
    assert assert_whole(tmp_path / "out") == assert_whole(folder / "before")
    run(folder / "new.csv", out=tmp_path / "out", settings=settings())
    assert_same_keywords(tmp_path / "out", folder / "after")
