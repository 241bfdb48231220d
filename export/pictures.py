"""Finds the best picture that there is of each selected image."""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

from ..features.pictures.decode import opened
from ..store.pictures import read_original, stored_pictures
from ..store.work import Work
from .names import file_stem
from .selection import Selection, Target

_EXTENSIONS = {"JPEG": "jpg", "MPO": "jpg", "JPEG2000": "jp2", "HEIF": "heic"}  # any other is its format's name


class Picture(NamedTuple):
    target: Target  # with the `file` and `picture` that it now has
    data: bytes
    sha256: str  # of `data`


def pictures_of(selection: Selection, work: Work) -> Iterator[Picture]:
    """Yields the files that are unchanged since the run, and then what the packs hold of the other images.

    The selection notes each one, so the images that have no picture can be listed afterwards.
    """
    for target in selection:
        if target.width and (data := read_original(target.uri or "", target.sha256)):
            yield _picture(selection, target, data, target.sha256)
    for sha256, data in stored_pictures(work, selection.keys_without_picture()):
        own = hashlib.sha256(data).hexdigest()
        for target in selection.without_picture(sha256):
            yield _picture(selection, target, data, own)


def _picture(selection: Selection, target: Target, data: bytes, sha256: str) -> Picture:
    with opened(data) as image:
        extension = _EXTENSIONS.get(image.format or "", (image.format or "").lower())
    kind = "original" if sha256 == target.sha256 else "scaled copy"
    target = target._replace(file=f"{file_stem(target.image_id)}.{extension}", picture=kind)
    selection.note_picture(target)
    return Picture(target, data, sha256)
