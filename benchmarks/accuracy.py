"""The accuracy of the default method on Corel5k and NUS-WIDE, through the real commands, and what each step adds.

python benchmarks/accuracy.py OUT [--encoders dinov2 dinov2+siglip] [--sets nuswide] [--resamples 100]

The runs are kept under OUT, so images are encoded only once. Prints Markdown tables.
"""

import argparse
import csv
import json
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from measure import TAGMINE
from photos import DATA
from scipy import sparse

from tagmine.mining.auto.method import Auto
from tagmine.mining.method import Context, Method
from tagmine.mining.metrics import evaluate
from tagmine.mining.ranking import top_entries
from tagmine.mining.registry import make_method
from tagmine.pipelines.model import open_searchable
from tagmine.store.columns import images_of
from tagmine.store.images import Images
from tagmine.store.shards import read_shard
from tagmine.store.snapshot import open_snapshot

# Each set's folder, targets and truth.
SETS = {
    "corel5k": ("corel5k", "targets.csv", "truth.csv"),
    "nuswide": ("nuswide", "targets.csv", "truth.csv"),
    "nuswide-retagged": ("nuswide", None, "reference-truth.csv"),
}
MEASURES = {"f1": "F1", "micro_f1": "Micro F1", "map": "mAP"}
STEPS = {
    "tuning": "Kernel chosen on held-out images",
    "whole": "Ridge over the whole reference",
    "text": "Text",
    "centroids": "Word centroids",
    "vote": "Vote and nearest distance",
    "refinement": "Refinement",
    "reverse": "Reverse annotation",
    "hints": "Hints from the image's other tags",
    "contrast": "Order of the guesses below the cut",
}


def tagmine(*arguments: object) -> str:
    command = [str(TAGMINE), *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def run(name: str, encoder: str, out: Path) -> dict[str, float]:
    folder, targets, truth = SETS[name]
    inputs = [DATA / folder / "reference.csv", *(["--targets", DATA / folder / targets] if targets else [])]
    protocol = ["--vocabulary", DATA / folder / "vocabulary.txt", "--min-score", 0]
    tagmine("run", *inputs, "--out", out, "--encoder", encoder, *protocol)
    return json.loads(tagmine("evaluate", out, "--truth", DATA / folder / truth, "--json"))


def open_run(out: Path, truth: Path) -> tuple[Context, Images, sparse.csr_array]:
    """What the run mined from, those of its targets that the truth file labels, and their labels."""
    work, searchable = open_searchable(open_snapshot(out))
    context, _ = searchable.model.open(work)
    with truth.open(newline="") as file:
        labels = {row["id"]: row["tags"].split(";") for row in csv.DictReader(file)}
    targets = read_shard(searchable.targets)
    ids = [own[0] for own in targets["image_id"].to_pylist()]
    true = [[name in labels[image] for name in context.words.names] for image in ids if image in labels]
    labelled = images_of(targets.filter(pa.array([image in labels for image in ids])), len(context.words.names))
    return context, labelled, sparse.csr_array(np.array(true))


def methods(context: Context, targets: Images) -> Iterator[tuple[str, Method]]:
    yield "Plain vote of 10", make_method(replace(context.settings, method="vote"))
    steps: tuple[str, ...] = ()
    yield "Calibrated ridge over neighbours" + ", and own tags" * bool(targets.tags.nnz), Auto(steps)
    for step in Auto().steps:
        if (step != "text" or context.words.text is not None) and (step != "hints" or targets.tags.nnz):
            steps += (step,)
            yield f"+ {STEPS[step]}", Auto(steps)


def print_steps(context: Context, targets: Images, truth: sparse.csr_array, resamples: int) -> None:
    """Each figure, and its change from the row above with a 95% interval from a paired bootstrap of the targets."""
    everyone = np.arange(len(targets))
    draws = [everyone, *np.random.default_rng(0).choice(everyone, (resamples, len(targets)))]
    print("| Step |", " | ".join(MEASURES.values()), "|\n|---|---|---|---|")
    before, text = None, context.words.text
    for title, method in methods(context, targets):
        reads = "text" in getattr(method, "steps", ())
        seen = replace(context, words=replace(context.words, text=text if reads else None))
        scores = sparse.csr_array(method.score(targets, seen, method.fit(seen)).scores * context.words.indexed)
        scores.eliminate_zeros()
        given = top_entries(scores, context.settings.top_k)
        qualities = [evaluate(truth[rows], given[rows], scores[rows]) for rows in draws]
        figures = 100 * np.array([[getattr(quality, name) for quality in qualities] for name in MEASURES])
        cells = [f"{row[0]:.1f}" for row in figures]
        if before is not None:
            changes = zip(cells, figures - before, strict=True)
            cells = [f"{cell} ({row[0]:+.1f} ± {1.96 * row[1:].std():.1f})" for cell, row in changes]
        print(f"| {title} |", " | ".join(cells), "|", flush=True)
        before = figures
    if before is not None:
        print("| All |", " | ".join(f"{row[0]:.1f} ± {1.96 * row[1:].std():.1f}" for row in before), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--encoders", nargs="+", default=["dinov2", "dinov2+siglip"])
    parser.add_argument("--sets", nargs="+", default=list(SETS), choices=SETS)
    parser.add_argument("--resamples", type=int, default=100, help="0 skips the tables of steps")
    options = parser.parse_args()
    for encoder in options.encoders:
        for name in options.sets:
            folder, _, truth = SETS[name]
            out = options.out / f"{name}-{encoder}"
            print(f"\n### {name}, {encoder}\n\n{json.dumps(run(name, encoder, out))}\n", flush=True)
            if options.resamples:
                print_steps(*open_run(out, DATA / folder / truth), options.resamples)


if __name__ == "__main__":
    main()
