"""Quality and CPU time of every method on Corel5k and NUS-WIDE: the table in docs/methods.md.

python benchmarks/methods.py [--encoder NAME] [--size IMAGES] [--vectors DIR] [METHOD...]
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from rig.photos import DATA
from threadpoolctl import threadpool_limits

from tagmine.evaluation.in_memory import Trial, encode_rows, prepare_trial, read_data_set
from tagmine.features.encoders.encoder import Encoded
from tagmine.features.encoders.settings import EncoderSettings
from tagmine.mining.registry import METHODS, make_method
from tagmine.mining.settings import MiningSettings
from tagmine.model import encoders


def load(name: str, options: argparse.Namespace) -> Trial:
    data = read_data_set(str(DATA / name))
    size = options.size
    data = replace(data, reference=data.reference[:size], targets=data.targets[:size], truth=data.truth[:size])
    if options.vectors:
        paths = (options.vectors / f"{options.encoder}-{name}-{part}.npy" for part in ("reference", "targets"))
        return prepare_trial(data, *(Encoded(np.load(path)[:size]) for path in paths))
    encoder = encoders.load(encoders.resolve(EncoderSettings(encoder=options.encoder)))
    return prepare_trial(data, encode_rows(data.reference, encoder), encode_rows(data.targets, encoder))


def measure(trial: Trial, method: str) -> str:
    start = time.process_time()
    quality = trial.quality(make_method(MiningSettings(method=method)))
    rates = " | ".join(f"{100 * rate:.1f}" for rate in (quality.micro_f1, quality.map))
    return f"{100 * quality.f1:.1f} | {quality.n_plus} | {rates} | {time.process_time() - start:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=list(METHODS))
    parser.add_argument("--encoder", default="dinov2")
    parser.add_argument("--size", type=int, help="use only the first rows of each manifest")
    parser.add_argument("--vectors", type=Path, help="ready vectors, as ENCODER-DATASET-{reference,targets}.npy")
    options = parser.parse_args()
    with threadpool_limits(1):
        trials = [load(name, options) for name in ("corel5k", "nuswide")]
        print("| Method | Corel5k F1 | N+ | micro F1 | mAP | s | NUS-WIDE F1 | N+ | micro F1 | mAP | s |")
        print("|---" + "|--:" * 10 + "|")
        for method in options.methods:
            print(f"| `{method}` |", *(f"{measure(trial, method)} |" for trial in trials), flush=True)


if __name__ == "__main__":
    main()
