"""Reads the response headers that matter to a crawler: opt-outs, Retry-After and cache validators."""

import re
import time
from collections.abc import Iterable, Mapping
from email.utils import mktime_tz, parsedate_tz

from yarl import URL

from ..store.hashes import digest

AGENT = "tagmine"

OPT_OUTS = {"noindex", "noimageindex", "none", "noai", "noimageai"}
_DIRECTIVES_WITH_VALUES = {"max-image-preview", "max-snippet", "max-video-preview", "unavailable_after"}
_CONDITIONS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}
_PREFIX = re.compile(r"\s*([a-z][\w.-]*|\*)\s*:")


def opt_out(robots_tags: Iterable[str]) -> str | None:
    """Returns the X-Robots-Tag directive that opts out, if any. A bot's name applies to the rest of its header."""
    for header in robots_tags:
        applies = True
        for part in header.lower().split(","):
            prefix = _PREFIX.match(part)
            if prefix and prefix[1] not in _DIRECTIVES_WITH_VALUES | OPT_OUTS:
                applies, part = prefix[1] in (AGENT, "*"), part[prefix.end() :]
            words = re.sub(r"[\w-]+\s*:\s*\S*", "", part).replace(";", " ").split()
            if applies and (found := OPT_OUTS.intersection(words)):
                return min(found)
    return None


def retry_after(header: str, date: str = "") -> float | None:
    """Returns the seconds that a Retry-After header asks to wait, or None if it cannot be read.

    A date is read against the server's own Date header, since its clock may differ from ours.
    """
    if re.fullmatch(r"\s*[0-9]+(\.[0-9]*)?\s*", header):
        return float(header)
    until = _timestamp(header)
    return None if until is None else max(0.0, until - (_timestamp(date) or time.time()))


def _timestamp(text: str) -> float | None:
    try:
        parts = parsedate_tz(text)
        return mktime_tz(parts) if parts else None
    except ValueError, OverflowError:
        return None


def validators_of(url: URL, headers: Mapping[str, str]) -> str | None:
    """Packs a response's ETag and Last-Modified into one string for `conditions`, or returns None if it has neither."""
    values = [headers.get(name, "") for name in _CONDITIONS]
    values = [value if re.fullmatch(r"[ -~]{,200}", value) else "" for value in values]
    return "\n".join([_url_hash(url), *values]) if any(values) else None


def conditions(url: URL, validators: str | None) -> dict[str, str]:
    """Returns the headers of a conditional request.

    There are none if the `validators` came from another URL, as when a redirect now leads somewhere else.
    """
    url_hash, *values = (validators or "").split("\n")
    if not values or url_hash != _url_hash(url):
        return {}
    return {name: value for name, value in zip(_CONDITIONS.values(), values, strict=True) if value}


def _url_hash(url: URL) -> str:
    return digest(url.raw_host, url.port, url.raw_path_qs)[:8]
