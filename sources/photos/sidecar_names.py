"""Finds the sidecar files that belong to each image, by their names."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator

SUFFIXES = (".caption", ".txt", ".xmp", ".json")  # the strongest first

# Google Takeout calls a sidecar NAME.supplemental-metadata.json, and cuts what comes before `.json` to 46 characters.
_TAKEOUT_WORDS, _TAKEOUT_LENGTH = ".supplemental-metadata", 46
_TAKEOUT = re.compile(r"(?s)(.*?)(\.s[a-z-]*|\.)?(\(\d+\))?\.json")
_NUMBERED = re.compile(r"(?s)(.*?)(\(\d+\))?")
# An edited copy has its original's sidecar. The word is in the account's language.
_EDITED = (
    *("edited", "effects", "smile", "mix", "bearbeitet", "bewerkt", "edytowane", "modificato", "modifié"),
    *("editado", "ha editado", "editat", "編集済み"),
)


def is_sidecar(location: str) -> bool:
    return location.lower().endswith(SUFFIXES)


def pair_sidecars(images: Iterable[str], sidecars: Iterable[str]) -> dict[str, list[str]]:
    """Returns the sidecars of each image that has any, the strongest first."""
    folders: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for folder, _, name in (location.rpartition("/") for location in sidecars):
        folders[folder][1].append(name)
    for folder, _, name in (location.rpartition("/") for location in images) if folders else ():
        folders[folder][0].append(name)
    return {
        f"{folder}/{image}": [f"{folder}/{name}" for name in own]
        for folder, names in folders.items()
        if all(names)
        for image, own in _pair(*names)
        if own
    }


def _pair(images: list[str], sidecars: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Pairs the names in one folder. Case does not count, unless it is all that tells two images apart."""
    by_name, spellings = defaultdict[str, list[str]](list), defaultdict[str, set[str]](set)
    takeout: dict[tuple[str, str], str] = {}
    for name in sidecars:
        by_name[folded := _fold(name)].append(name)
        if (parts := _TAKEOUT.fullmatch(folded)) and _TAKEOUT_WORDS.startswith(parts[2] or ""):
            takeout[parts[1], parts[3] or ""] = name
    for stem in map(_stem, images):
        spellings[_fold(stem)].add(stem)
    for image in images:
        folded = _fold(image)
        starts = folded, _stem(folded)
        own = [name for suffix in SUFFIXES for start in starts for name in by_name.get(start + suffix, ())]
        if takeout and not any(start + ".json" in by_name for start in starts):
            own += [takeout[key] for key in _takeout_keys(folded) if key in takeout][:1]
        if len(spellings[starts[1]]) > 1:
            own = [name for name in own if name.startswith(_stem(image))]
        yield image, own


def _takeout_keys(image: str) -> Iterator[tuple[str, str]]:
    """Yields what the start and the number of an image's Takeout sidecar may be, the likeliest first.

    The second `a.jpg` of an album is `a(1).jpg`, and its sidecar is `a.jpg(1).json`.
    """
    stem, _, extension = image.rpartition(".")
    start, number = _without_number(stem)
    readings = [(stem, ""), (start, number)]
    original, _, word = start.rpartition("-")
    if word in _EDITED or (len(start) >= _TAKEOUT_LENGTH and any(whole.startswith(word) for whole in _EDITED)):
        readings += [(original, number), _without_number(original + number)]
    for start, number in readings:
        name = f"{start}.{extension}"
        yield name, number
        yield name[:_TAKEOUT_LENGTH].removesuffix("."), number
        yield start, number  # it was uploaded without an extension


def _without_number(stem: str) -> tuple[str, str]:
    parts = _NUMBERED.fullmatch(stem)
    assert parts
    return parts[1], parts[2] or ""


def _stem(name: str) -> str:
    return name.rpartition(".")[0]


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()
