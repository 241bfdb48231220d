"""Reads a Flickr search, such as `flickr:tiger,lion?licence=4,11&from=2020-01-01&to=2020-12-31&limit=5000`."""

import datetime
import itertools
import math
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any
from urllib.parse import parse_qsl, unquote_plus

import pyarrow as pa
from more_itertools import chunked

from ...crawl.urls import WEB
from ...mining.vocabulary import everyday
from ...store.errors import InputError, RunError
from ..parts import ERROR, STATUS, Part
from .flickr_api import call
from .flickr_pages import PER_PAGE, Photo, photos_between
from .flickr_replies import SavedReplies

_LICENCES = (
    "All rights reserved|CC BY-NC-SA 2.0|CC BY-NC 2.0|CC BY-NC-ND 2.0|CC BY 2.0|CC BY-SA 2.0|CC BY-ND 2.0|"
    "No known copyright restrictions|United States Government work|CC0 1.0|Public Domain Mark 1.0|"
    "CC BY 4.0|CC BY-SA 4.0|CC BY-ND 4.0|CC BY-NC 4.0|CC BY-NC-SA 4.0|CC BY-NC-ND 4.0"
)
_LICENCE_NAMES = {str(number): name for number, name in enumerate(_LICENCES.split("|"))}
_TEXTS = ["id", "url", "caption", "licence", "owner", "page_url", "owner_name", STATUS, ERROR]
_SCHEMA = pa.schema(
    [("tags", pa.list_(pa.string())), ("uploaded", pa.timestamp("s", "UTC")), *((n, pa.string()) for n in _TEXTS)]
)


@dataclass(frozen=True)
class Search:
    keywords: tuple[str, ...]
    licences: str | None
    start: int  # upload times in seconds, both inclusive
    end: int
    limit: int | None  # photos for each keyword

    @staticmethod
    def parse(location: str, now: int | None = None) -> Search:
        words, _, query = location.removeprefix("flickr:").partition("?")
        keywords = tuple(dict.fromkeys(filter(None, (unquote_plus(word).strip() for word in words.split(",")))))
        given = {name.replace("license", "licence"): value for name, value in parse_qsl(query, True)}
        if not keywords:
            raise InputError(f"{location} has no keywords: write them as in flickr:tiger,lion")
        for name, value in given.items():
            form = {"licence": r"\d+(,\d+)*", "from": ".+", "to": ".+", "limit": r"[1-9]\d{0,9}"}.get(name)
            if form is None or not re.fullmatch(form, value):
                raise InputError(f"cannot use {name}={value}: write as in licence=4,5&from=2020-01-31&to=…&limit=500")
        start = _midnight(given.get("from", "2004-01-01"))
        end = _midnight(given["to"]) + 86_399 if "to" in given else now or int(time.time())
        if start > end:
            raise InputError(f"{location} ends before it starts")
        return Search(keywords, given.get("licence"), start, end, int(given["limit"]) if "limit" in given else None)


def _midnight(date: str) -> int:
    try:
        return int(datetime.datetime.strptime(date, "%Y-%m-%d").replace(tzinfo=datetime.UTC).timestamp())
    except ValueError:
        raise InputError(f"{date} is not a date such as 2020-01-31") from None


def search_parts(location: str) -> list[Part]:
    """Checks a search and returns it as a single part, so that one task alone keeps to the hourly limit."""
    Search.parse(location)
    return [Part(location, None, "flickr")]


def read_search(location: str, folder: str | None = None) -> Iterator[pa.Table]:
    """Yields a search's rows. Its replies are kept in any `folder` meanwhile, and a later call takes them up."""
    saved = SavedReplies(folder, location)
    search = Search.parse(location, saved.began)

    def ask(query: dict[str, Any]) -> dict[str, Any]:
        try:
            return saved.get(query, lambda: call(query))
        except RunError as error:
            advice = "; the same command will go on from there" if folder and seen else ""
            raise RunError(f"{error}{advice}") from None

    seen: set[str] = set()
    for keyword in search.keywords:
        query = {"tags": keyword, "sort": "date-posted-desc"} | (
            {"license": search.licences} if search.licences else {}
        )
        photos = photos_between(ask, query, search.start, search.end, search.limit or math.inf)
        yield from map(to_table, chunked(itertools.islice(_unseen(photos, seen), search.limit), 10 * PER_PAGE))
    saved.forget()


def _unseen(photos: Iterator[Photo], seen: set[str]) -> Iterator[Photo]:
    for photo in photos:
        if photo["id"] not in seen:
            seen.add(photo["id"])
            yield photo


def top_photos(word: str, count: int) -> list[str]:
    """Returns the URLs of the photos, up to 500, that Flickr finds most relevant to a word."""
    photos = call({"text": word, "sort": "relevance", "per_page": min(count, PER_PAGE)})["photo"]
    return [url for url in map(_url, photos) if url][:count]


def _url(photo: Photo) -> str | None:
    if url := photo.get("url_m"):
        return url if WEB.match(url) else None
    if photo.keys() >= {"server", "secret"}:
        return f"https://live.staticflickr.com/{photo['server']}/{photo['id']}_{photo['secret']}.jpg"
    return None


def licence_name(number: str) -> str:
    return _LICENCE_NAMES.get(number, f"Flickr licence {number}")


def _tags(text: str) -> list[str]:
    """Gives everyday phrases their spaces back, which Flickr strips from a tag."""
    return [_spaced().get(tag, tag) for tag in text.split()]


@cache
def _spaced() -> dict[str, str]:
    names = [name for entry in everyday.entries() for name in (entry.name, *entry.aliases)]
    spaced = {name.replace(" ", "") + end: name + end for name in names if " " in name for end in ("", "s")}
    return spaced | {name: name for name in names if " " not in name}


def to_table(photos: list[Photo]) -> pa.Table:
    rows = [
        {
            "id": str(photo["id"]),
            "url": _url(photo),
            "tags": _tags(str(photo.get("tags", ""))),
            "caption": str(photo.get("title", "")),
            "licence": licence_name(str(photo["license"])) if "license" in photo else None,
            "owner": photo.get("owner"),
            "page_url": photo.get("owner") and f"https://www.flickr.com/photos/{photo['owner']}/{photo['id']}",
            "owner_name": str(photo.get("ownername", "")) or None,
            "uploaded": int(photo["dateupload"]) if photo.get("dateupload") else None,
            STATUS: photo.get(STATUS),
            ERROR: photo.get(ERROR),
        }
        for photo in photos
    ]
    return pa.Table.from_pylist(rows, _SCHEMA)
