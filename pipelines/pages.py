"""What scanned pages add to the job: the user's word boxes, and a stage that renders keywords as exemplars."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, cast

import numpy as np
import pyarrow as pa

from ..crawl.sources import find_parts, read_part
from ..features import registry
from ..features.encoder import Encoded, Encoder
from ..features.settings import EncoderSettings
from ..store import files
from ..store.columns import pack, unpack
from ..store.errors import InputError
from ..store.images import Regions
from ..store.lists import lists, offsets_of, whole
from ..store.objects import put_object
from ..store.shards import Piece, read_shard
from ..store.work import Work
from .executor import Executor
from .model import open_described
from .read import Rows
from .settings import Settings
from .stage import Output, Reduction, Tally

if TYPE_CHECKING:  # It imports OpenCV, which photos do without.
    from ..features.words import WordEncoder

_SIDES = ("left", "top", "right", "bottom")


def for_pages(settings: Settings) -> Settings:
    """The settings that `--encoder words` implies. Any other encoder's are returned as they are."""
    encoding, mining = settings.encoding, settings.mining
    if not encoding.finds_words:
        if encoding.font or encoding.boxes:
            raise InputError("--font and --boxes need --encoder words")
        return settings
    if mining.method not in ("auto", "reverse"):
        raise InputError(f"--encoder words works with --method reverse only, not {mining.method}")
    return replace(
        settings,
        mining=replace(mining, method="reverse"),
        encoding=replace(encoding, font=tuple(map(files.absolute, encoding.font))),
        pictures=replace(settings.pictures, stored_side=65_000),  # A scaled-down page is illegible.
    )


def check_pages(rows: Rows, listed: list[str] | None, settings: Settings) -> None:
    """Fail before the pages are encoded."""
    if rows.length:
        raise InputError("--encoder words needs the pages' images, but the input has an embedding column")
    if not rows.tagged and not listed:
        raise InputError("--encoder words needs --vocabulary, or tagged word images as the reference")
    check_renderable([] if rows.tagged or settings.mining.exemplars else listed or [], settings.encoding)


def check_renderable(keywords: list[str], encoding: EncoderSettings) -> None:
    from ..features.word_rendering import open_fonts, why_not_rendered

    fonts = open_fonts(encoding.font)
    for keyword in keywords:
        if reason := why_not_rendered(keyword, fonts):
            raise InputError(f"the keyword {keyword!r} cannot be rendered: {reason}")


def store_boxes(work: Work, members: list[Piece], settings: Settings) -> Piece | None:
    """The rows of `--boxes`, gathered by image and keyed by its content."""
    if (location := settings.encoding.boxes) is None:
        return None
    images = read_shard(members, columns=["key", "image_id", "uri"]).to_pydict()
    by_id, by_uri = (dict(zip(images[name], images["key"], strict=True)) for name in ("image_id", "uri"))
    found: dict[int, set[tuple[int, ...]]] = defaultdict(set)
    for part in find_parts(location, settings.reading, need_images=False, main=False):
        for batch in read_part(part, settings.reading, settings.fetching):
            for row in batch.rename_columns([name.strip().lower() for name in batch.schema.names]).to_pylist():
                box = _box(row, location)
                if (key := by_uri.get(row["uri"]) if row["uri"] else by_id.get(row["id"])) is not None:
                    found[key].add(box)
    if not found:
        raise InputError(f"no row of {location} has the path, URL or id of one of the pages")
    boxes = np.array([box for own in found.values() for box in sorted(own)], np.int32)
    offsets = np.cumsum([0, *map(len, found.values())])
    return work.put_keyed("boxes", pa.table({"key": list(found), "boxes": lists(offsets, pack(boxes))}))


def _box(row: dict, location: str) -> tuple[int, ...]:
    if missing := [side for side in _SIDES if side not in row]:
        raise InputError(f"{location} has no column {missing[0]}; a box needs {', '.join(_SIDES)}")
    typed = [1 if row.get("page") in (None, "") else row["page"], *(row[side] for side in _SIDES)]
    try:
        page, left, top, right, bottom = (round(float(value)) for value in typed)
        if page >= 1 and left < right and top < bottom and max(page, right, bottom, -left, -top) < 2**31:
            return page - 1, left, top, right, bottom
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(
        f"{location}: {row['uri'] or row['id']} has the box {typed[1:]} on page {typed[0]}; "
        "give pixels with left < right and top < bottom, and count pages from 1"
    )


def read_boxes(piece: Piece) -> dict[int, np.ndarray]:
    table = read_shard([piece])
    boxes = np.split(unpack(whole(table["boxes"]).flatten(), np.int32), offsets_of(table["boxes"])[1:-1])
    return dict(zip(table["key"].to_pylist(), boxes, strict=True))


def encode_in_boxes(encoder: Encoder, pictures: list[bytes], boxes: list[np.ndarray | None]) -> Encoded:
    if all(own is None for own in boxes):
        return encoder.encode(pictures)
    return cast("WordEncoder", encoder).encode(pictures, boxes)


@dataclass(eq=False)
class RenderKeywords(Reduction):
    """Tasks are `range`s of words. Rendered exemplars join those that tagged word images gave."""

    words: Piece
    encoding: EncoderSettings
    font_stamps: list[str]  # so that a changed font file is rendered again
    listed: bool
    title = "Rendering keywords"

    def perform(self, task: range, tally: Tally) -> dict[int, np.ndarray]:
        from ..features.word_rendering import open_fonts, render, why_not_rendered

        words, fonts = open_described(self.work, self.words), open_fonts(self.encoding.font)
        encoder, found = cast("WordEncoder", registry.load(self.encoding)), {}
        for word in task:
            name, tagged = words.names[word], words.exemplars.take(np.array([word])).vectors
            drawn = []
            if (words.indexed[word] or not self.listed) and not why_not_rendered(name, fonts):
                drawn = render(name, fonts)
            elif words.indexed[word] and not len(tagged):
                check_renderable([name], self.encoding)
            found[word] = np.vstack([tagged, encoder.describe(drawn)])
            tally.add(1)
        return found

    def merge(self, partials: list[dict[int, np.ndarray]]) -> dict[int, np.ndarray]:
        return {word: vectors for partial in partials for word, vectors in partial.items()}

    def finish(self, merged: dict[int, np.ndarray]) -> Output:
        words, vectors = open_described(self.work, self.words), [merged[word] for word in sorted(merged)]
        exemplars = Regions.of(vectors)
        words = replace(words, exemplars=exemplars, indexed=words.indexed | (not self.listed), written=True)
        return Output({"words": [put_object(self.work, "words", words)]})


def render_keywords(executor: Executor, words: Piece, encoding: EncoderSettings, listed: bool) -> Piece:
    count, workers = len(open_described(executor.work, words).names), executor.runner.workers
    stage = RenderKeywords(executor.work, words, encoding, [files.stamp(path) for path in encoding.font], listed)
    return executor.run(stage, [range(first, count, workers) for first in range(workers)], count)[0].pieces["words"][0]
