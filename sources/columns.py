"""Decides which of an input's columns plays which role."""

import re
from collections.abc import Iterable

import pyarrow as pa

from ..store.errors import InputError
from ..store.schemas import IMAGES, ROWS
from .cells import text
from .parts import ERROR, STATUS, Part
from .settings import ReadSettings

# The usual names for each role, best first. They match in any case, and with any spacing or punctuation.
_USUAL = {
    "id": "id image_id photo_id img_id",
    "uri": "path photo_image_url image_url img_url url uri photo_url image_uri image_link image_path img_path "
    "file_path file_name image_file file_url file image img photo src link urls paths image_name source_file",
    "tags": "tags labels keywords user_tags tag label keyword tag_string tag_list tag_names hashtags",
    "caption": "caption text captions alt alt_text txt sentences",
    "licence": "licence license licence_name license_name licence_url license_url",
    "owner": "owner author creator photographer owner_name",
    "page_url": "page_url landing_url foreign_landing_url original_landing_url",
    "embedding": "embedding embeddings image_embedding",
    "data": "jpg jpeg png webp image data",
}
_PROSE = ("description", "title", "prompt")  # captions only where nothing else describes the image
SERIAL_IDS = ("key", "coco_id")  # tools count these from 0 in every data set that they write
_RESERVED = {*ROWS.names, *IMAGES.names, "embedding", "data"}


def plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def _named(settings: ReadSettings) -> dict[str, tuple[str, str]]:
    """Returns the option and its value for each role whose column the user has named."""
    options = {"id": "id", "uri": "url", "tags": "tags", "caption": "caption", "embedding": "embedding"}
    values = {role: (f"--{name}-column", getattr(settings, f"{name}_column")) for role, name in options.items()}
    return {role: value for role, value in values.items() if value[1] is not None}


def known_names(settings: ReadSettings) -> set[str]:
    return {
        plain(name)
        for name in [*" ".join(_USUAL.values()).split(), *_PROSE, *(n for _, n in _named(settings).values())]
    }


def has_role(names: list[str], role: str) -> bool:
    return bool(_matches(_USUAL[role].split(), names))


def id_column(names: list[str], settings: ReadSettings) -> str | None:
    return next(iter(_matches([*filter(None, [settings.id_column]), *_USUAL["id"].split()], names)), None)


def has_words(names: list[str], settings: ReadSettings) -> bool:
    """Tells whether any of these columns would give tags or captions."""
    named = filter(None, (settings.tags_column, settings.caption_column))
    return has_role(names, "tags") or has_role(names, "caption") or bool(_matches([*_PROSE, *named], names))


def text_column(table: pa.Table, wanted: str) -> pa.Array:
    """Returns the column of a name as trimmed text, or blanks if the table has none."""
    found = _matches([wanted], table.column_names)
    return text(table[found[0]].combine_chunks()) if found else pa.nulls(len(table), pa.string())


def holds_bytes(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):  # as Hugging Face data sets store images
        return "bytes" in kind.names
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def is_picture_object(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and set(kind.names) == {"bytes", "path"}


def choose_columns(schema: pa.Schema, part: Part, settings: ReadSettings) -> dict[str, str]:
    """Returns the column for each role that has one. The role `other_uri` stands in where `uri` is blank."""
    names = [name for name in schema.names if name not in (STATUS, ERROR)]
    listed = ", ".join(map(repr, names[:20])) or "none"
    chosen: dict[str, str] = {}
    for role, (option, name) in _named(settings).items():
        if found := [name] if name in names else _matches([name], names):
            chosen[role] = found[0]
        elif part.main:
            raise InputError(f"{part.location} has no column {name!r} for {option}; its columns are {listed}")
    if "uri" in chosen and holds_bytes(schema.field(chosen["uri"]).type):
        chosen["data"] = chosen.pop("uri")
    usual = dict(_USUAL)
    if part.format in ("img2dataset", "clip-retrieval", "coco"):
        usual["id"] += " " + " ".join(SERIAL_IDS)
    usual["data"] += "".join(f" {plain(field.name)}" for field in schema if is_picture_object(field.type))
    for role in reversed(usual):  # `image` is data if it holds bytes, and else a URI
        free = [name for name in names if name not in chosen.values()]
        found = _matches(dict.fromkeys(usual[role].split()), free)
        found = [name for name in found if role != "data" or holds_bytes(schema.field(name).type)]
        found = [name for name in found if role != "uri" or not is_picture_object(schema.field(name).type)]
        if role in chosen or not found:
            continue
        if len(found) > 1 and plain(found[0]) == plain(found[1]):
            raise InputError(f"{part.location} has two columns called {found[0]!r}: rename one")
        chosen[role] = found[0]
        if role == "uri" and plain(found[0]) == "path" and len(found) > 1 and "url" in plain(found[1]):
            chosen["other_uri"] = found[1]
    if not chosen.keys() & {"tags", "caption"} and (found := _matches(_PROSE, names)):
        chosen["caption"] = found[0]
    if not chosen.keys() & {"uri", "embedding", "data"} and (part.need_images or "id" not in chosen):
        wanted = "url, path or embedding" if part.need_images else "id, url or path"
        raise InputError(f"{part.location} has no {wanted} column; name one with --url-column, out of {listed}")
    if "uri" in chosen and pa.types.is_nested(schema.field(chosen["uri"]).type):
        raise InputError(f"{part.location} has several values in a cell of {chosen['uri']!r}: give each image a row")
    return {role: chosen[role] for role in [*_USUAL, "other_uri"] if role in chosen}


def _matches(wanted: Iterable[str], names: list[str]) -> list[str]:
    spelled = [(plain(name), name) for name in names]
    return [name for want in map(plain, wanted) for spelling, name in spelled if spelling == want]


def carried_columns(schema: pa.Schema, chosen: dict[str, str]) -> dict[int, str]:
    """Returns the position and the output name of each of the user's own columns."""
    used = {STATUS, ERROR}
    for role, name in chosen.items():
        # An `author` or a `title` fills a role, but its owner will also look for it under its own name.
        is_loose = role in ("other_uri", "licence", "owner", "page_url") or plain(name) in _PROSE
        if not is_loose or plain(name) == plain(role):
            used.add(name)
    taken = set(_RESERVED)
    carried = {}
    for position, name in enumerate(schema.names):
        if name not in used:
            while name.casefold() in taken:  # SQL engines ignore case
                name = "input_" + name
            taken.add(name.casefold())
            carried[position] = name
    return carried
