"""Finds the best picture that there is of each selected image."""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

from ..features.pictures.decode import extension_for
from ..store.pictures import read_original, stored_pictures
from ..store.work import Work
from .folder import Folder
from .names import file_stem
from .selection import Selection, Target


class Picture(NamedTuple):
    target: Target  # with the `file` and `picture` that it now has
    data: bytes
    sha256: str  # of `data`


def pictures_of(selection: Selection, work: Work, folder: Folder) -> Iterator[Picture]:
    """Yields the files that are unchanged since the run, and then what the packs hold of the other images.

    An original that an earlier export left in the folder counts as the file, so a scaled copy never replaces it. The
    selection notes each one, so the images that have no picture can be listed afterwards.
    """
    for target in selection:
        if not target.width:
            continue
        data = read_original(target.uri or "", target.sha256)
        if data := data or read_original(folder.earlier(file_stem(target.image_id), target.sha256), target.sha256):
            yield _picture(selection, target, data, target.sha256)
    for sha256, data in stored_pictures(work, selection.keys_without_picture()):
        own = hashlib.sha256(data).hexdigest()
        for target in selection.without_picture(sha256):
            yield _picture(selection, target, data, own)


def _picture(selection: Selection, target: Target, data: bytes, sha256: str) -> Picture:
    extension = extension_for(data, target.uri or "")
    kind = "original" if sha256 == target.sha256 else "scaled copy"
    target = target._replace(file=f"{file_stem(target.image_id)}.{extension}", picture=kind)
    selection.note_picture(target)
    return Picture(target, data, sha256)
