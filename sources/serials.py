"""Keeps apart the ids of data sets that each number their images from the start, as img2dataset does."""

import posixpath
import re
from dataclasses import replace

from .parts import Part


def _origins(parts: list[Part]) -> dict[str, set[str]]:
    """Returns the files or folders that use each run of serial numbers."""
    origins: dict[str, set[str]] = {}
    for part in parts:
        for serial in part.serials:
            origins.setdefault(serial, set()).add(part.location)
    return origins


def within_input(parts: list[Part]) -> list[Part]:
    """Puts its folder's or split's name before each serial id, if several of those in an input use the same numbers."""
    names = {part.location: _set_name(part) for part in parts if part.serials}
    if all(len({names[place] for place in places}) == 1 for places in _origins(parts).values()):
        return parts
    return [replace(part, id_prefix=names[part.location] + "/") if part.serials else part for part in parts]


def _set_name(part: Part) -> str:
    name = posixpath.relpath(part.location, part.root)
    if part.format == "parquet":  # Hugging Face has `data/train-00000-of-00002.parquet` and `train/0000.parquet`
        name = re.sub(r"(?:(?:^|[-_/])\d+(?:-of-\d+[^/]*)?)?\.parquet$", "", name).removeprefix("data/")
    elif part.format != "clip-retrieval":
        name = posixpath.dirname(name)
    return name or "."


def apart_from(reference: list[Part], targets: list[Part]) -> list[Part]:
    """Puts `reference/` before the reference's serial ids, if the targets use the same numbers for other images."""
    ours, theirs = _origins(reference), _origins(targets)
    if all(places == theirs.get(serial, places) for serial, places in ours.items()):
        return reference
    return [replace(part, id_prefix="reference/" + part.id_prefix) if part.serials else part for part in reference]
