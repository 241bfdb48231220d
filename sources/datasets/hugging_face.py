"""Reads Hugging Face's data sets: Parquet files that describe their own features, and image folders with metadata."""

import contextlib
import dataclasses
import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...features.pictures.extensions import is_image
from ...store import files
from ...store.errors import InputError
from ...store.lists import list_rows, lists_by_row, whole
from .. import cells
from ..columns import has_role, has_words, id_column, is_picture_object, plain
from ..formats import delimited, json_files, parquet
from ..parts import Part
from ..settings import ReadSettings
from ..text_files import glance
from .pictures import Pictures, data_set_part, picture_stems

LIKELY_NAME = re.compile(r"^metadata\.(jsonl|csv|parquet)$")
_READERS = {"jsonl": json_files.read_lines, "csv": delimited.read_table, "parquet": parquet.read_parquet}
_NUMBERED_CAPTION = re.compile(r"(caption|sentence|text)\d+|sentencesraw")
# Classes that say nothing of what a picture shows.
_NOT_SUBJECTS = {
    "train",
    "val",
    "validation",
    "test",
    "true",
    "false",
    "yes",
    "no",
}


def parquet_shards(names: Sequence[str]) -> list[str]:
    """Returns a folder's Parquet files if they hold a data set's images. Its other files only describe the data set."""
    shards = [name for name in names if name.endswith(".parquet") and not LIKELY_NAME.match(posixpath.basename(name))]
    with contextlib.suppress(OSError, pa.ArrowException):
        if shards and any(map(is_picture_object, _footer(shards[0]).schema.to_arrow_schema().types)):
            images = sum(map(is_image, names))  # a few may illustrate its README, or be the files that it names
            return shards if not images or images <= sum(_footer(name).num_rows for name in shards) else []
    return []


def _footer(location: str) -> Any:
    with files.open_input(location) as stream:
        return pq.read_metadata(stream)


def find_parts(annotations: Sequence[str], found: Sequence[str], settings: ReadSettings) -> list[Part]:
    """Returns a part for each metadata file of an image folder. A picture belongs to the nearest one above it."""
    chosen = [name for name in annotations if _is_metadata(name, found, settings)]
    parts: list[Part] = []
    for name in sorted(chosen, key=lambda name: -name.count("/")):
        parts.append(data_set_part("imagefolder", [name], [posixpath.dirname(name)], found))
        taken = set(parts[-1].companions)
        found = [other for other in found if other not in taken]
    return sorted(parts, key=lambda part: part.location)


def _is_metadata(location: str, found: Sequence[str], settings: ReadSettings) -> bool:
    if not LIKELY_NAME.match(posixpath.basename(location)):
        return False
    try:
        table = next(_tables(location, settings), pa.table({}))
    except InputError, OSError, pa.ArrowException:  # if the file is meant, reading it will name the cause
        return "file_name" in "".join(glance(location, settings.encoding))
    if not _file_column(table) or "SourceFile" in table.column_names:  # ExifTool has a `FileName` too
        return False
    # A mere list of the files must not hide the words in their sidecars.
    return has_words(table.column_names, settings) or not _has_sidecars(posixpath.dirname(location), found)


def _has_sidecars(folder: str, found: Sequence[str]) -> bool:
    names = [name for name in found if name.startswith(f"{folder}/")]
    stems = picture_stems(names)
    return any(not is_image(name) and posixpath.splitext(name)[0] in stems for name in names)


def _tables(location: str, settings: ReadSettings) -> Iterator[pa.Table]:
    format = location.rpartition(".")[2]
    return _READERS[format](Part(location, None, format), settings)


def _file_column(table: pa.Table) -> str | None:
    """Returns the column that names the pictures, if the table has `file_name` or one such as `image_file_name`."""
    named = [name for name in table.column_names if re.fullmatch(r"(?i)(.*_)?file[_ ]?names?", name)]
    best = ("path", "imagepath", "filepath", "filename", "imagefilename")
    usual = [name for wanted in best for name in table.column_names if plain(name) == wanted]
    return [*usual, *named][0] if named else None


def read(part: Part, settings: ReadSettings) -> Iterator[pa.Table]:
    pictures, schema = Pictures(part), None
    tables = _tables(part.location, settings)
    if part.location.endswith(".jsonl"):
        tables = json_files.with_one_schema(lambda: _tables(part.location, settings), part.location)
    for table in tables:
        names = whole(table[column := _file_column(table)])
        if cells.is_list(names.type):
            table, names = table.take(list_rows(names)), names.flatten()
        urls = [cells.text(whole(table[name])) for name in table.column_names if plain(name) in ("url", "imageurl")]
        paths = pictures.locate(cells.text(names).to_pylist(), urls[0].to_pylist() if urls else None, part.folders)
        table = table.drop_columns([column] if plain(column or "") == "path" else []).append_column("path", paths)
        schema = table.schema
        yield table
    if schema:
        yield from pictures.unnamed_rows(schema)


def with_serials(parts: list[Part], settings: ReadSettings) -> list[Part]:
    """Names the ids of each file of a data set by the least of them. Splits that each count from 0 then share one."""
    least = {part.location: _least_listed_id(part.location, settings) for part in parts if part.format == "imagefolder"}
    shards = list(dict.fromkeys(part.location for part in parts if part.format == "parquet"))
    if shards and _is_data_set(_footer(shards[0])):
        least |= {shard: _least_stored_id(_footer(shard), settings) for shard in shards}
    return [
        part if (id := least.get(part.location)) is None else dataclasses.replace(part, serials=(f"ids from {id}",))
        for part in parts
    ]


def _is_data_set(footer: Any) -> bool:
    schema = footer.schema.to_arrow_schema()
    return b"huggingface" in (footer.metadata or {}) or any(map(is_picture_object, schema.types))


def _least_listed_id(location: str, settings: ReadSettings) -> str | None:
    """Returns the least id in the first batch of an image folder's metadata."""
    table = next(filter(len, _tables(location, settings)), pa.table({}))
    name = id_column(table.column_names, settings)
    return name and pc.min(cells.text(whole(table[name]))).as_py()


def _least_stored_id(footer: Any, settings: ReadSettings) -> object:
    """Returns a Parquet file's least id, from its statistics."""
    names = [footer.schema.column(number).path for number in range(footer.num_columns)]
    if (name := id_column(names, settings)) is None:
        return None
    groups = (footer.row_group(number).column(names.index(name)).statistics for number in range(footer.num_row_groups))
    return min((group.min for group in groups if group is not None and group.has_min_max), default=None)


def name_classes(table: pa.Table, settings: ReadSettings) -> pa.Table:
    """Puts names in place of the numbers of `ClassLabel` columns. If none is named for tags, all are the tags."""
    try:
        features = dict(json.loads(table.schema.metadata[b"huggingface"])["info"]["features"])
    except KeyError, TypeError, ValueError:
        return table
    found = {name: _class_names(whole(table[name]), features.get(name)) for name in table.column_names}
    labels = {name: column for name, column in found.items() if column is not None}
    if not has_role(table.column_names, "tags") and not settings.tags_column:
        return table.append_column("tags", cells.joined_lists(list(labels.values()))) if labels else table
    for name, column in labels.items():
        if has_role([name], "tags") or plain(name) == plain(settings.tags_column or ""):
            table = table.set_column(table.column_names.index(name), name, column)
    return table


def _class_names(column: pa.Array, feature: Any) -> pa.Array | None:
    """Returns a list of names for each cell, from the `ClassLabel`s at any depth of a feature, if it has any."""
    if isinstance(feature, list) and feature:  # as older versions write a list
        feature = {"_type": "List", "feature": feature[0]}
    if not isinstance(feature, dict):
        return None
    if pa.types.is_struct(column.type):
        if "feature" in feature and "_type" in feature:  # a `Sequence` of objects is stored as an object of lists
            feature = {name: [inner] for name, inner in feature["feature"].items()}
        fields = zip(column.type.names, column.flatten(), strict=True)
        found = [own for name, inner in fields if (own := _class_names(inner, feature.get(name))) is not None]
        return cells.joined_lists(found) if found else None
    if cells.is_list(column.type):
        inner = _class_names(column.flatten(), feature.get("feature"))
        if inner is None:
            return None
        return lists_by_row(list_rows(column)[list_rows(inner)], len(column), inner.flatten())
    names = feature.get("names") if feature.get("_type") == "ClassLabel" else None
    if not names or not pa.types.is_integer(column.type):
        return None
    numbers = column.cast(pa.int64()).fill_null(-1).to_numpy()
    words = [str(name).split(", ") for name in names]  # ImageNet lists synonyms in one name
    if _NOT_SUBJECTS.issuperset(str(name).lower() for name in names):
        words = [[] for _ in names]
    is_class = (numbers >= 0) & (numbers < len(names))
    return pa.array([*words, []], pa.list_(pa.string())).take(np.where(is_class, numbers, len(names)))


def gather_captions(table: pa.Table) -> pa.Table:
    """Joins columns such as `caption_0` to `caption_4`, if no column is for captions."""
    numbered = [name for name in table.column_names if _NUMBERED_CAPTION.fullmatch(plain(name))]
    if not numbered or has_role(table.column_names, "caption"):
        return table
    lines = [cells.captions(whole(table[name])) for name in numbered]
    return table.append_column("caption", cells.joined_lines(lines))
