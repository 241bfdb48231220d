"""Answers the server's questions about one snapshot, as plain data. It knows no HTTP, and does not import Beam."""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from urllib.parse import urlencode

import pyarrow as pa
import pyarrow.compute as pc

from ..index.keywords import KeywordIndex
from ..index.lookups import Row, hash_prefix, image_columns
from ..mining.auto.audit import VERDICTS
from ..mining.auto.explain import explain
from ..model.published import open_published
from ..pipelines.search import Found, Searcher
from ..store.columns import images_of
from ..store.errors import InputError
from ..store.hashes import content_keys
from ..store.shards import Shard, read_shard
from ..store.snapshot import Snapshot
from ..store.text.spelling import lowered, word_key
from .describing import describe_image, describe_keywords, first_box
from .originals import Originals
from .overview import describe_run, summarise
from .sorted_copy import SortedCopy
from .thumbnails import has_picture, make_thumbnails, view_of

SIZES = {"small": 128, "tile": 320, "large": 1024}  # the longest side of a picture
_COUNTED = 10_000  # the hits of several words are counted this far
_DEEPEST_RANK = 10_000  # of a ranking by text or by likeness, which has no end of its own


class NotFound(InputError):
    """Reports that the snapshot has no such image or picture."""


class Window(NamedTuple):
    """Names one page of a list."""

    offset: int
    limit: int

    @property
    def end(self) -> int:
        return self.offset + self.limit


class Library:
    """Opens each part of a snapshot when it is first needed, and keeps it. Threads may share it."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self.index, self._searcher = snapshot, KeywordIndex(snapshot), Searcher(snapshot)
        self._originals = Originals(snapshot.out)
        self._find = functools.lru_cache(1 << 16)(self.index.find)
        self._kept: dict[Any, Any] = {}
        self._locks: dict[Any, threading.Lock] = {}

    def warm(self) -> None:
        """Opens now what browsing needs."""
        self._images()
        self.keywords()
        self._pairs()

    def overview(self) -> Row:
        return summarise(self.snapshot) | {"has_audit": bool(self.snapshot.manifest["counts"].get("tags"))}

    def keywords(self) -> Row:
        return self._once("keywords", lambda: describe_keywords(self.index))

    def run(self) -> Row:
        return self._once("run", lambda: describe_run(self.snapshot))

    def query(self, words: Sequence[str], window: Window, **how: Any) -> Row:
        """Returns a page of `KeywordIndex.search`, with the `total` or, if that is large, what it is `at_least`."""
        hits = self.index.search(words, top=window.end + 1, **how)
        if len(hits) <= window.end:
            return self._page(hits, window) | {"total": len(hits)}
        counts = self._once("counts", lambda: {row["keyword"]: row["images"] for row in self.keywords()["keywords"]})
        if len(words) == 1 and words[0] in counts and not (how["exclude"] or how["min_score"]):
            return self._page(hits, window) | {"total": counts[words[0]]}
        total = self.index.count(words, most=(most := max(_COUNTED, window.end + 1)), **how)
        return self._page(hits, window) | ({"total": total} if total < most else {"at_least": most})

    def search(self, text: str, window: Window, min_score: float | None) -> Row:
        return self._ranking(lambda top: self._searcher.text(text, top, min_score), window)

    def similar(self, image_id: str, window: Window) -> Row:
        self.target(image_id)
        return self._ranking(lambda top: self._searcher.like(image_id, top), window)

    def image(self, image_id: str) -> Row:
        """Describes an image, with the audit of its tags and, if it is a target, all its keywords, best first."""
        row = self._row(image_id)
        audit = self._copy("tag_audit", "image_id").rows([image_id]) if self._has_audit else pa.table({"image_id": []})
        image = self._card(row, "large") | {"audit": audit.drop_columns("image_id").to_pylist(), "keywords": None}
        if row["collection"] == self.snapshot.targets:
            image["keywords"] = [self._keyword(pair) for pair in self._pairs_of(image_id)]
        return image

    def why(self, image_id: str, words: Sequence[str], top: int) -> Row:
        """Lists the reference images behind each of a target's keywords, as `tagmine why` does."""
        if "reference" not in self.snapshot.manifest["inputs"]:
            raise InputError("A model does not name its reference images, and this index was made by `tagmine tag`.")
        [key] = content_keys(pa.array([self.target(image_id)["sha256"]])).tolist()
        keywords = [self.index.keyword(word) for word in words]
        published = self._once("published", lambda: open_published(self.snapshot))
        context = self._once("context", published.context)
        numbers = self._once("numbers", lambda: {name: number for number, name in enumerate(context.words.names)})
        target = images_of(read_shard(published.targets, Shard(key, key)), len(numbers))
        [supports] = explain(target, [[numbers[keyword] for keyword in keywords]], context)
        prefixes = [hash_prefix(key) for keys, _ in supports for key in keys[:top].tolist()]
        rows = self._copy("images", "sha256", "reference").rows(prefixes, are_prefixes=True)
        by_key = dict(zip(content_keys(rows["sha256"]).tolist(), rows.to_pylist(), strict=True))
        found = []
        for keyword, (keys, weights) in zip(keywords, supports, strict=True):
            pairs = zip(keys[:top].tolist(), weights.tolist(), strict=False)
            sources = [self._card(by_key[key], "small") | {"weight": weight} for key, weight in pairs]
            found.append({"keyword": keyword, "sources": sources})
        return {"keywords": found}

    def audit(self, verdict: str, tag: str, window: Window) -> Row:
        """Returns a page of the tags with one verdict, the surest first. `tag` also finds its keyword's aliases."""
        if verdict not in VERDICTS:
            raise InputError(f"the verdict must be one of {', '.join(VERDICTS)}")
        if not self._has_audit:
            return {"hits": [], "more": False, "total": 0}
        rows = self._copy("tag_audit", "verdict").rows([verdict])
        if tag:
            keyword = self.index.find(tag)
            same = [row["spellings"] for row in self.keywords()["keywords"] if row["keyword"] == keyword]
            keys = {word_key(form) for form in (tag, *(form for own in same for form in own))}
            forms = [form for form in rows["tag"].unique().to_pylist() if word_key(form) in keys]
            rows = rows.filter(pc.is_in(rows["tag"], pa.array(forms, pa.string())))
        surest = "ascending" if verdict == "wrong" else "descending"
        order = [("picture_score", surest), ("image_id", "ascending"), ("tag", "ascending")]
        best = rows.take(pc.select_k_unstable(rows, window.end + 1, order)) if len(rows) else rows
        return self._page(best, window) | {"total": len(rows)}

    def picture(self, image_id: str, size: str, keyword: str | None) -> bytes:
        """Returns an image as WebP. If a keyword has a box on it, that is drawn, and only `large` shows all around."""
        if size not in SIZES:
            raise InputError(f"the size must be one of {', '.join(SIZES)}")
        pairs = self._pairs_of(image_id) if keyword else []
        box = next((first_box(pair) for pair in pairs if pair["keyword"] == keyword), None)
        view = view_of(self._row(image_id), SIZES[size], box, close=size != "large")
        if not (view and (made := make_thumbnails(self._originals, [view]))):
            raise NotFound(f"{image_id!r} has no picture, or its file has changed since the run")
        return made[view]

    def target(self, image_id: str) -> Row:
        """Returns a target's row of `images/`."""
        if (row := self._row(image_id))["collection"] != self.snapshot.targets:
            raise NotFound(f"{image_id!r} is a reference image, and not a target")
        return row

    def spelled(self, word: str) -> str:
        """Returns the index's spelling of a word or, if it is no keyword, the spelling that it would have as a tag."""
        return self._find(word) or lowered(word)

    def cards(self, hits: list[Row]) -> list[Row]:
        """Adds to each hit what `images/` says of its `image_id`, if anything, and the address of its picture."""
        rows, cards = self._rows([hit["image_id"] for hit in hits]), []
        for hit in hits:
            card = hit | self._card(rows[hit["image_id"]], "tile") if hit["image_id"] in rows else hit
            if box := first_box(hit):
                card |= {"page": box["page"], "picture": _picture_url(hit["image_id"], "tile", box["keyword"])}
            cards.append(card)
        return cards

    def _page(self, hits: pa.Table, window: Window) -> Row:
        return {"hits": self.cards(hits[window.offset : window.end].to_pylist()), "more": len(hits) > window.end}

    def _ranking(self, find: Callable[[int], Found], window: Window) -> Row:
        found = find(min(window.end + 1, _DEEPEST_RANK))
        end = f"A ranking ends after {_DEEPEST_RANK:,} images." if window.end >= _DEEPEST_RANK else None
        return self._page(found.images, window) | {"note": " ".join(filter(None, [found.note, end])) or None}

    def _card(self, row: Row, size: str) -> Row:
        return describe_image(row) | {"picture": _picture_url(row["image_id"], size) if has_picture(row) else None}

    def _keyword(self, pair: Row) -> Row:
        keyword = {name: pair[name] for name in ("keyword", "rank", "score")}
        if box := first_box(pair):
            close, whole = (_picture_url(pair["image_id"], size, pair["keyword"]) for size in ("tile", "large"))
            keyword |= {"page": box["page"], "close": close, "whole": whole}
        return keyword

    def _row(self, image_id: str) -> Row:
        if not (row := self._rows([image_id]).get(image_id)):
            raise NotFound(f"the index has no image {image_id!r}")
        return row

    def _rows(self, ids: Sequence[str]) -> dict[str, Row]:
        """Returns each id's row of `images/`: the targets' one, if it is in the reference too."""
        rows = self._images().rows(ids).sort_by("collection").to_pylist()
        return {row["image_id"]: row for row in rows}

    def _pairs_of(self, image_id: str) -> list[Row]:
        return self._pairs().rows([image_id]).sort_by([("score", "descending")]).to_pylist()

    @property
    def _has_audit(self) -> bool:
        return "tag_audit" in self.snapshot.manifest["files"]

    def _images(self) -> SortedCopy:
        return self._copy("images", "image_id")

    def _pairs(self) -> SortedCopy:
        return self._copy("keyword_index", "image_id")

    def _copy(self, table: str, column: str, collection: str | None = None) -> SortedCopy:
        """Returns a table for look-ups by a column. Of `images/` it holds the readable rows, of any `collection`."""

        def copy() -> SortedCopy:
            dataset, wanted = self.snapshot.dataset(table), None
            columns = [name for name in dataset.schema.names if name not in ("uri", "reverse_score")]
            if table == "images":
                columns, wanted = image_columns(self.snapshot), pc.field("status") == "ok"
                wanted &= pc.field("collection") == collection if collection else pc.scalar(True)
            scanner = dataset.scanner(columns, wanted, batch_readahead=1, fragment_readahead=2)
            return SortedCopy(scanner.projected_schema, scanner.to_batches(), column)

        return self._once((table, column, collection), copy)

    def _once[T](self, name: Any, make: Callable[[], T]) -> T:
        with self._locks.setdefault(name, threading.Lock()):
            if name not in self._kept:
                self._kept[name] = make()
            return self._kept[name]


def _picture_url(image_id: str, size: str, keyword: str | None = None) -> str:
    return "/api/picture?" + urlencode({"id": image_id, "size": size} | ({"keyword": keyword} if keyword else {}))
