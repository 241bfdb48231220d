"""Turns what the user typed into rows: call `find_parts` once, and then `read_part` for each part."""

import contextlib
import dataclasses
import functools
import glob
import posixpath
import tarfile
from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ..crawl.settings import FetchSettings
from ..crawl.urls import WEB
from ..store import files
from ..store.errors import InputError
from ..store.text.spelling import normalise
from . import cells, serials
from .columns import choose_columns
from .datasets import exiftool, hugging_face
from .datasets.registry import DATA_SETS
from .detection import file_parts, folder_parts
from .formats import (
    clip_retrieval,
    delimited,
    flickr,
    image_folders,
    img2dataset,
    json_files,
    nuswide,
    parquet,
    web_pages,
)
from .listing import list_folder, list_glob
from .logins import hide_logins
from .parts import Part
from .passed_over import passed_over
from .photos.sidecar_names import is_sidecar
from .rows import standardise, why_unreadable
from .settings import FORMATS, ReadSettings
from .tags.separators import PUNCTUATION, SPACES
from .text_files import open_text

_READERS: dict[str, Callable[[Part, ReadSettings], Iterator[pa.Table]]] = {
    "csv": delimited.read_table,
    "tsv": delimited.read_table,
    "urls": delimited.read_list,
    "cc3m": delimited.read_cc3m,
    "yfcc100m": delimited.read_yfcc,
    "json": json_files.read_document,
    "jsonl": json_files.read_lines,
    "parquet": parquet.read_parquet,
    "img2dataset": img2dataset.read_shard_rows,
    "clip-retrieval": clip_retrieval.read_vectors,
    "nuswide": nuswide.read_urls,
    "nuswide-tags": nuswide.read_tags,
    "nuswide-labels": nuswide.read_labels,
    "images": image_folders.read_images,
    "page": web_pages.read_saved_page,
    **{name: data_set.read for name, data_set in DATA_SETS.items()},
}
_TABLES = ("csv", "tsv", "parquet", "jsonl", "json", "imagefolder")  # the formats whose columns anyone may have named
_CHECKED_ROWS = 10_000


def find_parts(location: str, settings: ReadSettings, *, need_images: bool = True, main: bool = True) -> list[Part]:
    """Divides an input into the parts that tasks read. It uses no network but an object store's.

    Truth files do not `need_images`: ids will do. `--format` is for the `main` input, which must also have every column
    that an option names; other inputs use those that they have.
    """
    if location.startswith("flickr:"):
        return flickr.search_parts(location)
    prefix, location = split_format(location)
    settings = dataclasses.replace(settings, format=prefix or (settings.format if main else "auto"))
    if WEB.match(location):
        if settings.format != "pages":
            raise InputError(f"{location} is a URL: download the list first, or give --format pages for a web page")
        return [Part(location, None, "pages")]
    with reading(location):
        root, parts = _find(location, settings, need_images)
        if parts[0].format == "pages":  # one task, which alone keeps to each host's limit
            parts = [dataclasses.replace(parts[0], companions=tuple(part.location for part in parts[1:]))]
        parts = [
            dataclasses.replace(part, root=root, need_images=need_images, main=main and part.main) for part in parts
        ]
        if parts[0].format in _TABLES and _shows_phrases(parts[0], settings):
            parts = [dataclasses.replace(part, phrases=True) for part in parts]
        return serials.within_input(hugging_face.with_serials(parts, settings))


def split_format(typed: str) -> tuple[str | None, str]:
    """Returns the format that a prefix names, as in `pages:list.txt`, and the rest."""
    prefix, _, rest = typed.partition(":")
    return (prefix, rest) if prefix in FORMATS and rest else (None, typed)


def _find(typed: str, settings: ReadSettings, need_images: bool) -> tuple[str, list[Part]]:
    """Returns the input's folder, and its parts."""
    if not typed.strip():
        raise InputError("the name of an input is empty")
    location = files.absolute(typed)
    if files.is_folder(location):
        listing = list_folder(location)
    elif files.exists(location):
        return posixpath.dirname(location), file_parts(location, settings)
    elif glob.has_magic(typed):
        listing = list_glob(location)
    else:
        raise InputError(f"{typed} does not exist")
    folder, found = listing.folder, listing.found
    parts = folder_parts(folder, found, settings, need_images)
    if listing.unmatched and parts and parts[0].format == "images":  # `*.jpg` has its sidecars too
        parts = image_folders.image_parts(folder, found + [f for f in listing.unmatched if is_sidecar(f.location)])
    if not parts and folder != location:  # a glob names its files, whatever their extension
        parts = [part for file in found for part in file_parts(file.location, settings)]
    unused = passed_over(listing, parts)
    if not parts:
        kinds = ", ".join(f"{kind} ({count:,})" for kind, count in unused.items())
        lack = f"{typed} {'holds' if folder == location else 'matches'} no images or manifests"
        raise InputError(f"{lack}; passed over: {kinds}" if kinds else lack)
    return folder, [dataclasses.replace(parts[0], passed_over=unused), *parts[1:]]


def _shows_phrases(part: Part, settings: ReadSettings) -> bool:
    """Tells whether a part's first rows separate their tags by punctuation, so that a tag may hold spaces.

    It also refuses a table that lacks a column, or whose tags cannot be read, before any work starts.
    """
    for table in filter(len, _READERS[part.format](part, settings)):
        table = _with_usual_columns(table[:_CHECKED_ROWS], settings)
        try:
            name = choose_columns(table.schema, part, settings).get("tags")
        except InputError:
            if part.format.startswith("json"):  # later rows may bring the column
                return False
            raise
        if name is None:
            break
        column = table[name].combine_chunks().drop_null()
        # A `label` in an image folder is one class.
        marks = cells.tag_marks(column, phrases=part.format == "imagefolder" and name == "label")
        tags = cells.tags(column, settings.tag_separator, marks or PUNCTUATION)
        if tags.null_count > pc.greater(tags.value_lengths(), 0).true_count:
            why = why_unreadable(name, column.filter(tags.is_null())[0])
            raise InputError(f"{part.location}: {why}; rename it, or choose another with --tags-column")
        return marks not in (None, SPACES)
    return False


def read_tables(part: Part, settings: ReadSettings) -> Iterator[pa.Table]:
    """Reads a part in the input's own columns. It must not be a live source: a Flickr search or a list of pages."""
    read = functools.partial(_READERS[part.format], part, settings)
    tables = json_files.with_one_schema(read, part.location) if part.format in ("json", "jsonl") else read()
    return (_with_usual_columns(table, settings) for table in tables) if part.format in _TABLES else tables


def _with_usual_columns(table: pa.Table, settings: ReadSettings) -> pa.Table:
    """Adds columns of the usual names to a table that has its tags or captions as another program keeps them."""
    table = hugging_face.name_classes(exiftool.name_roles(table, settings), settings)
    return hugging_face.gather_captions(table)


def read_part(
    part: Part, settings: ReadSettings, fetching: FetchSettings, searches: str | None = None
) -> Iterator[pa.RecordBatch]:
    """Yields batches of one schema: `ROWS`, then `embedding` or `data` if the input has it, then the user's columns.

    `searches` is a folder where a Flickr search may keep its progress.
    """
    with reading(part.location):
        if part.format == "flickr":
            tables, settings = flickr.read_search(part.location, searches), ReadSettings()
        elif part.format == "pages":
            has_urls = any(map(WEB.match, listed_pages(part, settings)))
            root = None if settings.allow_local_paths else part.root
            tables = web_pages.read_pages(listed_pages(part, settings), fetching, root, has_urls=has_urls)
            settings = ReadSettings()
        else:
            tables = read_tables(part, settings)
        yield from standardise(tables, part, settings)


def read_input(location: str, settings: ReadSettings, *, need_images: bool) -> Iterator[pa.RecordBatch]:
    """Reads the whole of an input other than the main one, in this process."""
    for part in find_parts(location, settings, need_images=need_images, main=False):
        yield from map(hide_logins, read_part(part, settings, FetchSettings()))


def listed_pages(part: Part, settings: ReadSettings) -> Iterator[str]:
    if WEB.match(part.location):
        yield part.location
        return
    settings = dataclasses.replace(settings, format="auto")
    for listing in (each for name in (part.location, *part.companions) for each in file_parts(name, settings)):
        for batch in read_part(listing, settings, FetchSettings()):
            yield from batch["uri"].drop_null().to_pylist()


def read_word_list(location: str, encoding: str = ReadSettings.encoding) -> list[str]:
    """Reads a file with one word or phrase a line, and returns each once, spelled as at its first appearance."""
    words: dict[str, str] = {}
    with reading(location), open_text(files.absolute(location), encoding) as lines:
        for line in lines:
            if word := line.replace("\ufeff", "").strip():
                words.setdefault(normalise(word), word)
    if not words:
        raise InputError(f"{location} has no words")
    return list(words.values())


def read_word_options(values: Sequence[str], encoding: str) -> list[str]:
    """Returns the words of a repeatable option, each of whose values is a word, or `@FILE` for a list of them."""
    values = [values] if isinstance(values, str) else values
    lists = (read_word_list(value[1:], encoding) if value.startswith("@") else [value.strip()] for value in values)
    return [word for words in lists for word in words if word]


@contextlib.contextmanager
def reading(location: str) -> Iterator[None]:
    """Turns the errors of reading `location` into an InputError that names it."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{location} does not exist") from None
    except (UnicodeDecodeError, UnicodeEncodeError) as error:
        raise InputError(f"the name {error.object[-200:]!r} in {location} is not UTF-8: rename it") from None
    except (OSError, pa.ArrowInvalid, pa.ArrowNotImplementedError, tarfile.TarError) as error:
        raise InputError(f"cannot read {location}: {' '.join(str(error).split())[:300]}") from None
