"""Lists the data sets that are recognised. Each has a module with `LIKELY_NAME`, `find_parts` and `read`."""

import posixpath
from collections.abc import Sequence

from ..parts import Part
from ..settings import ReadSettings
from . import coco, flickr_captions, hugging_face, open_images, unsplash
from .pictures import picture_stems

DATA_SETS = {
    "coco": coco,
    "flickr-captions": flickr_captions,
    "imagefolder": hugging_face,
    "open-images": open_images,
    "unsplash": unsplash,
}
_MOST_ANNOTATIONS = 100  # in one folder. More files of likely names are sidecars or shards, and are not opened


def file_parts(location: str, settings: ReadSettings) -> list[Part]:
    """Returns the parts of the data set that a file annotates, or none."""
    found = (data_set.find_parts([location], [], settings) for data_set in DATA_SETS.values())
    return next(filter(None, found), [])


def folder_parts(names: Sequence[str], settings: ReadSettings) -> list[Part]:
    """Returns the parts of the data sets among a folder's files."""
    stems = picture_stems(names)
    others = [name for name in names if name not in stems and posixpath.splitext(name)[0] not in stems]
    parts: list[Part] = []
    for data_set in DATA_SETS.values():
        folders: dict[str, list[str]] = {}
        for name in others:
            if data_set.LIKELY_NAME.search(posixpath.basename(name)):
                folders.setdefault(posixpath.dirname(name), []).append(name)
        likely = [name for own in folders.values() if len(own) <= _MOST_ANNOTATIONS for name in own]
        if likely and (found := data_set.find_parts(likely, names, settings)):
            taken = {name for part in found for name in part.companions}
            parts, names = parts + found, [name for name in names if name not in taken]
    return parts
