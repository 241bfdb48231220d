"""Turns images and keywords into the plain data that the page shows, alike for the report and the server."""

from collections import defaultdict
from typing import Any

import pyarrow.compute as pc

from ..crawl.urls import WEB
from ..index.keywords import KeywordIndex
from ..index.lookups import Row, among
from ..store.logins import without_logins
from ..store.text.spelling import spellings

_TAGS, _LONGEST_TEXT = 100, 1000
_RELATED, _WITH_RELATED = 8, 2000  # how many related keywords the commonest keywords have, and how many have any


def describe_image(row: Row) -> Row:
    """Describes a row of `images/`. A text that is cut ends in an ellipsis, and `more_tags` counts the tags cut."""
    tags = row["tags"] or []
    return {
        "image_id": row["image_id"],
        **{name: clip(row[name]) for name in ("uri", "caption", "owner", "licence")},
        "link": _link(row["page_url"]) or _link(row["uri"]),
        "tags": [clip(tag) for tag in tags[:_TAGS]],
        "more_tags": len(tags[_TAGS:]),
        "duplicate_of": row.get("duplicate_of"),
    }


def describe_keywords(index: KeywordIndex) -> dict[str, Any]:
    """Lists the keywords, commonest first, and the dropped tags, each with the spellings that a query may use."""
    keywords = index.keywords().to_pylist()
    related = _related(index, [row["keyword"] for row in keywords])
    for row in keywords:
        forms = (form for name in (row["keyword"], *row["aliases"]) for form in spellings(name))
        row |= {"spellings": list(dict.fromkeys(forms)), "related": related[row["keyword"]]}
    dropped = [{"tag": tag, "reason": reason, "spellings": spellings(tag)} for tag, reason in index.dropped().items()]
    return {"keywords": keywords, "dropped": dropped}


def _related(index: KeywordIndex, words: list[str]) -> dict[str, list[str]]:
    wanted = pc.field("word").isin(among(words[:_WITH_RELATED])) & pc.field("other").isin(among(words))
    related: dict[str, list[str]] = defaultdict(list)
    for row in index.snapshot.dataset("word_correlations").to_table(["word", "other"], wanted).to_pylist():
        if row["other"] != row["word"] and len(related[row["word"]]) < _RELATED:  # the closest come first
            related[row["word"]].append(row["other"])
    return related


def first_box(pair: Row) -> Row | None:
    """Returns the best box of a hit or a row of the keyword index, if it has any."""
    return next(iter(pair.get("boxes") or []), None)


def clip(text: str | None) -> str | None:
    text = text and without_logins(text)  # a snapshot of format 1 may hold logins
    return text[: _LONGEST_TEXT - 1] + "…" if text and len(text) > _LONGEST_TEXT else text or None


def _link(url: str | None) -> str | None:
    return without_logins(url) if url and len(url) <= _LONGEST_TEXT and WEB.match(url) else None
