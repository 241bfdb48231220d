"""`tagmine crawl` against img2dataset 1.47, timing whole commands on nginx over loopback.

    python benchmarks/crawl.py --img2dataset VENV

img2dataset has two ways to store files as fetched, and both are timed: one decodes each image to check it, and the
other looks at nothing. tagmine checks every picture, and must prove it by catching the damaged files in the list.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq
from rig.measure import TAGMINE
from rig.nginx import serve
from rig.photos import make_photos

from tagmine.store.process import cores

CORES = cores()
TRIAL_SECONDS = 3
PEER_MODES = {
    "checking": {"resize_mode": "no", "skip_reencode": True},
    "unchecked": {"disable_all_reencoding": True},
}
DAMAGED = {"cut.jpg": "truncated", "holed.jpg": "corrupt"}


@dataclass(frozen=True)
class Case:
    scheme: str
    hosts: int
    delay: float
    target: float | None
    threads: tuple[int, ...]  # a process, for img2dataset to choose from


CASES = {
    "http": Case("http", 1, 0, 2, (1, 2, 4, 16, 64)),
    "https": Case("https", 1, 0, 10, (1, 4, 16, 64)),
    "http-delay": Case("http", 50, 0.1, None, (32, 64, 128, 256)),
    "https-delay": Case("https", 50, 0.1, None, (8, 32, 128)),
}


def timed(command: list[object], environment: dict[str, str]) -> float:
    start = time.perf_counter()
    done = subprocess.run([str(part) for part in command], env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stderr[-2000:]}")
    return time.perf_counter() - start


def run_tagmine(urls: list[str], per_host: int, environment: dict[str, str]) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        listing, out = Path(scratch, "urls.txt"), Path(scratch, "out")
        listing.write_text("\n".join(urls) + "\n")
        command = [TAGMINE, "crawl", listing, "--out", out]
        seconds = timed([*command, "--allow-private-hosts", "--per-host", per_host], environment)
        rows = pq.read_table(out / "images", columns=["status", "sha256"]).to_pylist()
        statuses = Counter(row["status"] for row in rows)
        assert statuses == Counter(DAMAGED.values()) + Counter(ok=len(urls) - len(DAMAGED)), statuses
        assert len({row["sha256"] for row in rows if row["status"] == "ok"}) == statuses["ok"]
        check_stored(out, statuses["ok"])
        return seconds


def run_peer(venv: Path, urls: list[str], mode: str, threads: int, environment: dict[str, str]) -> tuple[float, float]:
    """Seconds for the whole command, and for its slowest shard alone."""
    with tempfile.TemporaryDirectory() as scratch:
        listing, out = Path(scratch, "urls.txt"), Path(scratch, "out")
        listing.write_text("\n".join(urls) + "\n")
        options = {
            "url_list": listing,
            "output_folder": out,
            "output_format": "parquet",
            "processes_count": CORES,
            "thread_count": threads,
            "number_sample_per_shard": -(-len(urls) // max(2, CORES)),
            "extract_exif": False,
            **PEER_MODES[mode],
        }
        command = [venv / "bin/img2dataset", *(f"--{name}={value}" for name, value in options.items())]
        seconds = timed(command, environment)
        shards = [json.loads(path.read_text()) for path in out.glob("*_stats.json")]
        check_stored(out, len(urls) - len(DAMAGED))
        return seconds, max(shard["duration"] for shard in shards)


def check_stored(out: Path, count: int) -> None:
    """Both tools keep the files in a binary column of Parquet."""
    stored = 0
    for path in {path.resolve() for path in out.rglob("*.parquet")}:
        file = pq.ParquetFile(path)
        columns = [field.name for field in file.schema_arrow if "binary" in str(field.type)]
        for batch in file.iter_batches(256, columns=columns) if columns else ():
            stored += sum((cell or b"").startswith(b"\xff\xd8") for column in batch for cell in column.to_pylist())
    assert stored >= count, f"{out} holds {stored} images, not {count}"


def best_threads(venv: Path, urls: list[str], mode: str, choices: tuple[int, ...], environment: dict[str, str]) -> int:
    """A first short run sizes the trial. Start-up is left out, since it would drown the differences."""
    if len(choices) == 1:
        return choices[0]
    sample = urls[:100]
    rate = len(sample) / run_peer(venv, sample, mode, choices[-1], environment)[1]
    sample = urls[: max(round(rate * TRIAL_SECONDS), 2 * CORES * choices[-1])]
    return min(choices, key=lambda threads: run_peer(venv, sample, mode, threads, environment)[1])


def prepare(folder: Path, count: int) -> list[str]:
    make_photos(folder, count - len(DAMAGED))
    photo = (folder / "0.jpg").read_bytes()
    (folder / "cut.jpg").write_bytes(photo[: len(photo) // 2])
    (folder / "holed.jpg").write_bytes(photo[: len(photo) // 3] + photo[-len(photo) // 3 :])
    return [f"{number}.jpg" for number in range(count - len(DAMAGED))] + list(DAMAGED)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--img2dataset", type=Path, required=True, metavar="VENV", help="its own environment")
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--modes", nargs="+", choices=PEER_MODES, help="img2dataset's")
    parser.add_argument("--per-host", type=int, default=16)
    parser.add_argument("--threads", type=int, help="img2dataset's thread count, in place of a trial")
    parser.add_argument("--photos", type=Path, help="a folder that keeps the JPEGs between runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.photos or Path(scratch)
        names = prepare(folder, options.count)
        size = sum(len((folder / name).read_bytes()) for name in names) / len(names)  # It warms the page cache too.
        print(f"{len(names):,} JPEGs of {size / 1000:.0f} kB on average, {CORES} cores, --per-host {options.per_host}")
        for name in options.cases:
            case = CASES[name]
            with serve(folder, case.hosts, case.delay) as server:
                environment = {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")}
                environment.pop("PYTHONDONTWRITEBYTECODE", None)  # Neither tool should spend its start-up compiling.
                environment |= {"SSL_CERT_FILE": str(server.authorities), "NO_ALBUMENTATIONS_UPDATE": "1"}
                urls = server.urls(case.scheme, names)
                choices = (options.threads,) if options.threads else case.threads
                ours = run_tagmine(urls, options.per_host, environment)
                print(f"{name}: tagmine {ours:.1f} s" + (f", target {case.target}x" if case.target else ""), flush=True)
                # Over HTTPS the peer's checking is lost in the time of its handshakes.
                for mode in options.modes or (PEER_MODES if case.scheme == "http" else ["unchecked"]):
                    threads = best_threads(options.img2dataset, urls, mode, choices, environment)
                    theirs, _ = run_peer(options.img2dataset, urls, mode, threads, environment)
                    peer = f"img2dataset {mode}, {theirs:.1f} s with {CORES} x {threads} threads"
                    print(f"  {theirs / ours:5.2f}x {peer}", flush=True)


if __name__ == "__main__":
    main()
