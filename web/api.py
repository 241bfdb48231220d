"""Defines the server's JSON API, which docs/review.md describes: one function for each path under /api/."""

from collections.abc import Callable
from dataclasses import dataclass

from ..index.lookups import Row
from ..store.errors import InputError
from .library import Library, Window
from .marks import Marks

_LIMIT, _HIGHEST_LIMIT = 60, 1000


@dataclass(frozen=True)
class Question:
    """Holds a request's fields, each with all its values, and what is needed to answer it."""

    fields: dict[str, list[str]]
    library: Library
    marks: Marks

    def every(self, name: str) -> list[str]:
        return self.fields.get(name, [])

    def text(self, name: str, default: str | None = None) -> str:
        if (value := next(iter(self.every(name)), default)) is None:
            raise InputError(f"the field {name} is missing")
        return value

    def whole(self, name: str, default: int, least: int, most: int) -> int:
        text = self.text(name, str(default))
        if not (text.isdecimal() and len(text) < 20 and least <= int(text) <= most):
            raise InputError(f"{name} must be a whole number from {least:,} to {most:,}")
        return int(text)

    def window(self) -> Window:
        return Window(self.whole("offset", 0, 0, 10**9), self.whole("limit", _LIMIT, 1, _HIGHEST_LIMIT))

    def min_score(self) -> float | None:
        try:
            return float(self.text("min_score")) if "min_score" in self.fields else None
        except ValueError:
            raise InputError("min_score must be a number") from None


def _query(asked: Question) -> Row:
    how = {"match_any": bool(asked.whole("any", 0, 0, 1)), "exclude": asked.every("not")}
    return asked.library.query(asked.every("word"), asked.window(), min_score=asked.min_score(), **how)


def _why(asked: Question) -> Row:
    asked.text("keyword")  # at least one is needed
    return asked.library.why(asked.text("id"), asked.every("keyword"), asked.whole("top", 12, 1, _HIGHEST_LIMIT))


def _corrections(asked: Question) -> Row:
    return {"file": asked.marks.location, "corrections": asked.marks.standing(asked.library, asked.every("id"))}


def _corrected(asked: Question) -> Row:
    rows, window = asked.marks.standing(asked.library, []), asked.window()
    hits, note = asked.library.cards(rows[window.offset : window.end]), f"They are kept in {asked.marks.location}."
    return {"hits": hits, "more": len(rows) > window.end, "total": len(rows), "note": note}


def correct(asked: Question) -> Row:
    return asked.marks.add(asked.library, asked.text("image_id"), asked.text("keyword"), asked.text("verdict"))


Answer = Callable[[Question], Row | bytes]
READS: dict[str, Answer] = {
    "overview": lambda asked: asked.library.overview(),
    "run": lambda asked: asked.library.run(),
    "keywords": lambda asked: asked.library.keywords(),
    "query": _query,
    "search": lambda asked: asked.library.search(asked.text("text"), asked.window(), asked.min_score()),
    "similar": lambda asked: asked.library.similar(asked.text("id"), asked.window()),
    "image": lambda asked: asked.library.image(asked.text("id")),
    "why": _why,
    "audit": lambda asked: asked.library.audit(asked.text("verdict", "wrong"), asked.text("tag", ""), asked.window()),
    "picture": lambda asked: asked.library.picture(
        asked.text("id"), asked.text("size", "tile"), asked.text("keyword", "")
    ),
    "corrections": _corrections,
    "corrected": _corrected,
}
