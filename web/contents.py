"""Gathers what the report embeds, as plain data of bounded size. It does not import Beam.

The report holds some or all of the targets, and each with every keyword that the index lists it under. So the page
can answer any query exactly for the images that it holds, and knows when others are missing.
"""

import base64
import contextlib
import itertools
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import pyarrow.compute as pc
from more_itertools import interleave_longest, take, unique_everseen

from ..index.keywords import KeywordIndex
from ..index.lookups import Row, among, first_targets, reference_rows, target_rows
from ..pipelines.why import Sources, find_sources
from ..store.errors import InputError
from ..store.snapshot import Snapshot
from .describing import describe_image, describe_keywords, first_box
from .originals import Originals
from .overview import describe_run, summarise
from .thumbnails import View, make_thumbnails, view_of

_TILE, _SMALL, _PAGE = 240, 96, 480  # the longest side of a thumbnail
_EXPLAINED, _SOURCES = 24, 4  # how many of an image's keywords have reference images, and how many each has
_SAMPLE = 48  # images that are shown if none has a keyword


@dataclass(frozen=True)
class Limits:
    """Says how much the report holds at most."""

    images: int = 2000  # targets
    pairs: int = 300_000  # about how many rows of the keyword index those may have
    keywords: int = 300  # the commonest keywords, whose best hits are held if not all targets can be
    sources: int = 2000  # reference images
    boxes: int = 1000  # pictures of a box's surroundings
    pages: int = 200  # pictures of a box on its whole page


@dataclass
class _Gallery:
    """Collects the page's images and pictures, which the rest of its data names by number."""

    images: list[Row] = field(default_factory=list)
    numbers: dict[str, int] = field(default_factory=dict)
    views: list[View | None] = field(default_factory=list)

    def add(self, row: Row, side: int) -> int:
        if row["image_id"] not in self.numbers:
            self.numbers[row["image_id"]] = len(self.images)
            described = {name: value for name, value in describe_image(row).items() if value}
            self.images.append(described | {"picture": self.view(view_of(row, side))})
        return self.numbers[row["image_id"]]

    def view(self, view: View | None) -> int:
        self.views.append(view)
        return len(self.views) - 1


def gather_report(snapshot: Snapshot, limits: Limits) -> dict[str, Any]:
    gallery, data = _Gallery(), {"words": {"keywords": [], "dropped": []}, "likely": 0}
    if "keyword_index" in snapshot.manifest["files"]:
        index = KeywordIndex(snapshot, cached_groups=4)
        data = {"words": describe_keywords(index), "likely": index.likely}
        _add_targets(gallery, index, [row["keyword"] for row in data["words"]["keywords"]], limits)
    for row in () if gallery.images else first_targets(snapshot, _SAMPLE):
        gallery.add(row, _TILE)
    made = make_thumbnails(Originals(snapshot.out), [view for view in gallery.views if view])
    urls = {view: "data:image/webp;base64," + base64.b64encode(file).decode() for view, file in made.items()}
    return {
        **data,
        "overview": summarise(snapshot),
        "run": describe_run(snapshot),
        "images": gallery.images,
        "pictures": [view and urls.get(view) for view in gallery.views],
    }


def _add_targets(gallery: _Gallery, index: KeywordIndex, keywords: list[str], limits: Limits) -> None:
    """Adds targets, each with its `pairs`: lists of a keyword's number, the rank, the score and the evidence."""
    if not keywords:
        return
    snapshot, numbers = index.snapshot, {keyword: number for number, keyword in enumerate(keywords)}
    rows = _choose_targets(index, keywords, limits)
    for row in rows.values():
        gallery.images[gallery.add(row, _TILE)]["pairs"] = []
    table = snapshot.dataset("keyword_index")
    columns = [name for name in table.schema.names if name not in ("uri", "reverse_score")]
    pairs = table.to_table(columns, pc.field("image_id").isin(among(rows))).sort_by([("score", "descending")])
    pairs = pairs.to_pylist()
    evidence: dict[tuple[str, str], Row] = defaultdict(dict)
    for place, pair in enumerate(sorted(filter(first_box, pairs), key=lambda pair: pair["rank"])):
        row, box, own = rows[pair["image_id"]], pair["boxes"][0], evidence[pair["image_id"], pair["keyword"]]
        own["page"] = box["page"]
        if place < limits.boxes:
            own["close"] = gallery.view(view_of(row, _TILE, box, close=True))
        if place < limits.pages:
            own["whole"] = gallery.view(view_of(row, _PAGE, box))
    explained: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for pair in pairs:
        explained[pair["image_id"]].append((pair["image_id"], pair["keyword"]))
    asked = list(interleave_longest(*(own[:_EXPLAINED] for own in explained.values())))
    for key, sources in _add_sources(gallery, snapshot, asked, limits.sources).items():
        evidence[key]["sources"] = sources
    for pair in pairs:
        score = float(f"{pair['score']:.9g}")  # nine digits tell any two float32 apart
        own = [numbers[pair["keyword"]], pair["rank"], score, evidence[pair["image_id"], pair["keyword"]]]
        gallery.images[gallery.numbers[pair["image_id"]]]["pairs"].append(own)


def _choose_targets(index: KeywordIndex, keywords: list[str], limits: Limits) -> dict[str, Row]:
    """Returns all targets' rows if they fit, or else those of each common keyword's best hit, its second, and so on."""
    counts = index.snapshot.manifest["counts"]
    targets = counts["rows"][index.snapshot.targets]["ok"]
    most = min(limits.images, max(1, limits.pairs * targets // counts["pairs"]))
    if targets <= most:
        return {row["image_id"]: row for row in first_targets(index.snapshot, most)}
    common = keywords[: limits.keywords]
    top = 4 * most // len(common) + 1  # the lists overlap
    hits = {word: index.search(word, top=top)["image_id"].to_pylist() for word in sorted(common)}  # in the files' order
    return target_rows(index.snapshot, take(most, unique_everseen(interleave_longest(*map(hits.__getitem__, common)))))


def _add_sources(gallery: _Gallery, snapshot: Snapshot, pairs: list[tuple[str, str]], most: int) -> Sources:
    """Adds the reference images behind the pairs to the gallery, and returns their numbers there and their weights.

    At most `most` are added: every pair's weightiest image comes before any pair's second.
    """
    found: Sources = {}
    with contextlib.suppress(InputError):  # OUT/work is gone, or the snapshot is one of `tag`
        found = find_sources(snapshot, pairs, _SOURCES)
    keys = take(most, unique_everseen(key for key, _ in interleave_longest(*(found.get(pair, []) for pair in pairs))))
    numbers = {key: gallery.add(row, _SMALL) for key, row in reference_rows(snapshot, keys).items()}
    shown = {
        pair: [(numbers[key], round(weight, 3)) for key, weight in itertools.takewhile(lambda s: s[0] in numbers, each)]
        for pair, each in found.items()
    }
    return {pair: each for pair, each in shown.items() if each or not found[pair]}
