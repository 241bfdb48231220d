"""Divides a `.json` sidecar into what describes its photo, and columns to carry."""

import functools
import html
import json
import re
from typing import Any, NamedTuple

import pyarrow as pa

from ..columns import choose_columns, plain
from ..parts import Part
from ..settings import ReadSettings
from .boilerplate import written
from .description import BadMetadata, Description

_FILLED = ("path", "tags", "caption", "owner", "licence")  # the columns that the reader of folders fills itself
_MARKUP = re.compile(r"</?[a-zA-Z][^<>]*>")


class Record(NamedTuple):
    said: Description  # all but the tags
    tags: Any  # a cell, in whatever form
    columns: dict[str, Any]


def parse_record(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError, RecursionError:
        raise BadMetadata("is not valid JSON") from None
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return {"tags": value}
    if isinstance(value, list) and len(value) == 1:  # as exiftool writes it
        [value] = value
    if not isinstance(value, dict):
        raise BadMetadata("is not a JSON object")
    return value


def read_own(record: dict[str, Any], settings: ReadSettings) -> Record:
    """Reads the `a.json` of `a.jpg`, which is a row of a manifest."""
    roles = _roles(tuple(record), settings)
    values = {role: record.get(name) for role, name in roles.items()}
    caption, owner, licence = (_text(values.get(role)) for role in ("caption", "owner", "licence"))
    said = Description([], caption, None, owner, licence)
    return Record(said, values.get("tags"), _carried(record, roles))


def read_download(record: dict[str, Any], settings: ReadSettings) -> Record:
    """Reads what Google Takeout or gallery-dl saved, which is whatever a site says of a photo or of its post.

    A post's photos share its id, and no two sites agree on their objects, so those are only carried, as text.
    """
    said, tags, columns = read_own(record, settings)
    captions = said.caption, _text(record.get("description")), _text(record.get("content"))
    said.caption = next(filter(None, (written(_without_markup(text)) for text in captions if text)), None)
    said.title = None if is_takeout(record) else written(_text(record.get("title")))
    for role in ("id", "embedding"):
        while not getattr(settings, f"{role}_column") and (name := _roles(tuple(columns), settings).get(role)):
            columns[f"input_{name}"] = columns.pop(name)
    columns = {
        name: json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
        for name, value in columns.items()
    }
    return Record(said, tags, columns)


def is_takeout(record: dict[str, Any]) -> bool:
    return "photoTakenTime" in record or "googlePhotosOrigin" in record


@functools.lru_cache(1024)
def _roles(names: tuple[str, ...], settings: ReadSettings) -> dict[str, str]:
    """Returns the key for each role. Of two keys that differ only in case or spacing, the first counts."""
    distinct = {plain(name): name for name in reversed(("path", *names)) if name.isprintable()}
    schema = pa.schema([(name, pa.string()) for name in distinct.values()])
    return choose_columns(schema, Part("a sidecar", None, "images", main=False), settings)


def _carried(record: dict[str, Any], roles: dict[str, str]) -> dict[str, Any]:
    used = {roles.get("tags"), roles.get("caption")} - {"description", "title"}
    return {name: value for name, value in record.items() if name not in used and not _is_filled(name)}


@functools.lru_cache(4096)
def _is_filled(name: str) -> bool:
    return plain(name) in _FILLED


def _text(value: Any) -> str | None:
    """Returns a value as text. Sites give a person or a licence as an object with a name."""
    if isinstance(value, dict):
        value = value.get("name") or value.get("username") or value.get("_content")
    if isinstance(value, list):
        value = "\n".join(item for item in value if isinstance(item, str))
    return None if value is None else str(value).encode(errors="replace").decode().strip() or None


def _without_markup(text: str) -> str:
    return " ".join(html.unescape(_MARKUP.sub(" ", text)).split()) if _MARKUP.search(text) else text
