"""Reads images and captions from web pages, which are saved on disk or fetched politely from a list."""

import contextlib
import itertools
import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote, unquote, urljoin, urlsplit

import pyarrow as pa
from more_itertools import chunked
from selectolax.lexbor import LexborHTMLParser

from ...crawl.download import Download, Request
from ...crawl.fetch import fetch
from ...crawl.headers import OPT_OUTS
from ...crawl.settings import FetchSettings
from ...crawl.urls import WEB
from ...store import files
from ..confinement import OUTSIDE, WHY_OUTSIDE, folder_test
from ..parts import ERROR, STATUS, Part
from ..settings import ReadSettings
from ..text_files import open_bytes
from .page_blocks import described_images
from .page_nesting import is_too_deep

LARGEST_PAGE = 8 << 20
_SCHEMA = pa.schema([(name, pa.string()) for name in ("url", "caption", "licence", "page_url", STATUS, ERROR)])

Row = dict[str, Any]


def read_saved_page(part: Part, settings: ReadSettings) -> Iterator[pa.Table]:
    yield pa.Table.from_pylist(_saved_rows(part.location, None if settings.allow_local_paths else part.root), _SCHEMA)


def read_pages(
    locations: Iterable[str], fetching: FetchSettings, root: str | None, *, has_urls: bool
) -> Iterator[pa.Table]:
    """Yields a row for each image of each page, or one row that says why a page gave none.

    If the list `has_urls`, it may name saved pages only under `root`.
    """
    may_open = folder_test(root) if root and has_urls else lambda _: True
    for group in map(dict.fromkeys, chunked(locations, 10_000)):
        saved = (
            _saved_rows(location, root) if may_open(location) else _failure(location, OUTSIDE, WHY_OUTSIDE)
            for location in group
            if not WEB.match(location)
        )
        fetched = fetch([Request(location) for location in group if WEB.match(location)], fetching, _fetched_rows)
        rows = itertools.chain.from_iterable(itertools.chain(saved, fetched))
        for batch in chunked(rows, 5000):
            yield pa.Table.from_pylist(batch, _SCHEMA)


def _failure(page: str, status: str, error: str | None) -> list[Row]:
    return [{"page_url": page, STATUS: status, ERROR: f"{page}: {error}"}]


def _saved_rows(location: str, root: str | None) -> list[Row]:
    """Returns the rows of a saved page. With a `root`, the page may show only files that lie there or beside itself."""
    if not files.exists(location):
        return _failure(location, "not_found", "no such page")
    with open_bytes(location) as stream:
        rows = _rows(stream.read(LARGEST_PAGE + 1), location, None)
    may_open = folder_test(root, posixpath.dirname(location)) if root else lambda _: True
    for row in rows:
        if "url" in row and not WEB.match(row["url"]) and not may_open(row["url"]):
            row |= {STATUS: OUTSIDE, ERROR: WHY_OUTSIDE}
    return rows


def _fetched_rows(download: Download) -> list[Row]:
    if download.status != "ok":
        return _failure(download.uri, download.status, download.error)
    kind = download.content_type or "text/html"
    if "html" not in kind.lower():
        return _failure(download.uri, "not_a_page", f"its type is {kind}")
    charset = re.search(r"(?i)charset=\"?([\w-]+)", kind)
    return _rows(download.body or b"", download.url, charset[1] if charset else None)


def _rows(content: bytes, location: str, charset: str | None) -> list[Row]:
    if len(content) > LARGEST_PAGE:
        return _failure(location, "too_large", f"the page is over {LARGEST_PAGE >> 20} MB")
    html: str | bytes = content
    if charset:
        with contextlib.suppress(LookupError, UnicodeError):
            html = content.decode(charset, "replace")
    if is_too_deep(html):
        return _failure(location, "too_large", "the page's elements are nested too deeply")
    page = LexborHTMLParser(html, encoding=isinstance(html, bytes))
    robots = " ".join(meta.attrs.sget("content") for meta in page.css("meta[name=robots i], meta[name=tagmine i]"))
    if WEB.match(location) and (refused := OPT_OUTS & set(re.findall(r"[\w-]+(?::\s*[\w-]+)?", robots.lower()))):
        return _failure(location, "opted_out", f"its robots meta tag says {min(refused)}")
    base, licence = (
        node.attrs.sget("href") if (node := page.css_first(selector)) else ""
        for selector in ("base[href]", ":is(a, link)[rel~=license]")
    )
    shared = {"page_url": location, "licence": licence and _resolve(location, base, licence)}
    found = dict.fromkeys((_resolve(location, base, address), words) for address, words in described_images(page))
    rows = [{"url": uri, "caption": words, **shared} for uri, words in found if uri]
    return rows or _failure(location, "no_images", "the page shows no image outside its navigation")


def _resolve(page: str, base: str, address: str) -> str | None:
    """Resolves an address on a page to a web URL or, only for a saved page, to a file.

    Returns None if it is neither.
    """
    try:
        if WEB.match(page) or WEB.match(base):
            url = urljoin(urljoin(page, base) if WEB.match(page) else base, address).partition("#")[0]
            return url if WEB.match(url) else None
        if address.startswith("//") or urlsplit(address).scheme:
            url = urljoin("https://", address).partition("#")[0]
            return url if WEB.match(url) else None
        scheme, mark, path = page.rpartition("://")
        url = urljoin(urljoin("file:///" + quote(path.lstrip("/")), base), address.replace("\\", "/"))
        path = posixpath.normpath(unquote(urlsplit(url).path))
        return scheme + mark + path.lstrip("/") if mark else path
    except ValueError:
        return None
