"""How the job's time and memory grow: with ten times the embeddings, and with many more workers than it needs.

A tenth of the embeddings are the reference. The data is that of scale.py, with 128 values a vector.
"""

import argparse
import shutil
from pathlib import Path

import pyarrow.parquet as pq
from rig.measure import TAGMINE, Measured, manifest, measure, stage_times
from scale import STEP, draw, table

DIMENSIONS = 128
SMALL_JOB, WORKERS, REPEATS = 6000, (2, 64), 3


def write_inputs(folder: Path, size: int) -> None:
    for name, start, end in (("reference", 0, size // 10), ("targets", size // 10, size)):
        (folder / name).mkdir(parents=True, exist_ok=True)
        for first in range(start, end, STEP):
            if not (path := folder / name / f"{first:09}.parquet").exists():
                rows = table("i", first, *draw(min(STEP, end - first), first + 1, DIMENSIONS))
                pq.write_table(rows if name == "reference" else rows.drop_columns("tags"), path, use_dictionary=False)


def run(folder: Path, *arguments: object) -> Measured:
    shutil.rmtree(folder / "out", ignore_errors=True)
    return measure(TAGMINE, "run", *arguments, "--out", folder / "out")


def stored(out: Path) -> str:
    """Lists the gigabytes of each kind of work file that takes a hundredth or more of them."""
    sizes = {kind.name: sum(path.stat().st_size for path in kind.rglob("*")) for kind in (out / "work").iterdir()}
    return ", ".join(f"{kind} {size / 1e9:.2f}" for kind, size in sizes.items() if size > sum(sizes.values()) / 100)


def compare_sizes(scratch: Path, size: int) -> None:
    seconds = []
    for count in (size // 10, size):
        write_inputs(folder := scratch / f"growth-{count}", count)
        result = run(folder, folder / "reference", "--targets", folder / "targets")
        found = manifest(folder / "out")
        print(f"{count:,} embeddings: {result}; {found['counts']['pairs']:,} pairs; {found['index']}")
        print(f"  seconds: {stage_times(folder / 'out')}\n  GB: {stored(folder / 'out')}", flush=True)
        seconds.append(result.seconds)
    print(f"ten times the size takes {seconds[1] / seconds[0]:.1f}x the time")


def compare_workers(scratch: Path) -> None:
    (folder := scratch / "growth-workers").mkdir(parents=True, exist_ok=True)
    pq.write_table(table("i", 0, *draw(SMALL_JOB, 1, DIMENSIONS)), rows := folder / "rows.parquet")
    turns = [[run(folder, rows, "--workers", count).seconds for count in WORKERS] for _ in range(REPEATS)]
    few, many = map(min, zip(*turns, strict=True))
    print(
        f"{SMALL_JOB:,} rows: {few:.1f} s with {WORKERS[0]} workers, {many:.1f} s with {WORKERS[1]}: {many / few:.2f}x"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path, help="needs 30 GB")
    parser.add_argument("--size", type=int, default=10_000_000)
    arguments = parser.parse_args()
    compare_workers(arguments.scratch)
    compare_sizes(arguments.scratch, arguments.size)


if __name__ == "__main__":
    main()
