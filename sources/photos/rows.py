"""Gathers all that describes some photos into a table with a row for each.

The tags of all sources are pooled. Of anything else the strongest source counts: the sidecars, and then the file.
"""

import functools
import json
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from more_itertools import chunked

from ...store import files
from .. import cells
from ..columns import plain
from ..formats.json_files import to_table, with_one_schema
from ..parts import ERROR, METADATA_ERROR, STATUS, Part
from ..settings import ReadSettings
from ..tags.separators import PUNCTUATION
from .blocks import Blocks, find_blocks
from .description import Description
from .embedded import read_embedded
from .folder_names import folder_tags
from .sidecars import Sidecar, read_sidecar, settle_texts

_REMOTE_READS = 16  # at a time
_BATCH = 256
_BAD_NAME = {STATUS: "unreadable", ERROR: "the name of the file or of its folder is not UTF-8: rename it"}


@dataclass(slots=True)
class _Photo:
    path: str
    sidecars: dict[str, Sidecar]
    columns: dict[str, Any]
    said: Description = field(init=False)
    error: str | None = None


def photo_rows(groups: list[list[str]], part: Part, settings: ReadSettings) -> pa.Table:
    """Reads photos, each given as its location and then those of its sidecars."""
    with ThreadPoolExecutor(_REMOTE_READS) as pool:
        photos = list(_read_photos(groups, settings, map if files.is_local(part.location) else pool.map))
    sidecars = [item for photo in photos for item in photo.sidecars.items()]
    settle_texts(sidecars, settings.text_sidecars)
    if with_cells := [item for item in sidecars if item[1].tags]:
        _read_tag_cells(with_cells, settings)
    for photo in photos:
        if photo.sidecars:
            _add_sidecars(photo)
        if settings.folder_tags:
            photo.said.tags += folder_tags(photo.path.rpartition("/")[0], part.location)
    return _table(photos, part, settings)


def _read_photos(groups: list[list[str]], settings: ReadSettings, each: Callable[..., Iterator]) -> Iterator[_Photo]:
    """Reads a batch of files, and then parses it. Tasks that did both in turn would fight for the GIL at every read."""
    legacy = "cp1252" if settings.encoding.lower().startswith("utf") else settings.encoding
    read = functools.partial(_read_files, settings=settings)
    for batch in chunked(groups, _BATCH):
        for photo, blocks in list(each(read, batch)):
            photo.said, photo.error = read_embedded(blocks, legacy)
            yield photo


def _read_files(group: list[str], settings: ReadSettings) -> tuple[_Photo, Blocks]:
    image = group[0]
    if not image.isascii() and (shown := os.fsencode(image).decode(errors="backslashreplace")) != image:
        return _Photo(shown, {}, _BAD_NAME), Blocks()
    sidecars = {location: read_sidecar(location, image, settings) for location in group[1:]}
    return _Photo(image, sidecars, {}), find_blocks(image)


def _read_tag_cells(sidecars: list[tuple[str, Sidecar]], settings: ReadSettings) -> None:
    """Reads the tags of JSON sidecars as a manifest's are read. Lists and objects go through their printed form."""
    texts = (own.tags if isinstance(own.tags, str) else json.dumps(own.tags, ensure_ascii=False) for _, own in sidecars)
    column = pa.array([text.encode(errors="replace").decode() for text in texts], pa.string())
    typed = column.filter(pa.array([isinstance(own.tags, str) for _, own in sidecars], pa.bool_()))
    lists = cells.tags(column, settings.tag_separator, cells.tag_marks(typed) or PUNCTUATION)
    for (location, own), tags in zip(sidecars, lists.to_pylist(), strict=True):
        if tags is None:
            own.error = f"{location.rpartition('/')[2]} has tags in a form that cannot be read"
        own.said.tags = tags or []


def _add_sidecars(photo: _Photo) -> None:
    said, sidecars = Description(), photo.sidecars.values()
    for sidecar in sidecars:
        said.add(sidecar.said)
        photo.columns = sidecar.columns | photo.columns
    said.add(photo.said)
    photo.said = said
    photo.error = "; ".join(own.error for own in (*sidecars, photo) if own.error) or None


def _table(photos: list[_Photo], part: Part, settings: ReadSettings) -> pa.Table:
    said, errors = [photo.said for photo in photos], [photo.error for photo in photos]
    # A column that an option names must be in some sidecar, or the table is refused for lacking it.
    keys = {plain(key) for photo in photos for own in photo.sidecars.values() for key in own.keys}
    tags, caption = (
        named if named and plain(named) in keys else usual
        for named, usual in ((settings.tags_column, "tags"), (settings.caption_column, "caption"))
    )
    columns = {
        "path": pa.array([photo.path for photo in photos], pa.string()),
        tags: pa.array([own.tags for own in said], pa.list_(pa.string())),
        caption: pa.array([own.caption or own.title for own in said], pa.string()),
        "owner": pa.array([own.owner for own in said], pa.string()),
        "licence": pa.array([own.licence for own in said], pa.string()),
    }
    if any(photo.columns for photo in photos):
        carried = to_table([photo.columns for photo in photos], part.location)
        carried = pa.concat_tables(with_one_schema(lambda: [carried], part.location))
        columns |= {name: carried[name] for name in carried.column_names if name not in columns}
    return pa.table(columns | ({METADATA_ERROR: pa.array(errors, pa.string())} if any(errors) else {}))
