"""Reads photos' sidecar files. One that cannot be read is left out, and its photo's row says why."""

import contextlib
import posixpath
from dataclasses import dataclass, field
from typing import Any

from more_itertools import map_reduce

from ..settings import ReadSettings
from .description import LARGEST, BadMetadata, Description
from .heads import Head
from .json_sidecars import is_takeout, parse_record, read_download, read_own
from .texts import read_texts
from .xmp import read_xmp


@dataclass(slots=True)
class Sidecar:
    said: Description = field(default_factory=Description)
    tags: Any = None  # those of a JSON file, as a cell that is yet to be read
    columns: dict[str, Any] = field(default_factory=dict)
    keys: tuple[str, ...] = ()  # all of a JSON file's
    error: str | None = None


def read_sidecar(location: str, image: str, settings: ReadSettings) -> Sidecar:
    """Reads a sidecar. The text of a `.txt` is left in its caption, for `settle_texts`."""
    stem, suffix = posixpath.splitext(location.lower())
    try:
        data = _contents(location)
        if suffix == ".xmp":
            return Sidecar(read_xmp(data)[0])
        text = _decode(data, settings.encoding)
        if suffix != ".json":
            return Sidecar(Description(caption=text.strip() or None))
        record = parse_record(text)
        is_own = stem == posixpath.splitext(image.lower())[0] and not is_takeout(record)
        return Sidecar(*(read_own if is_own else read_download)(record, settings), keys=tuple(record))
    except BadMetadata as bad:
        return Sidecar(error=f"{posixpath.basename(location)} {bad}")


def settle_texts(sidecars: list[tuple[str, Sidecar]], kind: str) -> None:
    """Turns the captions of those `.txt` sidecars into tags that are lists of them."""
    texts = ((location, own) for location, own in sidecars if own.said.caption and location.lower().endswith(".txt"))
    for folder in map_reduce(texts, lambda item: posixpath.dirname(item[0]), lambda item: item[1]).values():
        for own, said in zip(folder, read_texts([own.said.caption or "" for own in folder], kind), strict=True):
            own.said = said


def _contents(location: str) -> bytes:
    try:
        with contextlib.closing(Head(location)) as head:
            data = head.read(0, 1 << 16)
            if len(data) == 1 << 16:
                data = head.read(0, LARGEST)
    except OSError as error:
        raise BadMetadata(f"cannot be read: {error.strerror or error}") from None
    if len(data) == LARGEST:
        raise BadMetadata(f"has over {LARGEST >> 20} MB")
    if not data and not location.lower().endswith((".txt", ".caption")):  # a tagger that found nothing leaves those
        raise BadMetadata("is empty")
    return data


def _decode(data: bytes, encoding: str) -> str:
    with contextlib.suppress(UnicodeError):
        if "\0" not in (text := data.decode(encoding)):
            return text
    raise BadMetadata(f"is not {encoding.removesuffix('-sig')} text: save it as UTF-8, or give --encoding")
