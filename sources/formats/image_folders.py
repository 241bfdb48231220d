"""Divides a folder of images into parts, each of which lists its images and their sidecar files."""

import os
import posixpath
import zlib
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa
from more_itertools import split_before

from ...features.pictures.extensions import is_image
from ...store import files
from ...store.hashes import digest
from ..listing import list_folder
from ..parts import Part
from ..photos.rows import photo_rows
from ..photos.sidecar_names import is_sidecar, pair_sidecars
from ..settings import ReadSettings
from ..text_files import check_encoding

_IMAGES_A_PART = 4096


def image_parts(folder: str, found: list[files.File]) -> list[Part]:
    """Divides a folder's images, with their sidecar files, into parts.

    Parts end at names with a certain hash, so a new image changes one part and not all that follow it.
    """
    images = [file for file in found if is_image(file.location)]
    sidecars = {file.location: file for file in found if is_sidecar(file.location)}
    pairs = pair_sidecars((file.location for file in images), sidecars)
    groups: list[list[files.File]] = [[]]
    for file in images:
        groups[-1] += [file, *map(sidecars.__getitem__, pairs.get(file.location, ()))]
        if zlib.crc32(os.fsencode(file.location)) % _IMAGES_A_PART == 0:
            groups.append([])
    return [
        Part(folder, digest(group), "images", companions=tuple(file.location for file in group))
        for group in groups
        if group
    ]


def lone_image_parts(location: str) -> list[Part]:
    """Returns the part of an input that is one image, whose sidecars are read too."""
    folder = posixpath.dirname(location)
    beside = [file for file in list_folder(folder, recursive=False).found if is_sidecar(file.location)]
    [part] = image_parts(folder, [files.File(location, 0, 0), *beside])
    return [replace(part, stamp=digest(part.stamp, files.stamp(location)))]


def count_subfolders(parts: list[Part]) -> int:
    """Counts the folders of images below an input's own, whose names --folder-tags would use."""
    own = [part for part in parts if part.format == "images"]
    folders = {name.rpartition("/")[0] for part in own for name in part.companions}
    return len(folders - {part.location.rstrip("/") for part in own})


def read_images(part: Part, settings: ReadSettings) -> Iterator[pa.Table]:
    check_encoding(settings.encoding)
    yield photo_rows(list(split_before(part.companions, is_image)), part, settings)
