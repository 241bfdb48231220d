"""Reads NUS-WIDE as it is distributed: the URL file, tag files, and concept labels."""

import posixpath
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...store import files
from ...store.errors import InputError
from ..cells import NO_TEXT, text
from ..parts import ERROR, STATUS, Part, file_part
from ..settings import ReadSettings
from ..text_files import blocks

URL_HEADER = re.compile(r"\s*Photo_file\s+Photo_id\s", re.IGNORECASE)
TAG_LINE = re.compile(r"(\d+|\d+_\d+\.jpg)( {2,}\S.*| [^\t/.]*)?$")
LABELS = re.compile(r"Labels_(.+?)(?:_(Train|Test))?\.txt$")
_ENCODING = "utf-8-sig"


def _nearby(location: str, name: str, usual_folder: str) -> str | None:
    """Looks for a file near `location`, and up to two folders above: the archives unpack into folders of their own."""
    folder = posixpath.dirname(location)
    for _ in range(3):
        for candidate in (f"{folder}/{name}", f"{folder}/{usual_folder}/{name}"):
            if files.exists(candidate):
                return candidate
        if folder.count("/") <= (1 if files.is_local(folder) else 2):
            break
        folder = posixpath.dirname(folder)
    return None


def url_part(location: str) -> Part:
    tags = _nearby(location, "All_Tags.txt", "NUS_WID_Tags")
    return file_part(location, "nuswide", *([tags] if tags else []))


def label_parts(locations: list[str]) -> list[Part]:
    """Returns parts for the labels of all photos if they are there, and else for the training and test photos'."""
    splits: dict[str, list[str]] = {}
    for location in locations:
        if match := LABELS.match(posixpath.basename(location)):
            splits.setdefault(match[2] or "", []).append(location)
    parts = []
    for split, labels in ({"": splits[""]} if "" in splits else splits).items():
        images = _nearby(labels[0], f"{split}Imagelist.txt", "ImageList")
        if images is None:
            raise InputError(f"{labels[0]} needs {split}Imagelist.txt beside it, to say which photo each line is for")
        parts.append(file_part(images, "nuswide-labels", *labels))
    return parts


def _lines(location: str) -> Iterator[pa.Array]:
    for block in blocks(location, _ENCODING, "replace"):
        yield text(pc.split_pattern(pa.array([block]), "\n").flatten()).drop_null()


def _all_lines(location: str) -> pa.Array:
    return pa.chunked_array(_lines(location), pa.string()).combine_chunks()


def _photo_ids(names: pa.Array) -> pa.Array:
    """Extracts the ids from file names: `actor\\0001_2124494179.jpg` is photo 2124494179."""
    return pc.replace_substring_regex(names, r"^.*_(\d+)\.\w+$", r"\1")


def _tags(lines: pa.Array) -> tuple[pa.Array, pa.Array]:
    words = pc.ascii_split_whitespace(lines)
    return pc.list_element(words, 0), pc.list_slice(words, 1)


def read_tags(part: Part, settings: ReadSettings) -> Iterator[pa.Table]:
    for names, tags in map(_tags, _lines(part.location)):
        paths = {"path": names} if pc.any(pc.ends_with(names, ".jpg")).as_py() else {}
        yield pa.table({"id": _photo_ids(names), **paths, "tags": tags})


def read_urls(part: Part, settings: ReadSettings) -> Iterator[pa.Table]:
    names, tags = _tags(_all_lines(part.companions[0]) if part.companions else pa.array([], pa.string()))
    tagged = _photo_ids(names)
    size = r"(?:\s+(?:null|(?P<{}>https?://\S+)))?"
    pattern = r"^(?P<file>.*?)\s+(?P<id>\d+)" + "".join(map(size.format, ["large", "middle", "small", "original"]))
    for lines in _lines(part.location):
        lines = lines.filter(pc.invert(pc.match_substring_regex(lines, "(?i)" + URL_HEADER.pattern)))
        found = pc.extract_regex(lines, pattern + "$")
        ids = pc.struct_field(found, "id")
        urls = [text(pc.struct_field(found, name)) for name in ("middle", "large", "small", "original")]
        yield pa.table(
            {
                "id": ids,
                "url": pc.coalesce(*urls),
                "tags": tags.take(pc.index_in(ids, value_set=tagged)),
                STATUS: pc.if_else(found.is_null(), "malformed_row", NO_TEXT),
                ERROR: pc.if_else(found.is_null(), pc.utf8_slice_codeunits(lines, 0, 500), NO_TEXT),
            }
        )


def read_labels(part: Part, settings: ReadSettings) -> Iterator[pa.Table]:
    ids = _photo_ids(_all_lines(part.location))
    marks = np.zeros((len(ids), len(part.companions)), bool)
    for column, location in enumerate(part.companions):
        lines = _all_lines(location)
        if len(lines) != len(ids):
            raise InputError(f"{location} has {len(lines):,} lines for the {len(ids):,} photos of {part.location}")
        marks[:, column] = pc.equal(lines, "1").to_numpy(zero_copy_only=False)
    concepts = pa.array([LABELS.sub(r"\1", posixpath.basename(location)) for location in part.companions])
    offsets = np.concatenate([[0], marks.sum(axis=1).cumsum()]).astype(np.int32)
    yield pa.table({"id": ids, "tags": pa.ListArray.from_arrays(offsets, concepts.take(marks.nonzero()[1]))})
