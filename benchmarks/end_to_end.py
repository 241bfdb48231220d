"""From HTTPS URLs to keywords: tagmine against img2dataset, ViT-B/32 on PyTorch, autofaiss and a plain vote.

The photos are Corel5k's, from nginx on loopback, so that tagmine's results can be scored.
"""

import argparse
import csv
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from rig.measure import TAGMINE, measure, stage_times
from rig.nginx import serve
from rig.photos import DATA
from scipy import sparse

from tagmine.evaluation.evaluate import evaluate
from tagmine.features.encoders.graphs.runtime import has_bf16
from tagmine.features.encoders.settings import EncoderSettings
from tagmine.model import encoders
from tagmine.store.process import cores

COREL, HERE = DATA / "corel5k", Path(__file__).parent


def rows_of(name: str) -> list[dict[str, str]]:
    with open(COREL / name, newline="") as stream:
        return list(csv.DictReader(stream))


def write(path: Path, rows: list[dict[str, str]], columns: list[str]) -> Path:
    with open(path, "w", newline="") as stream:
        writer = csv.DictWriter(stream, columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    return path


def tag_matrix(rows: list[dict[str, str]], words: list[str]) -> sparse.csr_array:
    return sparse.csr_array(np.array([np.isin(words, row["tags"].split(";")) for row in rows], np.float32))


def ours(out: Path, job: list[object], encoder: str, env: dict) -> float:
    protocol = ["--vocabulary", COREL / "vocabulary.txt", "--min-score", 0]
    measured = measure(TAGMINE, "run", *job, *protocol, "--encoder", encoder, "--out", out, env=env)
    quality = evaluate(out, COREL / "truth.csv").quality
    print(f"tagmine, {encoder}: {measured}; F1 {quality.f1:.1%}, micro F1 {quality.micro_f1:.1%}")
    print(f"  {stage_times(out)}", flush=True)
    return measured.seconds


def peers(folder: Path, reference: list[dict], targets: list[dict], options: argparse.Namespace, env: dict) -> dict:
    """Returns the seconds of all three steps, for each precision that PyTorch is run in."""
    words = (COREL / "vocabulary.txt").read_text().split()
    sparse.save_npz(folder / "tags.npz", tag_matrix(reference, words))
    fetching = {
        "url_list": write(folder / "urls.csv", reference + targets, ["url"]),
        "input_format": "csv",
        "output_folder": folder / "fetched",
        "output_format": "parquet",
        "processes_count": cores(),
        "thread_count": 4,
        "number_sample_per_shard": -(-len(reference + targets) // max(2, cores())),
        "disable_all_reencoding": True,
    }
    crawler = [options.img2dataset / "bin/img2dataset", *(f"--{name}={value}" for name, value in fetching.items())]
    fetch = measure(*crawler, env=env).seconds
    encode = {
        kind: measure(sys.executable, HERE / "peers/torch_embed.py", folder, len(reference), kind, env=env).seconds
        for kind in ["fp32", *["bf16"] * has_bf16()]
    }
    vote = measure(options.autofaiss, HERE / "peers/autofaiss_vote.py", folder, env=env).seconds
    for kind, seconds in encode.items():
        print(f"peers: img2dataset {fetch:.0f} s, PyTorch {kind} {seconds:.0f} s, autofaiss and the vote {vote:.0f} s")
    return {kind: fetch + seconds + vote for kind, seconds in encode.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--img2dataset", type=Path, required=True, metavar="VENV")
    parser.add_argument("--autofaiss", required=True, metavar="PYTHON")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every N-th photo")
    parser.add_argument("--encoders", nargs="+", default=["siglip", "dinov2"], metavar="NAME")
    options = parser.parse_args()
    for encoder in options.encoders:  # downloading and compiling the model happen once a machine
        encoders.load(encoders.resolve(EncoderSettings(encoder)), in_bulk=True)
    reference, targets = (rows_of(name)[:: options.every] for name in ("reference.csv", "targets.csv"))
    with tempfile.TemporaryDirectory() as scratch, serve(COREL) as server:
        folder, rows = Path(scratch), reference + targets
        for row, url in zip(rows, server.urls("https", [row["path"] for row in rows]), strict=True):
            row["url"] = url
        env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        env |= {"SSL_CERT_FILE": str(server.authorities), "NO_ALBUMENTATIONS_UPDATE": "1", "HF_HUB_OFFLINE": "1"}
        job = [write(folder / "reference.csv", reference, ["id", "url", "tags"]), "--allow-private-hosts"]
        job += ["--targets", write(folder / "targets.csv", targets, ["id", "url"])]
        theirs = peers(folder, reference, targets, options, env)  # first, since they are the likelier to be broken
        seconds = {encoder: ours(folder / f"out-{encoder}", job, encoder, env) for encoder in options.encoders}
        for encoder, time in seconds.items():
            ratios = ", ".join(f"{total / time:.1f}x the peers in {kind}" for kind, total in theirs.items())
            print(f"{len(rows):,} URLs, {encoder}: tagmine is {ratios}")


if __name__ == "__main__":
    main()
