"""Turns URLs as people type them into URLs as a browser sends them."""

import re
import socket
from contextlib import suppress
from functools import lru_cache
from urllib.parse import quote

from yarl import URL

from .download import Failure

WEB = re.compile(r"(?i)https?://")
_PARTS = re.compile(r"(https?://[^/?#\\]*)([^?#]*)\??([^#]*)", re.IGNORECASE)
_SCHEME = re.compile(r"(?!https?:)([a-z][a-z0-9+.-]*):", re.IGNORECASE)
_ANY_SCHEME = re.compile(r"https?:|[a-z][a-z0-9+.-]*:/|data:", re.IGNORECASE)  # `File:a.jpg` is a relative path
_SLASHES = re.compile(r"^(https?:)/+", re.IGNORECASE)
_HOST_NAME = re.compile(r"([\w-]{1,63}\.)*[\w-]{1,63}\.?|[0-9a-f.]*:[0-9a-f:.]+", re.ASCII)
_PLAIN = re.compile(r"[\w/.=&-]*", re.ASCII)
_LONE_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")
_MAX_LENGTH = 16_384
_PLACEHOLDER = re.compile(
    r"((photo|image|img|picture)[-_]?(unavailable|not[-_]?(available|found)|removed|deleted|missing)[\w-]*"
    r"|unavailable|not[-_]?(available|found)|removed|deleted|placeholder|no[-_]?(image|photo)([-_]available)?)"
    r"\.(png|gif|jpe?g|webp)",
    re.IGNORECASE,
)


def parse(text: str) -> URL:
    """Parses an http or https URL, or raises Failure.

    It escapes what needs it and nothing else, since a signed URL breaks if its own escapes are rewritten.
    """
    if len(text) > _MAX_LENGTH:
        raise Failure("bad_url", f"the URL is longer than {_MAX_LENGTH:,} characters")
    text = text.strip()
    parts = _PARTS.match(text)
    if not parts:
        if scheme := _SCHEME.match(text):
            raise Failure("unsupported_scheme", f"only http and https are fetched, not {scheme[1]}")
        raise Failure("bad_url", "the URL does not start with http:// or https://")
    try:
        path = _escaped(parts[2].replace("\\", "/")) or "/"
        return _site(parts[1]).join(URL.build(path=path, query_string=_escaped(parts[3]), encoded=True))
    except ValueError as error:
        raise Failure("bad_url", str(error)) from error


def redirected(source: URL, location: str) -> URL:
    """Returns the URL that a Location header names. `urljoin` would drop a slash from `fit/https://host/a.jpg`."""
    if location.startswith("//"):
        location = f"{source.scheme}:{location}"
    if _ANY_SCHEME.match(location):
        return parse(_SLASHES.sub(r"\1//", location))
    if location.startswith("#"):
        return source
    folder = source.raw_path.rpartition("/")[0] + "/"
    start = {"/": "", "?": source.raw_path}.get(location[:1], folder)
    return parse(f"{source.scheme}://{source.raw_authority}{start}{location}")


def host_of(url: str) -> str:
    """Returns the name that per-host limits apply to: the host, with any unusual port, or "" if the URL has none."""
    parts = _PARTS.match(url.strip())
    try:
        return (_site(parts[1]).host_port_subcomponent or "") if parts else ""
    except ValueError:
        return ""


def login_name(url: str) -> str:
    """Returns the user name of a URL that has a login."""
    return re.split("[:@]", url.partition("://")[2], maxsplit=1)[0]


def is_placeholder(source: URL, target: URL) -> bool:
    """Tells whether a redirect leads to a host's stock picture for photos that are gone."""
    return source.raw_name != target.raw_name and bool(_PLACEHOLDER.fullmatch(target.raw_name))


def _escaped(text: str) -> str:
    if _PLAIN.fullmatch(text):
        return text
    return quote(_LONE_PERCENT.sub("%25", text), safe="%/:?@!$&'()*+,;=[]", errors="surrogateescape")


@lru_cache(maxsize=16_384)
def _site(text: str) -> URL:
    try:
        site = URL(text)
    except IndexError as error:  # yarl's answer to brackets before an empty host
        raise ValueError("the URL has no host") from error
    name = site.raw_host or ""
    if len(name) > 254 or not _HOST_NAME.fullmatch(name):
        raise ValueError(f"{name!r} is not a host name")
    with suppress(OSError):  # 2130706433, 0x7f.1 and 0177.0.0.1 all spell 127.0.0.1.
        site = site.with_host(socket.inet_ntoa(socket.inet_aton(name.rstrip("."))))
    return site.with_port(None) if site.is_default_port() else site
