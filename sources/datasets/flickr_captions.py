"""Reads the captions of Flickr8k and Flickr30k, as their authors and as Kaggle distribute them."""

import posixpath
import re
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ...features.pictures.extensions import IMAGE_EXTENSIONS
from .. import cells
from ..columns import plain, text_column
from ..formats.delimited import find_header, read_table
from ..parts import BATCH_ROWS, ERROR, STATUS, Part
from ..settings import ReadSettings
from ..text_files import blocks, extension, glance
from .joins import WordsById
from .pictures import Pictures, annotation_files, conform, data_set_part, home_of, is_top, usual_folders

LIKELY_NAME = re.compile(r"(?i)token|captions|results")
PICTURE_FOLDERS = (
    "Flicker8k_Dataset",  # sic
    "Flickr8k_Dataset/Flicker8k_Dataset",
    "Flickr8k_Dataset",
    "flickr30k-images",
    "flickr30k_images",
)
# The `.1` after a name is a slip in Flickr8k.
_TOKEN_LINE = rf"^(?P<name>[^\t#]+\.(?i:{IMAGE_EXTENSIONS}))(?:\.\d)?#\d+(?:\s+(?P<caption>.*))?$"
_KAGGLE_COLUMNS = {
    "name": ("image", "imagename"),
    "number": ("commentnumber", "captionnumber"),
    "caption": ("caption", "comment", "captiontext"),
}
_SCHEMA = pa.schema(
    [("id", pa.string()), ("path", pa.string()), ("captions", pa.list_(pa.string()))]
    + [(name, pa.string()) for name in (STATUS, ERROR)]
)


def photo_id(name: str) -> str | None:
    """Returns the id in a name such as `1000268201_693b08cb0e.jpg`, or None if Flickr did not name the file."""
    return match[1] if (match := re.fullmatch(r"(\d+(?:_[0-9a-f]+)?)\.jpg", name)) else None


def find_parts(annotations: Sequence[str], found: Sequence[str], settings: ReadSettings) -> list[Part]:
    homes: dict[str, list[str]] = {}
    for name in annotations:
        if _has_tokens(name, settings) or _is_kaggles(name, settings):
            homes.setdefault(home_of(name), []).append(name)
    parts: list[Part] = []
    for home, names in sorted(homes.items()):
        names = [name for name in names if ".lemma." not in name] or names  # the same captions, without inflections
        # Kaggle's Flickr30k holds a second copy of its captions among its pictures.
        if not any(home in part.folders for part in parts):
            parts.append(data_set_part("flickr-captions", names, _folders(names[0]), found))
    return parts


def _has_tokens(location: str, settings: ReadSettings) -> bool:
    if extension(location) not in (".txt", ".token", ".tsv", ""):
        return False
    lines = [line for line in glance(location, settings.encoding) if line.strip()]
    return 2 * sum(bool(re.match(_TOKEN_LINE, line.strip())) and "://" not in line for line in lines) > len(lines)


def _is_kaggles(location: str, settings: ReadSettings) -> bool:
    if extension(location) not in (".txt", ".csv"):
        return False
    header = find_header(glance(location, settings.encoding), settings)
    names = set(map(plain, header.names if header else [])) - {""}
    roles = {role for role, usual in _KAGGLE_COLUMNS.items() if not names.isdisjoint(usual)}
    is_named_so = posixpath.basename(location).lower().startswith("captions.")
    return len(roles) == len(names) and roles >= {"name", "caption"} and (is_named_so or "number" in roles)


def _folders(location: str) -> list[str]:
    home = home_of(location)
    beside = [] if is_top(home) else [f"{posixpath.dirname(home)}/{name}" for name in PICTURE_FOLDERS]
    return [*usual_folders(location, PICTURE_FOLDERS), *beside]


def read(part: Part, settings: ReadSettings) -> Iterator[pa.Table]:
    """Yields one row for each photo, with all its captions."""
    captions, pictures = WordsById(), Pictures(part)
    names: dict[str, None] = {}
    for location in annotation_files(part):
        for table in (_token_pairs if _has_tokens(location, settings) else _kaggle_pairs)(location, settings):
            is_sound = table[STATUS].is_null()
            yield conform(table.filter(pc.invert(is_sound)), _SCHEMA)
            table = table.filter(is_sound)
            captions.add(table["name"], table["caption"])
            names |= dict.fromkeys(table["name"].drop_null().to_pylist())
    for batch in pa.table({"name": pa.array(list(names), pa.string())}).to_batches(BATCH_ROWS):
        listed = batch["name"].to_pylist()
        paths = pictures.locate(listed, None, _folders(part.location))
        ids = pa.array(map(photo_id, listed), pa.string())
        yield conform(pa.table({"id": ids, "path": paths, "captions": captions.look_up(batch["name"])}), _SCHEMA)
    yield from pictures.unnamed_rows(_SCHEMA)


def _token_pairs(location: str, settings: ReadSettings) -> Iterator[pa.Table]:
    for block in blocks(location, settings.encoding):
        lines = cells.text(pc.split_pattern(pa.array([block]), "\n").flatten()).drop_null()
        found = pc.extract_regex(lines, _TOKEN_LINE)
        error = pc.binary_join_element_wise("not NAME#0 and a caption: ", pc.utf8_slice_codeunits(lines, 0, 500), "")
        yield pa.table(
            {
                "name": pc.struct_field(found, "name"),
                "caption": cells.text(pc.struct_field(found, "caption")),
                STATUS: pc.if_else(found.is_null(), "malformed_row", cells.NO_TEXT),
                ERROR: pc.if_else(found.is_null(), error, cells.NO_TEXT),
            }
        )


def _kaggle_pairs(location: str, settings: ReadSettings) -> Iterator[pa.Table]:
    for table in read_table(Part(location, None, "csv"), settings):
        name, number, caption = (
            pc.coalesce(*(text_column(table, name) for name in usual)) for usual in _KAGGLE_COLUMNS.values()
        )
        # One line of Flickr30k has no mark between the number and the caption.
        caption = pc.coalesce(caption, cells.text(pc.replace_substring_regex(number, r"^\d+", "")))
        yield pa.table({"name": name, "caption": caption, STATUS: table[STATUS], ERROR: table[ERROR]})
