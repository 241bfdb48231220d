"""With shards made small, ten times the input opens and reads at most twelve times as much, and changes no result."""

import itertools
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from faulty_site import Site
from jobs import assert_same_keywords, embeddings, pictures, program, read, served, settings, write_csv, write_parquet

from tagmine.pipelines.crawl import crawl
from tagmine.pipelines.job import run
from tagmine.pipelines.stages.ingest.compact import MOST_SMALL_PACKS
from tagmine.store import checkpoints, shards
from tagmine.store.upkeep.garbage import collect_garbage
from tagmine.store.work import Work

SMALL = """
import sys
from tagmine.cli.main import execute
from tagmine.store import shards
shards.SCALE = float(sys.argv[1])
execute(sys.argv[2:])
"""


def traced(folder, scale, *job):
    """Runs a job, and returns how often it opened a file in OUT to read it, and how many bytes it read there."""
    trace = [
        program("strace"),
        "-ff",
        "--seccomp-bpf",
        "-y",
        "-s0",
        "-e",
        "openat,read,pread64",
        "-o",
        folder / "trace",
    ]
    command = [*trace, sys.executable, "-c", SMALL, scale, "run", *job, "--out", folder / "out", "--workers", 2]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    calls = [line for path in folder.glob("trace.*") for line in path.read_text().splitlines()]
    calls = [line for line in calls if f"{folder}/out/" in line]
    sizes = [int(found[1]) for line in calls if (found := re.match(r"p?read.* = (\d+)$", line))]
    return np.array([sum(line.startswith("openat") and "O_RDONLY" in line for line in calls), sum(sizes)])


def parts(folder, table, rows):
    folder.mkdir(parents=True)
    for number, batch in enumerate(table.to_batches(rows)):
        write_parquet(folder / f"{number:03}.parquet", pa.table(batch))
    return folder


@pytest.mark.slow
def test_embeddings(tmp_path):
    def cost(size):
        folder = tmp_path / str(size)
        reference = parts(folder / "reference", embeddings(size, dimensions=128), 200)
        targets = parts(folder / "targets", embeddings(size, first=size, dimensions=128).drop_columns("tags"), 200)
        return traced(folder, 1 / 256, reference, "--targets", targets, "--exact-up-to", 100, "--method", "vote")

    small, large = cost(600), cost(6000)
    assert ((small < large) & (large <= 12 * small)).all(), large / small
    assert len(list((tmp_path / "6000/out/images").iterdir())) > 20


@pytest.mark.slow
def test_pictures_from_the_web(tmp_path):
    with Site() as site:
        rows = served(site, tmp_path, pictures(tmp_path, 600))

        def cost(size):
            (folder := tmp_path / f"job-{size}").mkdir()
            options = ["--encoder", "classic", "--allow-private-hosts", "--method", "vote"]
            return traced(folder, 1 / 4096, write_csv(folder / "list.csv", rows[:size]), *options)

        small, large = cost(60), cost(600)
    assert ((small < large) & (large <= 12 * small)).all(), large / small
    assert len(list((tmp_path / "job-600/out/work/vectors").glob("*/*"))) > 20


def test_small_shards_and_many_checkpoints_change_no_result(tmp_path, monkeypatch):
    rows, options = pictures(tmp_path, 120), settings(allow_private_hosts=True, workers=3)
    with Site() as site:
        rows[:60] = served(site, tmp_path, rows[:60])
        run(listed := write_csv(tmp_path / "list.csv", rows), out=tmp_path / "whole", settings=options)
        monkeypatch.setattr(shards, "SCALE", 1 / 4096)
        monkeypatch.setattr(checkpoints, "SECONDS", 0)
        run(write_csv(tmp_path / "part.csv", rows[30:90]), out=(out := tmp_path / "split"), settings=options)
        counts = run(listed, out=out, settings=options).manifest["counts"]
    assert (counts["requested"], counts["encoded"], counts["unused"]) == (30, 60, {"pictures": 0, "vectors": 0})
    assert_same_keywords(out, tmp_path / "whole")
    for table, order in (("images", "image_id"), ("tag_audit", "image_id"), ("keyword_index", "keyword")):
        ours, theirs = (read(at, table).sort_by(order).select([0, 1, 2]) for at in (out, tmp_path / "whole"))
        assert ours.equals(theirs)
    for kind in ("records", "vectors"):  # all checkpoints have given way to buckets, which share no key
        buckets = sorted(piece.quantiles for piece in Work(str(out)).pieces(kind))
        assert len(buckets) > 3
        assert all(low[-1] < high[0] for low, high in itertools.pairwise(buckets))


def test_small_packs_are_compacted_and_lose_no_picture(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS", 0)  # a pack for each picture
    out, count = tmp_path / "out", MOST_SMALL_PACKS + 8
    with Site() as site:
        rows = served(site, tmp_path, pictures(tmp_path, count))
        small = settings(allow_private_hosts=True, stored_side=32)
        crawl(write_csv(tmp_path / "few.csv", rows[:8]), out=out, settings=small)
        crawl(write_csv(tmp_path / "unlisted.csv", rows[:1]), out=out, settings=settings(allow_private_hosts=True))
        assert len(list((out / "work/pictures").iterdir())) == 9
        listed = write_csv(tmp_path / "list.csv", rows[1:])
        run(listed, out=tmp_path / "fresh", settings=settings(allow_private_hosts=True))
        crawl(listed, out=out, settings=settings(allow_private_hosts=True))
    [pack] = (out / "work/pictures").iterdir()
    assert sorted(pq.read_table(pack)["data"].to_pylist()) == sorted(map(Path.read_bytes, tmp_path.glob("*.png")))
    assert collect_garbage(out).pictures == 1
    assert run(listed, out=out, settings=settings(allow_private_hosts=True)).manifest["counts"]["requested"] == 0
    assert_same_keywords(out, tmp_path / "fresh")


def test_the_index_stores_its_centroids_once(tmp_path, monkeypatch):
    reference = write_parquet(tmp_path / "reference.parquet", embeddings(4000, dimensions=128))
    monkeypatch.setattr("tagmine.pipelines.indexing._SHARD_BYTES", 70_000)
    found = run(reference, out=tmp_path / "out", settings=settings(exact_up_to=100, method="vote")).manifest["index"]
    assert found["shards"] == 32
    codes = 4000 * (128 // 4 + 1)  # 2 bits a value, and the list's number
    assert sum(path.stat().st_size for path in (tmp_path / "out/work/index").iterdir()) < 1.2 * codes
