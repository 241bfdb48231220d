"""Checks and encodes the pictures of rows that are dicts, just as the job does."""

import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import numpy as np
from more_itertools import divide
from PIL import Image, ImageOps

from ..features.encoders.encoder import Encoded
from ..features.encoders.settings import EncoderSettings
from ..features.pictures.loading import load_file, load_original
from ..features.pictures.settings import PictureSettings
from ..store import files
from ..store.errors import InputError
from ..store.process import cores
from ..store.records import Loaded
from . import encoders
from .rows import Row, has_failed, known_hash, picture_of, text

_CHUNK = 8  # pictures that a thread takes at once


class RowEncoder:
    """Holds a loaded encoder, so a later change to its files does not change its vectors."""

    def __init__(self, encoding: EncoderSettings, pictures: PictureSettings) -> None:
        """`encoding` must be resolved."""
        encoders.uses_gpu(encoding)  # which refuses a device that cannot be had
        self.encoding, self.pictures, self._encoder = encoding, pictures, encoders.load(encoding)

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
        encoded = self._encoder.encode(good) if good else None
        if encoded and not np.isfinite(encoded.vectors).all():
            raise encoders.not_finite(self.encoding)
        return [replace(item, data=None) for item in loaded], encoded


def load_picture(row: Row, pictures: PictureSettings, copies: bool) -> Loaded:
    """Checks a row's picture. The result's `data` is what the job would encode: the file, or its small copy."""
    if has_failed(row):
        return Loaded("", row["status"], row["error"])
    data, path = picture_of(row)
    if isinstance(data, Image.Image):
        try:
            original = _unread_file(data)
            copies &= bool(original) or max(data.size) > 2 * pictures.stored_side  # raw pixels are many bytes
            data = original or _lossless_file(data)
        except Exception as error:  # Pillow raises nearly every built-in type
            return Loaded("", "unreadable", str(error) or "the image's file is closed")
    if isinstance(data, bytes | bytearray | memoryview):
        loaded = load_original("", bytes(data), pictures, copies=copies)
        return replace(loaded, sha256=loaded.sha256 and (known_hash(row) or loaded.sha256))
    if data is not None:
        return Loaded("", "not_an_image", f"the data is of type {type(data).__name__}, not bytes")
    if not path and not text(row, "url"):
        return Loaded("", "no_url", "the row names no image")
    with suppress(InputError):
        if path:  # never the `url`: a list from the web must not be able to name this machine's files
            return load_file(files.absolute(path), pictures, copies=copies, keep=True)
    return Loaded("", "unsupported_scheme", "give a file as `path`; only the Beam transforms fetch, and only http(s)")


def _unread_file(image: Image.Image) -> bytes | None:
    """Returns the file that an image was opened from, if its pixels are still unread, and so unchanged."""
    source = getattr(image, "fp", None)
    if not source or not getattr(image, "tile", None) or image.tell():
        return None
    position = source.tell()
    source.seek(0)
    data = source.read()
    source.seek(position)
    return data


def _lossless_file(image: Image.Image) -> bytes:
    upright = ImageOps.exif_transpose(image)
    (upright.convert("RGBA") if upright.has_transparency_data else upright).save(
        file := io.BytesIO(), "TIFF", compression="raw"
    )
    return file.getvalue()
