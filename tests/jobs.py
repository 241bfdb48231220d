"""Small collections to run the real job on, and ways to run it and read what it published."""

import csv
import dataclasses
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from tagmine.pipelines.settings import Settings
from tagmine.store.snapshot import TABLES, open_snapshot

TAGMINE = str(Path(sys.executable).with_name("tagmine"))
COLOURS = {"red": (210, 30, 30), "green": (30, 180, 50), "blue": (30, 50, 210), "yellow": (230, 220, 40)}
KILLS = int(os.environ.get("TAGMINE_KILLS", "4"))
# Kills itself at its n-th change to the file system, so that the moments do not depend on the machine's speed.
_DYING = """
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


def killed_at(moment, *arguments):
    """Runs a command that dies at that change to the file system. At 0 it lives, and prints how many it made."""
    command = [sys.executable, "-c", _DYING, *map(str, (moment, *arguments))]
    return subprocess.run(command, capture_output=True, text=True)


def tagmine(*arguments, status=0, prefix=(), **more):
    done = subprocess.run([*prefix, TAGMINE, *map(str, arguments)], capture_output=True, text=True, timeout=480, **more)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def without_progress(log):
    """The lines of an error stream, other than those that report a stage or a download."""
    progress = r"[A-Z][\w ']+: .* \d[\d.,]* s( left)?|Downloading .*"
    return [line for line in log.splitlines() if not re.fullmatch(progress, line)]


def program(name):
    """The path of a real part. Where it is missing the test skips."""
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def settings(**values):
    """Settings from flat option names, with the encoder that needs no download."""
    values = {"encoder": "classic", **values}
    groups = {
        name: dataclasses.replace(group, **{key: values.pop(key) for key in vars(group) if key in values})
        for name, group in vars(Settings()).items()
    }
    assert not values
    return Settings(**groups)


def draw(path, colour, seed):
    noise = np.random.default_rng(seed).normal(0, 25, (6, 8, 3))
    pixels = np.clip(np.array(COLOURS[colour]) + noise, 0, 255).astype(np.uint8)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).resize((64, 48), Image.Resampling.BILINEAR).save(path)


def pictures(folder, count, first=0):
    """Rows for `count` pictures, each mostly of the colour that tags it."""
    rows = []
    for number in range(first, first + count):
        colour = list(COLOURS)[number % len(COLOURS)]
        draw(folder / f"{number}.png", colour, number)
        rows.append({"id": f"{number:03d}", "path": f"{number}.png", "tags": colour})
    return rows


def served(site, folder, rows):
    """The rows of `pictures`, with URLs at which the site serves them."""
    for row in rows:
        site.pages["/" + row["path"]] = (200, {"Content-Type": "image/png"}, (folder / row["path"]).read_bytes())
    return [{**row, "path": site.url("/" + row["path"])} for row in rows]


def stored_anywhere(out, data):
    return any(data in path.read_bytes() for path in out.rglob("*") if path.is_file())


def write_csv(path, rows, leave_out=()):
    names = [name for name in dict.fromkeys(name for row in rows for name in row) if name not in leave_out]
    with open(path, "w", newline="") as stream:
        writer = csv.DictWriter(stream, names, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    return path


def embeddings(count, first=0, subjects=20, dimensions=24):
    """A table of vectors around one centre for each subject, tagged with it and with a word on half of all rows."""
    centres = np.random.default_rng(0).normal(size=(subjects, dimensions))
    numbers = np.arange(first, first + count)
    noise = np.random.default_rng(first + 1).normal(size=(count, dimensions))
    vectors = (centres[numbers % subjects] + 0.5 * noise).astype(np.float32)
    return pa.table(
        {
            "id": [f"e{number}" for number in numbers],
            "embedding": pa.FixedSizeListArray.from_arrays(vectors.ravel(), dimensions),
            "tags": [[f"subject{n % subjects}"] + ["even"] * int(n % 2 == 0) for n in numbers],
        }
    )


def write_parquet(path, table):
    pq.write_table(table, path)
    return path


def read(out, table):
    return open_snapshot(out).dataset(table).to_table()


def keywords(out):
    """Each image's keywords, best first."""
    given = {}
    for row in read(out, "annotations").sort_by("rank").to_pylist():
        given.setdefault(row["image_id"], []).append(row["keyword"])
    return given


def assert_same_keywords(out, other):
    for table in ("annotations", "keyword_index"):
        ours, theirs = (
            read(at, table).sort_by([("image_id", "ascending"), ("keyword", "ascending")]) for at in (out, other)
        )
        assert len(ours) > 0
        assert ours.select(["image_id", "keyword"]).equals(theirs.select(["image_id", "keyword"]))
        np.testing.assert_allclose(ours["score"], theirs["score"], atol=1e-4)


def assert_whole(out):
    """Each folder holds just the manifest's files, and they agree with its counts."""
    manifest = open_snapshot(out).manifest
    for table in TABLES:
        assert sorted(os.listdir(Path(out, table))) == [Path(name).name for name in manifest["files"][table]]
        assert pq.read_table(Path(out, table)).equals(read(out, table))
    assert len(read(out, "keyword_index")) == manifest["counts"]["pairs"]
    assert len(read(out, "images")) == sum(sum(rows.values()) for rows in manifest["counts"]["rows"].values())
    return manifest["snapshot"]
