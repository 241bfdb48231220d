"""Gathers what the report shows, as plain data of bounded size. It does not import Beam."""

import contextlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow.compute as pc

from ..crawl.urls import WEB, host_of
from ..index.keywords import KeywordIndex, spellings
from ..index.lookups import Row, among, annotations_of, reference_rows, scan, target_rows
from ..pipelines.why import Sources, find_sources
from ..store.errors import InputError
from ..store.logins import without_logins
from ..store.schemas import IMAGES
from ..store.snapshot import Snapshot
from ..store.work import Work
from .thumbnails import View, make_thumbnails

_LARGE, _SMALL, _PAGE = 240, 96, 480  # the longest side of a thumbnail
_OWN_KEYWORDS, _SOURCES, _RELATED, _EXAMPLES = 10, 4, 8, 3
_ALIASES = 20
_FAILURES = 50_000  # rows that are read to tell why each host failed
_LONGEST_TEXT, _LONGEST_URL = 200, 600


@dataclass(frozen=True)
class Limits:
    """Says how much the report holds at most."""

    keywords: int = 300  # the commonest keywords, which have pictures
    named: int = 5000  # keywords that the search box knows
    hits: int = 48  # hits of one keyword
    pictures: int = 1200  # pictures of all the hits
    sources: int = 2000  # reference images


@dataclass
class _Gallery:
    """Collects the page's images and pictures, which the rest of its data names by number."""

    images: list[Row] = field(default_factory=list)
    views: list[View] = field(default_factory=list)

    def add(self, row: Row, side: int, box: Row | None = None) -> int:
        texts = {name: _clip(row.get(name)) for name in ("image_id", "uri", "caption", "owner", "licence")}
        tags = [_clip(tag, 40) for tag in (row.get("tags") or [])[:12]]
        link = _link(row.get("page_url")) or _link(row["uri"])
        image = {**texts, "tags": tags, "link": link, "picture": self.view(row, side, box, close=True)}
        self.images.append({name: value for name, value in image.items() if value is not None})
        return len(self.images) - 1

    def view(self, row: Row, side: int, box: Row | None = None, close: bool = False) -> int | None:
        if not (row["uri"] and row.get("sha256")):
            return None
        view = View(row["uri"], row["sha256"], side)
        if box:
            view = view._replace(
                page=box["page"], box=(box["left"], box["top"], box["right"], box["bottom"]), close=close
            )
        self.views.append(view)
        return len(self.views) - 1


def gather_report(snapshot: Snapshot, limits: Limits) -> dict[str, Any]:
    manifest, gallery = snapshot.manifest, _Gallery()
    mined = _mined(snapshot, gallery, limits) if "keyword_index" in manifest["files"] else {"keywords": []}
    if not gallery.images:
        rows = itertools.islice(_rows(snapshot, IMAGES.names, pc.field("status") == "ok"), limits.hits)
        mined["sample"] = [gallery.add(row, _LARGE) for row in rows]
    thumbnails = make_thumbnails(Work(snapshot.out), gallery.views)
    urls = {url: number for number, url in enumerate(dict.fromkeys(url for url, _ in thumbnails.values()))}
    pictures = {view: (urls[url], box) for view, (url, box) in thumbnails.items()}
    run = {name: manifest.get(name) for name in ("published", "inputs", "counts", "timings", "encoder", "method")}
    return {
        **mined,
        "name": snapshot.out.rpartition("/")[2],
        "run": run,
        "failures": _failures(snapshot),
        "images": gallery.images,
        "pictures": [pictures.get(view) for view in gallery.views],
        "urls": list(urls),
    }


def _mined(snapshot: Snapshot, gallery: _Gallery, limits: Limits) -> dict[str, Any]:
    index = KeywordIndex(snapshot, cached_groups=4)
    named = index.keywords().slice(0, limits.named).to_pylist()
    counts, aliases = ({row["keyword"]: row[column] for row in named} for column in ("images", "aliases"))
    shown = list(counts)[: limits.keywords]
    found = {word: index.search(word, top=limits.hits).to_pylist() for word in sorted(shown)}  # in the files' order
    found = _within_budget({word: found[word] for word in shown}, limits.pictures)
    rows = target_rows(snapshot, {hit["image_id"] for hits in found.values() for hit in hits})

    numbers: dict[str, int] = {}
    scores: dict[str, dict[str, float]] = defaultdict(dict)
    listed: dict[str, list[Row]] = defaultdict(list)
    for word, hit in _in_turn(found):
        name, box = hit["image_id"], next(iter(hit.get("boxes", [])), None)
        row, scores[name][word] = rows[name], hit["score"]
        if name not in numbers:
            numbers[name] = gallery.add(row, _LARGE, box)
        listed[word].append({"image": numbers[name], "score": round(hit["score"], 3)})
        if box:
            pictures = {"close": gallery.view(row, _LARGE, box, close=True), "whole": gallery.view(row, _PAGE, box)}
            listed[word][-1] |= {"page": box["page"], **pictures}
    for row in annotations_of(snapshot, numbers).to_pylist():
        scores[row["image_id"]][row["keyword"]] = row["score"]
    pairs = [
        (name, word) for name, own in scores.items() for word in sorted(own, key=own.__getitem__)[::-1][:_OWN_KEYWORDS]
    ]
    sources = _sources(snapshot, gallery, pairs, limits.sources)
    for name, word in pairs:
        keyword = {"word": _clip(word), "score": round(scores[name][word], 3), "sources": sources.get((name, word))}
        gallery.images[numbers[name]].setdefault("keywords", []).append(keyword)

    related = _related(snapshot, shown)
    keywords = [
        {
            "word": _clip(word),
            "images": count,
            "spellings": [*spellings(word[:_LONGEST_TEXT]), *aliases[word][:_ALIASES]],
        }
        | ({"hits": listed[word], "related": related[word]} if listed[word] else {})
        for word, count in counts.items()
    ]
    return {"keywords": keywords, "all_keywords": len(index.keywords())}


def _in_turn(found: dict[str, list[Row]]) -> Iterator[tuple[str, Row]]:
    """Yields every keyword's best hit, then every keyword's second, and so on."""
    for hits in itertools.zip_longest(*found.values()):
        yield from ((word, hit) for word, hit in zip(found, hits, strict=True) if hit)


def _within_budget(found: dict[str, list[Row]], pictures: int) -> dict[str, list[Row]]:
    """Shortens the keywords' lists of hits to fit a budget of pictures.

    A list ends at its first hit that cannot have a picture, so that no rank is skipped.
    """
    kept: dict[str, list[Row]] = {word: [] for word in found}
    seen, ended = set(), set()
    for word, hit in _in_turn(found):
        shown = hit["image_id"], *(box["page"] for box in hit.get("boxes", [])[:1])
        cost = (1 + 3 * (shown not in seen)) if hit.get("boxes") else int(shown not in seen)  # a page is large
        if word in ended or cost > pictures:
            ended.add(word)
        else:
            pictures -= cost
            seen.add(shown)
            kept[word].append(hit)
    return kept


def _sources(snapshot: Snapshot, gallery: _Gallery, pairs: list[tuple[str, str]], most: int) -> Sources:
    """Adds the reference images behind the pairs to the gallery, and returns their numbers there and their weights.

    At most `most` are added: every pair's weightiest image comes before any pair's second.
    """
    found: Sources = {}
    with contextlib.suppress(InputError):  # OUT/work is gone, or the snapshot is one of `tag`
        found = find_sources(snapshot, pairs, _SOURCES)
    turns = itertools.zip_longest(*(found.get(pair, []) for pair in pairs))
    keys = list(dict.fromkeys(source[0] for turn in turns for source in turn if source))[:most]
    numbers = {key: gallery.add(row, _SMALL) for key, row in reference_rows(snapshot, keys).items()}
    shown = {pair: [(numbers[key], round(w, 3)) for key, w in each if key in numbers] for pair, each in found.items()}
    return {pair: each for pair, each in shown.items() if each or not found[pair]}


def _related(snapshot: Snapshot, words: list[str]) -> dict[str, list[str]]:
    wanted = pc.field("word").isin(among(words)) & pc.field("other").isin(among(words))
    related: dict[str, list[str]] = defaultdict(list)
    for row in snapshot.dataset("word_correlations").to_table(["word", "other"], wanted).to_pylist():  # best first
        if row["other"] != row["word"] and len(related[row["word"]]) < _RELATED:
            related[row["word"]].append(row["other"])
    return related


def _failures(snapshot: Snapshot) -> dict[str, Any]:
    hosts = snapshot.manifest["counts"]["failing_hosts"]
    reasons: dict[str, Counter[str]] = {host: Counter() for host in hosts}
    examples: dict[str, list[Row]] = defaultdict(list)
    failed = _rows(snapshot, ["image_id", "uri", "status", "error"], pc.field("status") != "ok")
    for row in itertools.islice(failed, _FAILURES):
        reasons.get(host_of(row["uri"] or ""), Counter())[row["status"]] += 1
        if len(examples[row["status"]]) < _EXAMPLES:
            examples[row["status"]].append({name: _clip(row[name]) for name in ("image_id", "uri", "error")})
    by_host = [
        {"host": _clip(host), "rows": rows, "reasons": reasons[host].most_common()} for host, rows in hosts.items()
    ]
    return {"hosts": by_host, "examples": examples}


def _rows(snapshot: Snapshot, columns: list[str], wanted: pc.Expression) -> Iterator[Row]:
    for batch in scan(snapshot, columns, wanted):
        for start in range(0, len(batch), 1024):
            yield from batch.slice(start, 1024).to_pylist()


def _clip(text: str | None, most: int = _LONGEST_TEXT) -> str | None:
    text = text and without_logins(text)  # a snapshot of format 1 may hold logins
    return text[: most - 1] + "…" if text and len(text) > most else text or None


def _link(url: str | None) -> str | None:
    return without_logins(url) if url and len(url) <= _LONGEST_URL and WEB.match(url) else None
