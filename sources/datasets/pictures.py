"""Finds the pictures that a data set's annotations name, in the folders where they are usually unpacked."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
from more_itertools import chunked

from ...features.pictures.extensions import is_image
from ...store import files
from ...store.hashes import digest
from ..parts import BATCH_ROWS, Part

_ANNOTATION_FOLDER = re.compile(r"(?i)annotations?([-_].*)?|labels|metadata|caption_datasets|karpathy|.*_text|captions")
_ANY_PICTURES = ("images", "Images", "data", "JPEGImages", "img", "imgs")
_LEAVES_FOLDER = re.compile(r"^[/~]|(^|/)\.\.(/|$)")


def home_of(annotations: str) -> str:
    """Returns the folder of the data set that a file belongs to: its own, or the one that holds `annotations/`."""
    folder = posixpath.dirname(annotations)
    while _ANNOTATION_FOLDER.fullmatch(posixpath.basename(folder)) and not is_top(folder):
        folder = posixpath.dirname(folder)
    return folder


def is_top(folder: str) -> bool:
    return folder.count("/") <= (1 if files.is_local(folder) else 2)


def usual_folders(annotations: str, names: Sequence[str]) -> list[str]:
    """Returns where a file's pictures may be, best first. `names` are its split's or its data set's own folders."""
    own, home = posixpath.dirname(annotations), home_of(annotations)
    # An archive that is unpacked into a folder of its name leaves that name twice.
    named = [place for name in names for place in (f"{name}/{name}", f"{name}/images", f"{name}/data", name)]
    named += [f"images/{name}" for name in names]
    return [*(f"{home}/{place}" for place in (*named, *_ANY_PICTURES)), own]


def data_set_part(format: str, annotations: Sequence[str], folders: Iterable[str], found: Sequence[str]) -> Part:
    """Returns one part for a data set's annotation files, with the pictures among `found` that lie in its folders."""
    folders = tuple(folder for folder in dict.fromkeys(folders) if files.is_folder(folder))
    within = tuple(f"{folder}/" for folder in folders)
    pictures = [name for name in found if name.startswith(within) and is_image(name)]
    stamps = [(name, files.stamp(name)) for name in annotations]
    stamp = digest(stamps, pictures, [sorted(_pictures_in(folder)) for folder in folders])
    return Part(annotations[0], stamp, format, companions=(*annotations, *pictures), folders=folders)


def picture_stems(names: Iterable[str]) -> set[str]:
    """Returns the pictures' names with and without their extensions, to either of which a sidecar adds its own."""
    return {stem for name in names if is_image(name) for stem in (name, posixpath.splitext(name)[0])}


def annotation_files(part: Part) -> list[str]:
    return [name for name in part.companions if not is_image(name)]


def _pictures_in(folder: str) -> set[str]:
    listed = files.list_files(folder, recursive=False) if files.is_folder(folder) else []
    return {posixpath.basename(file.location) for file in listed if is_image(file.location)}


class Pictures:
    """Looks up a part's pictures by name, and remembers which ones no annotation has named."""

    def __init__(self, part: Part) -> None:
        self._folders = part.folders
        self._listed: dict[str, set[str]] = {}
        self._unnamed = dict.fromkeys(filter(is_image, part.companions))

    def locate(self, names: list[str | None], urls: list[str | None] | None, folders: Sequence[str]) -> pa.Array:
        """Returns each picture's file in the first of the folders that has it, or else its URL.

        Failing both, it is the path that the picture should have had, so that the row's error names a useful place.
        """
        folders = [folder for folder in folders if folder in self._folders]
        paths = [name and name.replace("\\", "/").removeprefix("./") for name in names]
        found = [self._find(path, folders) for path in paths]
        usual = next((file.removesuffix(path) for file, path in zip(found, paths, strict=True) if file and path), "")
        expected = [path and (path if _is_elsewhere(path) else usual + path) for path in paths]
        choices = zip(found, urls or [None] * len(names), expected, strict=True)
        return pa.array([file or url or path for file, url, path in choices], pa.string())

    def _find(self, path: str | None, folders: Sequence[str]) -> str | None:
        if not path or _is_elsewhere(path):
            return None
        for folder in folders:
            inner, _, name = (file := f"{folder}/{path}").rpartition("/")
            if inner not in self._listed:
                self._listed[inner] = _pictures_in(inner)
            if name in self._listed[inner]:
                self._unnamed.pop(file, None)
                return file
        return None

    def unnamed_rows(self, schema: pa.Schema) -> Iterator[pa.Table]:
        """Yields an untagged row for each picture in the input's folder that `locate` was never asked for."""
        for paths in chunked(self._unnamed, BATCH_ROWS):
            yield conform(pa.table({"path": paths}), schema)


def _is_elsewhere(path: str) -> bool:
    return "://" in path or "\0" in path or bool(_LEAVES_FOLDER.search(path))


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Returns a table with the schema's columns, which are blank where the table lacks them."""
    blank = {field.name: pa.nulls(len(table), field.type) for field in schema if field.name not in table.column_names}
    return pa.table([blank[name] if name in blank else table[name] for name in schema.names], schema=schema)
