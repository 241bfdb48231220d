"""Reads what `exiftool -csv` and `exiftool -json` print."""

import pyarrow as pa
import pyarrow.compute as pc

from ...store.lists import whole
from .. import cells
from ..columns import plain
from ..photos.boilerplate import written
from ..settings import ReadSettings

# Each field of keywords, and the mark that it has within what ExifTool joins by commas.
_KEYWORDS = {
    "Keywords": "|",
    "Subject": "|",
    "HierarchicalSubject": "|",
    "CatalogSets": "|",
    "XPKeywords": ";",
    "TagsList": "/",
    "LastKeywordXMP": "/",
}
_CAPTIONS = ("Description", "Caption-Abstract", "ImageDescription", "XPComment", "Title", "ObjectName", "XPTitle")
_OWNERS = ("Creator", "By-line", "Artist", "XPAuthor")


def name_roles(table: pa.Table, settings: ReadSettings) -> pa.Table:
    """Adds the columns `path`, `tags`, `caption` and `owner` to ExifTool's output. Other tables stay as they are."""
    if "SourceFile" not in table.column_names:
        return table
    fields = [(name.rpartition(":")[2], whole(table[name])) for name in table.column_names]  # `-G` adds `IPTC:`
    added = {"path": whole(table["SourceFile"])}
    if keywords := [_keywords(column, _KEYWORDS[name], settings) for name, column in fields if name in _KEYWORDS]:
        added["tags"] = cells.joined_lists(keywords)
    for role, names in (("caption", _CAPTIONS), ("owner", _OWNERS)):
        if found := [_typed_text(column) for wanted in names for name, column in fields if name == wanted]:
            added[role] = pc.coalesce(*found)
    for name, column in added.items():
        if name not in map(plain, table.column_names):
            table = table.append_column(name, column)
    return table


def _keywords(column: pa.Array, mark: str, settings: ReadSettings) -> pa.Array:
    keywords = cells.tags(column, settings.tag_separator, ",").fill_null([])
    return pa.ListArray.from_arrays(keywords.offsets, pc.replace_substring(keywords.values, mark, "|"))


def _typed_text(column: pa.Array) -> pa.Array:
    """Blanks what a camera wrote, and the `-` that `-f` prints for a blank."""
    return pa.array(map(written, cells.text(column).to_pylist()), pa.string())
