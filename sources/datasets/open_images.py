"""Reads Open Images: lists of images, lists of their labels, and the names of the classes."""

import csv
import posixpath
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...store import files
from ...store.errors import InputError
from ...store.hashes import keys_of
from .. import cells
from ..columns import has_role, plain, text_column
from ..formats.delimited import find_header, read_table
from ..parts import BATCH_ROWS, Part
from ..settings import ReadSettings
from ..text_files import extension, glance, open_text
from .joins import WordsById
from .pictures import Pictures, annotation_files, conform, data_set_part, home_of, is_top, usual_folders

LIKELY_NAME = re.compile(r"(?i)image|annot|label|class|detections")
LEAST_CONFIDENCE = 0.5  # people's labels have 0 or 1, and a machine's lie between
_SPLIT = re.compile(r"(?<![a-z])(train|val|test)(?:idation)?(?![a-z])")
_CLASS_LINE = re.compile(r'"?/[mg]/\w+"?\s*([,;\t])[^/]')


def find_parts(annotations: Sequence[str], found: Sequence[str], settings: ReadSettings) -> list[Part]:
    given = [name for name in annotations if _kind(name, settings)]
    kinds = {name: _kind(name, settings) for name in [*given, *(name for own in given for name in _neighbours(own))]}
    # Files of another kind complete those that were given, if they are for the same split.
    splits = {_split(name) for name in given if kinds[name] != "classes"} or {""}
    given_kinds = set(map(kinds.get, given))
    chosen = given + [
        name
        for name, kind in kinds.items()
        if kind and kind not in given_kinds and (kind == "classes" or _split(name) in (*splits, "") or "" in splits)
    ]
    if all(kinds[name] == "classes" for name in chosen):
        return []
    if "labels" in map(kinds.get, chosen) and "classes" not in kinds.values():
        raise InputError(f"{given[0]} is from Open Images, whose labels need class-descriptions.csv beside them")
    return [data_set_part("open-images", chosen, (folder for name in chosen for folder in _folders(name)), found)]


def _kind(location: str, settings: ReadSettings) -> str | None:
    if extension(location) != ".csv":
        return None
    lines = glance(location, settings.encoding)
    if 2 * sum(bool(_CLASS_LINE.match(line)) for line in lines) >= sum(map(bool, lines)) > 0:
        return "classes"
    header = find_header(lines, settings)
    if not header or has_role(header.names, "uri") or has_role(header.names, "tags"):  # someone's own table
        return None
    names = set(map(plain, header.names))
    if names >= {"imageid", "originalurl"}:
        return "images"
    return "labels" if names >= {"imageid", "labelname", "confidence"} else None


def _split(location: str) -> str:
    """Returns the split that a file's name has, or else the name of its folder."""
    return next((split[1] for name in (location, home_of(location)) if (split := _SPLIT.search(_name(name)))), "")


def _name(location: str) -> str:
    return posixpath.basename(location).lower()


def _neighbours(location: str) -> Iterator[str]:
    home = home_of(location)
    folders = [posixpath.dirname(location), home, *(f"{home}/{name}" for name in ("annotations", "labels", "metadata"))]
    if _SPLIT.fullmatch(_name(home)) and not is_top(home):  # the splits share one list of classes
        folders.append(posixpath.dirname(home))
    for folder in filter(files.is_folder, dict.fromkeys(folders)):
        listed = (file.location for file in files.list_files(folder, recursive=False))
        yield from (name for name in listed if LIKELY_NAME.search(_name(name)) and not _name(name).startswith("."))


def _folders(location: str) -> list[str]:
    splits = [split] if (split := _split(location)) else ["train", "val", "test"]
    splits += ["validation"] * ("val" in splits)
    archives = [f"train_{digit:x}" for digit in range(16)] if "train" in splits else []
    return usual_folders(location, splits + archives)


def read(part: Part, settings: ReadSettings) -> Iterator[pa.Table]:
    kinds: dict[str | None, list[str]] = {"images": [], "labels": [], "classes": []}
    for name in annotation_files(part):
        kinds[_kind(name, settings)].append(name)
    classes = _read_classes(kinds["classes"], settings)
    labels, ids = _read_labels(kinds["labels"], classes, not kinds["images"], settings)
    pictures, schema = Pictures(part), None
    for table in _image_tables(kinds["images"], settings) if kinds["images"] else ids:
        own = text_column(table, "ImageID")
        urls = pc.coalesce(*(text_column(table, name) for name in ("Thumbnail300KURL", "OriginalURL")))
        names = pc.binary_join_element_wise(own, ".jpg", "").to_pylist()
        table = table.append_column("path", pictures.locate(names, urls.to_pylist(), part.folders))
        if kinds["labels"]:
            table = table.append_column("tags", labels.look_up(own))
        yield conform(table, schema := schema or table.schema)
    if schema:
        yield from pictures.unnamed_rows(schema)


def _read_classes(locations: list[str], settings: ReadSettings) -> dict[str, str]:
    classes: dict[str, str] = {}
    for location in locations:
        delimiter = next(filter(None, map(_CLASS_LINE.match, glance(location, settings.encoding))))[1]
        with open_text(location, settings.encoding) as lines:
            rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
            classes |= {row[0].strip(): row[1] for row in rows if len(row) > 1}
    return classes


def _read_labels(
    locations: list[str], classes: dict[str, str], lists_ids: bool, settings: ReadSettings
) -> tuple[WordsById, Iterator[pa.Table]]:
    """Returns the names of each image's positive labels and, if it `lists_ids`, tables of the images that have any."""
    labels, ids = WordsById(), []
    codes, names = pa.array(classes.keys(), pa.string()), pa.array(classes.values(), pa.string())
    for location in locations:
        for table in read_table(Part(location, None, "csv"), settings):
            own, code, confidence = (text_column(table, name) for name in ("ImageID", "LabelName", "Confidence"))
            is_positive = pc.greater_equal(cells.numbers(confidence), LEAST_CONFIDENCE)
            labels.add(own.filter(is_positive), names.take(pc.index_in(code.filter(is_positive), codes)))
            if lists_ids:
                ids.append(own.unique().drop_null())
    distinct = pa.table({"ImageID": pa.chunked_array(ids, pa.string()).unique()})
    return labels, map(pa.table, distinct.to_batches(BATCH_ROWS))


def _image_tables(locations: list[str], settings: ReadSettings) -> Iterator[pa.Table]:
    """Yields each image once: a release may have a list of all its images, and another of those with boxes."""
    earlier = np.empty(0, np.int64)
    for location in locations:
        seen = [earlier]
        for table in read_table(Part(location, None, "csv"), settings):
            if len(locations) > 1:
                seen.append(keys := keys_of(text_column(table, "ImageID").fill_null("").to_pylist()))
                table = table.filter(np.searchsorted(earlier, keys, "left") == np.searchsorted(earlier, keys, "right"))
            yield table
        earlier = np.sort(np.concatenate(seen))
