"""Many short runs side by side, to find races that end or freeze one: python benchmarks/stress.py [--runs 200]"""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tagmine.evaluation.scenes import write_scenes

AT_ONCE, WORKERS, PATIENCE = 4, 4, 120


def outcome(folder: Path, number: int, options: list[str]) -> str:
    job = ["run", folder / "reference.csv", "--out", folder / f"out-{number}", "--workers", str(WORKERS), *options]
    try:
        done = subprocess.run([Path(sys.executable).with_name("tagmine"), *job], capture_output=True, timeout=PATIENCE)
    except subprocess.TimeoutExpired:
        return "froze"
    return done.stderr.decode().strip() if done.returncode else "ended well"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `tagmine run`.")
    parser.add_argument("--runs", type=int, default=200)
    arguments, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(AT_ONCE) as pool:
        write_scenes(Path(name), 24, 0)
        outcomes = Counter(pool.map(lambda number: outcome(Path(name), number, options), range(arguments.runs)))
    for text, count in outcomes.most_common():
        print(count, text)
    sys.exit(outcomes["ended well"] < arguments.runs)


if __name__ == "__main__":
    main()
