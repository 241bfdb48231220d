"""Keeps apart the ids of data sets that each number their images from the start, as img2dataset does."""

import posixpath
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
    """Puts its folder's name before each serial id, if several of an input's folders use the same numbers."""
    if all(len(places) == 1 for places in _origins(parts).values()):
        return parts
    return [replace(part, id_prefix=_folder(part) + "/") if part.serials else part for part in parts]


def _folder(part: Part) -> str:
    folder = part.location if part.format == "clip-retrieval" else posixpath.dirname(part.location)
    return posixpath.relpath(folder, part.root)


def apart_from(reference: list[Part], targets: list[Part]) -> list[Part]:
    """Puts `reference/` before the reference's serial ids, if the targets use the same numbers for other images."""
    ours, theirs = _origins(reference), _origins(targets)
    if all(places == theirs.get(serial, places) for serial, places in ours.items()):
        return reference
    return [replace(part, id_prefix="reference/" + part.id_prefix) if part.serials else part for part in reference]
