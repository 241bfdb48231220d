"""Reads the user's own word boxes on scanned pages."""

from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import numpy as np
import pyarrow as pa

from ..features.encoders.encoder import Encoded, Encoder
from ..sources.inputs import read_input
from ..sources.settings import ReadSettings
from ..store.columns import pack, unpack
from ..store.errors import InputError
from ..store.lists import lists, offsets_of, whole
from ..store.shards import Piece, read_shard
from ..store.work import Work

if TYPE_CHECKING:  # It imports OpenCV, which photos do without.
    from .encoder import WordEncoder

_SIDES = ("left", "top", "right", "bottom")


@dataclass(frozen=True)
class GivenBoxes:
    location: str
    boxes: list[tuple[str | None, str | None, tuple[int, ...]]]  # each with its page's URI and id


def read_given_boxes(location: str, reading: ReadSettings) -> GivenBoxes:
    """Reads the rows of `--boxes`."""
    boxes = [
        (row["uri"], row["id"], _box(row, location))
        for batch in read_input(location, reading, need_images=False)
        for row in batch.rename_columns([name.strip().lower() for name in batch.schema.names]).to_pylist()
    ]
    return GivenBoxes(location, boxes)


def store_boxes(work: Work, members: list[Piece], given: GivenBoxes) -> Piece:
    """Stores the boxes, gathered by image and keyed by its content."""
    images = read_shard(members, columns=["key", "image_id", "uri"]).to_pydict()
    by_id, by_uri = (dict(zip(images[name], images["key"], strict=True)) for name in ("image_id", "uri"))
    found: dict[int, set[tuple[int, ...]]] = defaultdict(set)
    for uri, image_id, box in given.boxes:
        if (key := by_uri.get(uri) if uri else by_id.get(image_id)) is not None:
            found[key].add(box)
    if not found:
        raise InputError(f"no row of {given.location} has the path, URL or id of one of the pages")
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
    except TypeError, ValueError, OverflowError:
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
