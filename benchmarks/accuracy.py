"""What a user gets with no options, on labelled sets, through the real commands.

python benchmarks/accuracy.py OUT SET... [--checks default protocol] [--encoder NAME]

A SET is a folder with reference.csv, targets.csv, truth.csv, vocabulary.txt and, unless its tags are its truth,
reference-truth.csv. The runs are kept under OUT, so each image is encoded once. Prints a line for each check.
"""

import argparse
import csv
import json
import random
import subprocess
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq
from more_itertools import map_reduce
from rig.measure import TAGMINE

from tagmine.mining.vocabulary import everyday
from tagmine.store.text.spelling import word_key

HELD_OUT = ("horse", "cat", "elephant", "train", "airplane", "bird")
MARKS, WEAK = 20, 70  # corrections a keyword, and the F1 under which it gets them


def tagmine(*arguments: object) -> str:
    return subprocess.run([str(TAGMINE), *map(str, arguments)], check=True, capture_output=True, text=True).stdout


def meaning(word: str) -> str:
    return entry.name if (entry := everyday.find(word)) else word_key(word)


@dataclass
class Trial:
    folder: Path
    out: Path
    options: list[str]

    def rows(self, name: str) -> list[dict[str, str]]:
        with (self.folder / name).open(newline="") as file:
            return list(csv.DictReader(file))

    def labels(self, name: str) -> dict[str, set[str]]:
        return {row["id"]: set(map(meaning, filter(None, row["tags"].split(";")))) for row in self.rows(name)}

    def run(self, *options: object, reference: list[dict[str, str]] | None = None, targets: bool = True) -> dict:
        listed = self.folder / "reference.csv"
        if reference is not None:
            listed = self.out.with_suffix(".csv")
            with listed.open("w", newline="") as file:
                writer = csv.DictWriter(file, list(reference[0]))
                writer.writeheader()
                writer.writerows(row | {"path": self.folder / row["path"]} for row in reference)
        inputs = [listed, *["--targets", self.folder / "targets.csv"] * targets]
        tagmine("run", *inputs, "--out", self.out, "--allow-shrink", *self.options, *options)
        return json.loads((self.out / "manifest.json").read_text())["counts"]

    def scores(self, *names: str) -> str:
        found = json.loads(tagmine("evaluate", self.out, "--truth", self.folder / "truth.csv", "--json"))
        return ", ".join(f"{name} {found[name]:.2f}" for name in names)

    def table(self, name: str, *columns: str) -> list[tuple]:
        return list(zip(*pq.read_table(self.out / name, columns=list(columns)).to_pydict().values(), strict=True))


def coverage(counts: dict) -> str:
    return f"{counts['annotated'] / counts['target_images']:.1%} of targets got a keyword, of {counts['keywords']}"


def default(trial: Trial) -> str:
    return f"{coverage(trial.run())}; {trial.scores('published_f1', 'bias')}"


def protocol(trial: Trial) -> str:
    trial.run("--vocabulary", trial.folder / "vocabulary.txt", "--min-score", 0)
    return trial.scores("precision", "recall", "f1", "n_plus", "map")


def few(trial: Trial) -> str:
    """With 500 references."""
    counts = trial.run(reference=random.Random(0).sample(trial.rows("reference.csv"), 500))
    return f"{coverage(counts)}; {trial.scores('published_f1', 'bias')}"


def untagged(trial: Trial) -> str:
    """The targets alone."""
    return f"{coverage(trial.run(reference=trial.rows('targets.csv'), targets=False))}; " + trial.scores(
        "published_f1", "bias"
    )


def stability(trial: Trial) -> str:
    rows, pairs = trial.rows("reference.csv"), []
    for reference in (random.Random(0).sample(rows, round(len(rows) / 1.02)), rows):
        trial.run(reference=reference)
        pairs.append(set(trial.table("keyword_index", "keyword", "image_id")))
    went, came = (len(own - other) / len(own) for own, other in (pairs, pairs[::-1]))
    return f"{went:.1%} of pairs went, and {came:.1%} came"


def planted(trial: Trial) -> str:
    """One labelled reference image in twenty is given a listed word that is not true of it."""
    has_labels = (trial.folder / "reference-truth.csv").exists()
    true, rows = trial.labels("reference-truth.csv" if has_labels else "reference.csv"), trial.rows("reference.csv")
    listed, chance, wrong = (trial.folder / "vocabulary.txt").read_text().splitlines(), random.Random(0), set()
    for row in chance.sample([row for row in rows if row["id"] in true], len(true) // 20):
        word = chance.choice([word for word in listed if meaning(word) not in true[row["id"]]])
        wrong.add((row["id"], meaning(word)))
        row |= {"tags": f"{row['tags']};{word}"} if "tags" in row else {"caption": f"{row['caption']} , {word}"}
    trial.run(reference=rows)
    verdicts = trial.table("tag_audit", "image_id", "tag", "verdict")
    given = {(image, meaning(tag)): verdict == "wrong" for image, tag, verdict in verdicts if verdict != "missing"}
    accused = [is_wrong for (image, word), is_wrong in given.items() if word in true.get(image, ())]
    caught = sum(given.get(pair, False) for pair in wrong) / len(wrong)
    return f"{caught:.1%} of {len(wrong)} planted tags called wrong, and {sum(accused) / len(accused):.1%} of true ones"


def look_alikes(trial: Trial) -> str:
    """Some animals and vehicles leave the reference. Which others are their targets then given?"""
    true, rows = trial.labels("truth.csv"), trial.rows("reference.csv")
    gone = {everyday.find(word).number for word in HELD_OUT}

    def lineage(word: str) -> list[int]:
        return everyday.lineage(entry) if (entry := everyday.find(word)) else []

    def is_gone(words: Iterable[str]) -> bool:
        return any(gone.intersection(lineage(word)) for word in words)

    trial.run(
        reference=[row for row in rows if not is_gone(row.get("tags", "").split(";") + row.get("caption", "").split())]
    )
    theirs = {image for image, words in true.items() if is_gone(words)}
    families = {lineage(word)[0] for word in HELD_OUT}
    others = Counter(
        word
        for word, image in trial.table("keyword_index", "keyword", "image_id")
        if image in theirs
        and len(line := lineage(word)) > 1
        and line[0] in families
        and meaning(word) not in true[image]
    )
    return f"{others.total()} on {len(theirs)} targets: {dict(others.most_common(12))}"


def corrections(trial: Trial) -> str:
    """Each weak keyword gets twenty marks, on errors drawn at random. Its F1 is taken on the unmarked targets."""
    true, chance = trial.labels("truth.csv"), random.Random(0)

    def hits() -> dict[str, set[str]]:
        pairs = trial.table("keyword_index", "keyword", "image_id")
        return map_reduce(pairs, lambda pair: pair[0], lambda pair: pair[1], lambda ids: true.keys() & ids)

    def f1(found: set[str], wanted: set[str]) -> float:
        return 200 * len(found & wanted) / (len(found) + len(wanted))

    trial.run()
    before, weak = hits(), {}
    for word, found in sorted(before.items()):
        wanted = {image for image, words in true.items() if meaning(word) in words}
        if len(wanted) >= 2 * MARKS and f1(found, wanted) < WEAK and len(found ^ wanted) >= 2 * MARKS:
            weak[word] = wanted, set(chance.sample(sorted(found ^ wanted), MARKS))
    marks = [
        (i, word, "right" if i in wanted else "wrong") for word, (wanted, own) in weak.items() for i in sorted(own)
    ]
    with (listed := trial.out.with_suffix(".marks.csv")).open("w", newline="") as file:
        csv.writer(file).writerows([("image_id", "keyword", "verdict"), *marks])
    trial.run("--corrections", listed)
    after = hits()
    gains = {
        word: round(f1(after.get(word, set()) - own, wanted - own) - f1(before[word] - own, wanted - own), 1)
        for word, (wanted, own) in weak.items()
    }
    return f"F1 changes by {sum(gains.values()) / max(len(gains), 1):+.1f} on average: {gains}"


_CHECKS = protocol, few, untagged, stability, planted, look_alikes, corrections, default
CHECKS = {check.__name__: check for check in _CHECKS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--checks", nargs="+", default=list(CHECKS), choices=CHECKS)
    parser.add_argument("--encoder")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for folder in options.sets:
        trial = Trial(
            folder.resolve(), options.out / folder.name, ["--encoder", options.encoder] * bool(options.encoder)
        )
        for name in options.checks:
            print(f"{folder.name}, {name}: {CHECKS[name](trial)}", flush=True)


if __name__ == "__main__":
    main()
