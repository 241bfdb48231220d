"""Word-level mAP on the George Washington letters, through the real command."""

import csv
import re
from pathlib import Path

import numpy as np
from PIL import Image

Word = tuple[str, str, list[int]]  # page, transcription and box


def read_words(data: Path, pages: list[str]) -> list[Word]:
    """Each polygon becomes the upright box around it, so it often holds strokes of its neighbours."""
    spelled = dict(line.split() for line in (data / "ground-truth/transcription.txt").read_text().splitlines())
    words = []
    for page in pages:
        outlines = (data / f"ground-truth/locations/{page}.svg").read_text()
        for path, name in re.findall(r' d="([^"]*)"[^>]* id="([^"]*)"', outlines):
            points = np.array(re.findall(r"-?[\d.]+", path), float).reshape(-1, 2).clip(0).astype(int)
            words.append((page, spelled[name], [*points.min(0).tolist(), *points.max(0).tolist()]))
    return words


def plain(transcription: str) -> str:
    return "".join(re.sub(r"^s_(pt|cm|mi|sq|qo|qt|bl|br)$|^s_", "", letter) for letter in transcription.split("-"))


def write_task(data: Path, folder: Path, held_out: bool) -> tuple[dict[str, str], list[Word]]:
    """Writes the command's inputs. Gives each keyword's transcription, and the words of the searched pages.

    `held_out` splits the training pages, seven to three, and searches for every word of three letters that both have.
    """
    train, valid = ((data / f"task/{name}.txt").read_text().split() for name in ("train", "valid"))
    if held_out:
        train, valid = train[:7], train[7:]
    known, searched = read_words(data, train), read_words(data, valid)
    wanted = (data / "task/keywords.txt").read_text().split()
    if held_out:
        wanted = sorted({word for _, word, _ in known if word.count("-") > 1} & {word for _, word, _ in searched})
    keywords = {plain(word).lower(): word for word in wanted}
    (folder / "words").mkdir(parents=True, exist_ok=True)
    scans, tagged = {page: Image.open(data / f"images/{page}.jpg") for page in train}, []
    for number, (page, word, box) in enumerate(known):
        if word in keywords.values():
            scans[page].crop(box).save(folder / f"words/{number}.png")
            tagged.append([f"words/{number}.png", plain(word)])
    tables = {
        "words": [["path", "tags"], *tagged],
        "pages": [["id", "path"], *([page, data / f"images/{page}.jpg"] for page in valid)],
        "boxes": [["id", "left", "top", "right", "bottom"], *([page, *box] for page, _, box in searched)],
    }
    for name, rows in tables.items():
        with open(folder / f"{name}.csv", "w", newline="") as stream:
            csv.writer(stream).writerows(rows)
    (folder / "keywords.txt").write_text("\n".join(keywords))
    return keywords, searched


def word_precisions(index: list[dict], keywords: dict[str, str], searched: list[Word], overlap: float) -> list[float]:
    """Average precision of each keyword that occurs. Case and punctuation must agree, and a word counts once."""
    precisions = []
    for keyword, transcription in keywords.items():
        missing = [(page, box) for page, word, box in searched if word == transcription]
        total, sums = len(missing), []
        hits = [(row["image_id"], box) for row in index if row["keyword"] == keyword for box in row["boxes"]]
        for rank, (page, box) in enumerate(sorted(hits, key=lambda hit: -hit[1]["score"]), 1):
            sides = [box[side] for side in ("left", "top", "right", "bottom")]
            if found := [true for true in missing if true[0] == page and _overlap(true[1], sides) >= overlap]:
                missing.remove(found[0])
                sums.append((total - len(missing)) / rank)
        if total:
            precisions.append(sum(sums) / total)
    return precisions


def _overlap(one: list[int], other: list[int]) -> float:
    """Intersection over union."""
    boxes = np.array([one, other])
    shared = np.prod((boxes[:, 2:].min(0) - boxes[:, :2].max(0)).clip(0))
    return shared / (np.prod(boxes[:, 2:] - boxes[:, :2], axis=1).sum() - shared)
