"""Makes synthetic landscapes with true tags, and tags as noisy as the web's. A seed always gives the same scene."""

import csv
import functools
import io
import random
from dataclasses import dataclass
from pathlib import Path

from .landscapes import WORDS, draw_landscape

_JUNK = ("nikon", "canon", "2009", "holiday", "abigfave", "explore", "trip", "myfavourite")


@dataclass(frozen=True)
class Scene:
    jpeg: bytes
    truth: list[str]
    tags: list[str]  # some true ones are missing, and some are wrong, junk or spelled another way


@functools.lru_cache(1024)
def draw_scene(seed: int) -> Scene:
    rng = random.Random(seed)
    picture, truth = draw_landscape(rng)
    tags = [rng.choice((word, word, word.title())) for word in truth if rng.random() < 0.75]
    tags += rng.sample(WORDS, rng.random() < 0.25) + rng.sample(_JUNK, rng.randint(0, 2))
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=90)
    return Scene(file.getvalue(), truth, tags)


def write_scenes(folder: Path, reference: int, targets: int, url: str | None = None) -> None:
    """Writes images/, reference.csv, targets.csv and truth.csv.

    The manifests give paths, or, with the `url` at which the folder is served, URLs and a few dead links.
    """
    (folder / "images").mkdir(parents=True, exist_ok=True)
    header, prefix = ["id", "url" if url else "path", "owner", "licence"], f"{url}/" if url else ""
    tables = {"reference": [[*header, "tags"]], "targets": [header], "truth": [["id", "tags"]]}
    for seed in range(reference + targets):
        scene, name = draw_scene(seed), f"scene-{seed:03d}"
        (folder / f"images/{name}.jpg").write_bytes(scene.jpeg)
        row = [name, f"{prefix}images/{name}.jpg", f"synthetic {seed % 97}", "CC0"]
        if seed < reference:
            tables["reference"].append([*row, ";".join(scene.tags)])
        else:
            tables["targets"].append(row)
            tables["truth"].append([name, ";".join(scene.truth)])
    if url:
        dead = [f"images/gone-{number}.jpg" for number in range(reference // 30)] + ["truth.csv"]
        tables["reference"] += [[f"dead-{n}", prefix + path, "", "", "sea"] for n, path in enumerate(dead)]
    for name, rows in tables.items():
        with (folder / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
