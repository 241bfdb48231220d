"""Reads folders of images, with the `.txt` and `.json` files of the same name that describe them."""

import json
import posixpath
import zlib
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from ...features.pictures.extensions import is_image
from ...store import files
from ...store.errors import InputError
from ...store.hashes import digest
from ..columns import plain
from ..parts import Part
from ..settings import ReadSettings
from ..text_files import wrong_encoding
from .json_files import to_table

SIDECARS = (".json", ".txt")
_IMAGES_A_PART = 16_384


def image_parts(folder: str, found: list[files.File]) -> list[Part]:
    """Divides a folder's images, with their sidecar files, into parts.

    Parts end at names with a certain hash, so a new image changes one part and not all that follow it.
    """
    sidecars = {file.location: file for file in found if file.location.endswith(SIDECARS)}
    groups: list[list[files.File]] = [[]]
    for file in found:
        if is_image(file.location):
            groups[-1] += [file, *(sidecars[name] for name in _sidecar_names(file.location) if name in sidecars)]
            if zlib.crc32(file.location.encode()) % _IMAGES_A_PART == 0:
                groups.append([])
    return [
        Part(folder, digest(group), "images", companions=tuple(file.location for file in group))
        for group in groups
        if group
    ]


def _sidecar_names(image: str) -> list[str]:
    return [posixpath.splitext(image)[0] + suffix for suffix in SIDECARS]


def read_images(part: Part, settings: ReadSettings) -> Iterator[pa.Table]:
    present = set(part.companions)
    rows = []
    for image in filter(is_image, part.companions):
        sidecars = {name: files.read_bytes(name) for name in _sidecar_names(image) if name in present}
        described = sidecar_row(sidecars, settings)
        rows.append({name: value for name, value in described.items() if plain(name) != "path"} | {"path": image})
    yield to_table(rows, part.location)


def sidecar_row(sidecars: dict[str, bytes], settings: ReadSettings) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for name, data in sorted(sidecars.items()):
        try:
            text = data.decode(settings.encoding)
            value = json.loads(text) if name.endswith(".json") else {"caption": text}
        except (UnicodeError, LookupError):
            raise wrong_encoding(name, settings.encoding) from None
        except (ValueError, RecursionError):
            raise InputError(f"{name} is not valid JSON") from None
        row |= value if isinstance(value, dict) else {}
    return row
