"""Tells the format of a file, or of a folder's worth of them, from names and first lines."""

import posixpath
import re

from ..features.pictures.extensions import IMAGE_EXTENSIONS, is_image
from ..store import files
from ..store.errors import InputError
from .formats import clip_retrieval, img2dataset, nuswide
from .formats.delimited import find_header, title_lines, yfcc_width
from .formats.image_folders import image_parts
from .formats.parquet import parquet_parts
from .parts import Part, file_part
from .settings import ReadSettings
from .text_files import extension, first_lines, open_bytes

_TABLES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".pq", ".tar")
_PAGES = (".html", ".htm", ".xhtml")
_NOTES = re.compile(r"(?i)(readme|licen[cs]e)(\.txt)?|\d+_stats\.json")
_URL = r"[a-zA-Z][\w+.-]+://"
_IMAGE = rf"(?i:\.(?:{IMAGE_EXTENSIONS}))"


def folder_parts(folder: str, found: list[files.File], settings: ReadSettings, need_images: bool) -> list[Part]:
    """Returns the parts of a folder's files, or of those that a glob matched."""
    names = [file.location for file in found]
    if settings.format == "images":
        return image_parts(folder, found)
    if settings.format == "pages" and (pages := [name for name in names if extension(name) in _PAGES]):
        return [file_part(name, "page") for name in pages]
    if parts := clip_retrieval.vector_parts(names) or ([] if need_images else nuswide.label_parts(names)):
        return parts
    if urls := [name for name in names if re.search(r"(?i)/nus-?wide[-_]urls\.txt$", name)]:
        return [nuswide.url_part(name) for name in urls]
    names = [name for name in names if not _NOTES.fullmatch(posixpath.basename(name))]
    shards = {name.removesuffix(".parquet") for name in names if re.search(r"/\d+\.parquet$", name)}
    if any(is_image(name) and posixpath.dirname(name) not in shards for name in names):
        return image_parts(folder, found)
    names = [
        name for name in names if posixpath.dirname(name) not in shards and name.removesuffix(".tar") not in shards
    ]
    for extensions in (_TABLES, _PAGES, (".txt", "")):
        if chosen := [name for name in names if extension(name) in extensions]:
            return [part for name in chosen for part in file_parts(name, settings)]
    return []


def file_parts(location: str, settings: ReadSettings) -> list[Part]:
    format = settings.format
    if extension(location) in _PAGES and format in ("auto", "pages"):
        return [file_part(location, "page")]
    if format == "pages":
        return [Part(location, None, "pages")]
    if format in ("auto", "nuswide"):
        if labels := nuswide.label_parts([location]):
            return labels
        format = _recognise(location, settings)
    if format == "images":
        return image_parts(posixpath.dirname(location), [files.File(location, 0, 0)])
    if format == "parquet":
        return img2dataset.shard_parts(location) or parquet_parts(location)
    return [nuswide.url_part(location) if format == "nuswide" else file_part(location, format)]


def _recognise(location: str, settings: ReadSettings) -> str:
    """Returns the name of a file's format, judged by its extension, its first bytes and its first lines."""
    suffix = extension(location)
    if is_image(location):
        return "images"
    if suffix == ".tar":
        return "img2dataset"
    with open_bytes(location) as stream:
        magic = stream.read(4)
    if magic == b"PAR1" or suffix in (".parquet", ".pq"):
        return "parquet"
    if magic in (b"PK\3\4", b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{location} is a workbook or a zip archive: save it as CSV, or unpack it")
    head = first_lines(location, settings.encoding)
    lines = [line for line in head if line.strip() and not line.startswith("#")]
    if not lines:
        return "urls"

    def mostly(pattern: str | re.Pattern[str]) -> bool:
        return 2 * sum(bool(re.match(pattern, line)) for line in lines) >= len(lines)

    if re.match(r'\s*(\{\s*("|$)|\[\s*([{"\]]|$))', lines[0]) or suffix in (".json", ".jsonl", ".ndjson"):
        one_a_line = lines[0].lstrip().startswith("{") and len(lines) > 1 and re.match(r"\{.*\}\s*$", lines[1])
        is_named_so = suffix in (".jsonl", ".ndjson") and not lines[0].lstrip().startswith("[")
        return "jsonl" if one_a_line or is_named_so else "json"
    if nuswide.URL_HEADER.match(lines[0]):
        return "nuswide"
    if yfcc_width(lines):
        return "yfcc100m"
    if header := find_header(head, settings):
        return "tsv" if header.delimiter == "\t" else "csv"
    if mostly(nuswide.TAG_LINE) or settings.format == "nuswide":
        return "nuswide-tags"
    lines = [line.rstrip() for line in lines[title_lines(lines) :]]
    if "://" in lines[0] or re.search(_IMAGE, lines[0]) or not re.search("[\t,;|]", lines[0]):
        if mostly(rf'[^\t]*\t"?{_URL}[^\t]*$|"?{_URL}[^\t]*\t[^\t]+$'):
            return "cc3m"
        if mostly(rf'\s*"?(?:{_URL}[^\t]*|[^\t,;]*{_IMAGE}"?)$') and not mostly(rf'.*{_IMAGE}"?[,;].|.*[,;] '):
            return "urls"
    return "tsv" if "\t" in lines[0] else "csv"
