"""Puts the page together from its markup, its style and its scripts."""

import base64
import hashlib
import json
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

_SCRIPTS = ("elements.js", "words.js", "image.js", "run.js", "page.js")  # they follow the source of data, as one module


class Page(NamedTuple):
    html: str
    policy: str  # its Content-Security-Policy


def make_page(data: dict[str, Any] | None) -> Page:
    """Returns the report's page, with its data inside, or for None the page that asks the server."""
    source = "embedded.js" if data else "served.js"
    reach = "img-src data:" if data else "img-src 'self' data:; connect-src 'self'"
    style, script = _asset("page.css"), "\n".join(map(_asset, (source, *_SCRIPTS)))
    policy = (
        f"default-src 'none'; {reach}; style-src '{_hash(style)}'; script-src '{_hash(script)}'; "
        "base-uri 'none'; form-action 'none'"
    )
    text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")  # so that no text can end its element
    return Page(Template(_asset("page.html")).substitute(style=style, script=script, policy=policy, data=text), policy)


def _asset(name: str) -> str:
    return (Path(__file__).with_name("assets") / name).read_text("utf-8")


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
