"""Checks, reads and encodes the pictures, vectors and tags of rows that are dicts, just as the job does."""

import io
import os
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from more_itertools import divide
from PIL import Image, ImageOps

from ..crawl.urls import WEB
from ..features.encoders.encoder import Encoded
from ..features.encoders.settings import EncoderSettings
from ..features.pictures.loading import load_file, load_original
from ..features.pictures.settings import PictureSettings
from ..mining.vocabulary.terms import image_terms
from ..sources import cells
from ..store import files
from ..store.errors import InputError
from ..store.hashes import vector_hash
from ..store.process import cores
from ..store.records import Loaded
from . import encoders

Row = Mapping[str, Any]
Picture = bytes | bytearray | memoryview | str | os.PathLike[str] | Image.Image
_CHUNK = 8  # pictures that a thread takes at once


def _named(row: Row, field: str) -> str:
    return os.fspath(name) if isinstance(name := row.get(field), str | os.PathLike) else ""


def url_to_fetch(row: Row) -> str | None:
    """Returns the web address in a row's `path` or else `url`, unless it has a picture or a vector, or has failed."""
    location = (_named(row, "path") or _named(row, "url")).strip()
    is_settled = has_failed(row) or row.get("data") is not None or has_vector(row)
    return location if WEB.match(location) and not is_settled else None


def has_vector(row: Row) -> bool:
    return row.get("embedding") is not None and not has_failed(row)


def has_failed(row: Row) -> bool:
    """Checks whether an earlier step gave up on the row. A `status` without an `error` is the user's own field."""
    return row.get("status") not in (None, "ok") and bool(row.get("error"))


def load_picture(row: Row, pictures: PictureSettings, copies: bool) -> Loaded:
    """Checks a row's picture. The result's `data` is what the job would encode: the file, or its small copy."""
    data, path = row.get("data"), _named(row, "path")
    if has_failed(row):
        return Loaded("", row["status"], row["error"])
    if isinstance(data, Mapping):  # as in Hugging Face's data sets
        data = data.get("bytes")
    if isinstance(data, Image.Image):
        try:
            data = _file_of(data)
        except (OSError, ValueError) as error:
            return Loaded("", "unreadable", str(error))
    if isinstance(data, bytes | bytearray | memoryview):
        loaded = load_original("", bytes(data), pictures, copies=copies)
        return replace(loaded, sha256=loaded.sha256 and (_known_hash(row) or loaded.sha256))
    if data is not None:
        return Loaded("", "not_an_image", f"the data is of type {type(data).__name__}, not bytes")
    if not path and not _named(row, "url"):
        return Loaded("", "no_url", "the row names no image")
    with suppress(InputError):
        if path:  # never the `url`: a list from the web must not be able to name this machine's files
            return load_file(files.absolute(path), pictures, copies=copies, keep=True)
    return Loaded("", "unsupported_scheme", "give a file as `path`; only the Beam transforms fetch, and only http(s)")


def _known_hash(row: Row) -> str | None:
    """Returns the hash of the original file, if an earlier step read it. The row's `data` may be only a small copy."""
    found = row.get("sha256") if row.get("status") == "ok" else None
    return found if isinstance(found, str) and re.fullmatch("[0-9a-f]{64}", found) else None


def _file_of(image: Image.Image) -> bytes:
    """Returns the file that an image came from if it is still unread, and so unchanged, or else a lossless one."""
    source = getattr(image, "fp", None)
    if source and getattr(image, "tile", None) and not image.tell():
        position = source.tell()
        source.seek(0)
        data = source.read()
        source.seek(position)
        return data
    ImageOps.exif_transpose(image).save(file := io.BytesIO(), "TIFF", compression="raw")
    return file.getvalue()


def given_vectors(rows: Sequence[Row]) -> list[np.ndarray]:
    try:
        return [np.asarray(row["embedding"], np.float32).ravel() for row in rows]
    except (TypeError, ValueError):
        raise InputError("a row has an embedding that is not a list of numbers") from None


def usable_vectors(
    rows: Sequence[Row], vectors: list[np.ndarray], *, by_picture: bool
) -> tuple[list[Loaded], Encoded | None]:
    """Returns each row's outcome, and the vectors that are ok.

    An image is identified by its vector's hash or, with `by_picture`, by its picture's where the row has that.
    """
    outcomes = [
        Loaded("", "ok", sha256=(by_picture and _known_hash(row)) or vector_hash(vector))
        if vector.any() and np.isfinite(vector).all()
        else Loaded("", "no_embedding", "the embedding is blank, all zeros, or not finite")
        for row, vector in zip(rows, vectors, strict=True)
    ]
    good = [vector for vector, outcome in zip(vectors, outcomes, strict=True) if outcome.status == "ok"]
    return outcomes, Encoded(np.array(good)) if good else None


def own_words(rows: Sequence[Row]) -> tuple[pa.Array, pa.ListArray | None]:
    """Returns each row's caption and, if any row has words, the terms of each one's `tags` and `caption`.

    Tags are a list, or text that commas or semicolons divide.
    """

    def texts(name: str, between: str) -> list[str]:
        values = (row.get(name) for row in rows)
        listed = (value if isinstance(value, list | tuple | np.ndarray) else [value] for value in values)
        return [between.join(item for item in items if isinstance(item, str)).strip() for items in listed]

    captions, tags = texts("caption", "\n"), texts("tags", ";")
    column = pa.array(captions, pa.string())
    if not any(captions) and not any(tags):
        return column, None
    return column, image_terms(cells.tags(pa.array(tags, pa.string()), None, phrases=True), column)


@dataclass(frozen=True)
class RowEncoder:
    encoding: EncoderSettings  # resolved
    pictures: PictureSettings

    def encode(self, rows: Sequence[Row]) -> tuple[list[Loaded], Encoded | None]:
        """Encodes rows on every core. Returns each row's outcome, and the vectors of those that are ok, if any is."""
        chunks = [list(chunk) for chunk in divide(max(min(len(rows), cores()), len(rows) // _CHUNK, 1), rows)]
        if len(chunks) == 1:
            done = [self._encode(chunks[0])]
        else:
            with ThreadPoolExecutor(cores()) as threads:
                done = list(threads.map(self._encode, chunks))
        encoded = [part for _, part in done if part is not None]
        return [item for loaded, _ in done for item in loaded], Encoded.stacked(encoded) if encoded else None

    def _encode(self, rows: list[Row]) -> tuple[list[Loaded], Encoded | None]:
        copies = not self.encoding.needs_originals(self.pictures.stored_side)
        loaded = [load_picture(row, self.pictures, copies) for row in rows]
        good = [item.data for item in loaded if item.data is not None]
        encoded = encoders.load(self.encoding).encode(good) if good else None
        if encoded and not np.isfinite(encoded.vectors).all():
            raise encoders.not_finite(self.encoding)
        return [replace(item, data=None) for item in loaded], encoded
