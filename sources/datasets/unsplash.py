"""Reads the Unsplash data set: its table of photos, and the keywords beside it."""

import posixpath
import re
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ...store import files
from ...store.errors import InputError
from .. import cells
from ..columns import plain, text_column
from ..formats.delimited import find_header, read_table
from ..parts import Part, file_part
from ..settings import ReadSettings
from ..text_files import glance
from .joins import WordsById

LIKELY_NAME = re.compile(r"(?i)(photos|keywords)\.[ct]sv\d*(\.gz|\.bz2|\.zst)?$")
LEAST_CONFIDENCE = 40  # of 100. Unsplash's own releases have left out the machine's keywords below it since 1.3.0
_HEADERS = {"photos": {"photoid", "photoimageurl"}, "keywords": {"photoid", "keyword"}}


def find_parts(annotations: Sequence[str], found: Sequence[str], settings: ReadSettings) -> list[Part]:
    parts = []
    given = [name for name in annotations if _kind(name, settings)]
    for folder in dict.fromkeys(map(posixpath.dirname, given)):
        kinds = {file.location: _kind(file.location, settings) for file in files.list_files(folder, recursive=False)}
        photos, keywords = ([name for name in kinds if kinds[name] == kind] for kind in _HEADERS)
        photos = [name for name in photos if name in given] or photos
        if photos:
            parts.append(file_part(photos[0], "unsplash", *photos[1:], *keywords))
        elif given[0].endswith("000"):
            raise InputError(f"{given[0]} is from Unsplash, whose keywords need photos.tsv000 beside them")
    return parts


def _kind(location: str, settings: ReadSettings) -> str | None:
    if not (name := LIKELY_NAME.match(posixpath.basename(location))):
        return None
    header = find_header(glance(location, settings.encoding), settings)
    kind = name[1].lower()
    return kind if header and _HEADERS[kind] <= set(map(plain, header.names)) else None


def read(part: Part, settings: ReadSettings) -> Iterator[pa.Table]:
    kinds = {name: _kind(name, settings) for name in (part.location, *part.companions)}
    keywords = WordsById()
    for table in _tables([name for name in kinds if kinds[name] == "keywords"], settings):
        table = table.filter(_is_trusted(table))
        keywords.add(text_column(table, "photo_id"), text_column(table, "keyword"))
    for table in _tables([name for name in kinds if kinds[name] == "photos"], settings):
        described = [text_column(table, name) for name in ("photo_description", "ai_description")]
        added = {
            "caption": cells.joined_lines(described),
            "owner": text_column(table, "photographer_username"),
            "page_url": text_column(table, "photo_url"),
        }
        if keywords:
            added["tags"] = keywords.look_up(text_column(table, "photo_id"))
        for name in (name for name in added if name not in table.column_names):
            table = table.append_column(name, added[name])
        yield table


def _tables(locations: list[str], settings: ReadSettings) -> Iterator[pa.Table]:
    return (table for location in locations for table in read_table(Part(location, None, "tsv"), settings))


def _is_trusted(keywords: pa.Table) -> pa.Array:
    """Tells which keywords do not rest on a machine's low confidence alone."""
    confidences = (cells.numbers(text_column(keywords, f"ai_service_{n}_confidence")) for n in (1, 2))
    trusted = pc.greater_equal(pc.max_element_wise(*confidences), LEAST_CONFIDENCE).fill_null(True)
    for name in ("suggested_by_user", "confirmed_by_ai_service_3"):
        trusted = pc.or_(trusted, pc.is_in(pc.ascii_lower(text_column(keywords, name)), pa.array(["t", "true"])))
    return trusted
