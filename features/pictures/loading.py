"""Turns an image file's bytes into its record, in the same way for files, downloads and pictures in a manifest."""

import hashlib
import os
from dataclasses import replace

from ...store import files
from ...store.records import Loaded
from .bad_image import BadImage
from .examine import Copying, Examined, examine
from .fingerprint import of_bytes
from .settings import WHOLE, PictureSettings
from .verdicts import judged_stamp

LARGEST_FILE = 1 << 30


def is_file(uri: str) -> bool:
    return uri.startswith("/") or not files.is_local(uri)


def load_bytes(uri: str, data: bytes, settings: PictureSettings) -> Loaded:
    """Checks bytes that cannot be read again. The record holds them or, if they are over --stored-side, a copy."""
    return _loaded(uri, data, settings, Copying(settings.stored_side, settings.stored_side))


def load_original(uri: str, data: bytes, settings: PictureSettings, *, copies: bool) -> Loaded:
    """Checks a file's bytes. The record holds them or, with `copies`, a small copy of a camera's photo.

    Decoding such a photo again would cost as much as encoding it.
    """
    side = settings.stored_side
    return _loaded(uri, data, settings, Copying(side, 2 * side) if copies else None, is_editable=True)


def file_stamp(uri: str, settings: PictureSettings, *, copies: bool) -> str | None:
    """Returns text that changes whenever `load_file` would give another record, or None if the file is not found."""
    side = settings.stored_side if copies or settings.stored_side == WHOLE else 0
    try:
        return f"{files.stamp(uri)}-{settings.max_pixels}-{side}"
    except OSError, ValueError:
        return None


def load_file(uri: str, settings: PictureSettings, *, copies: bool, keep: bool = False) -> Loaded:
    """Reads and checks a file, as `load_original` does. The record holds the file itself only if asked to `keep` it.

    A file that could not be opened has no stamp.
    """
    stamp = file_stamp(uri, settings, copies=copies)
    try:
        if stamp and files.is_local(uri) and not os.path.isfile(uri):
            return Loaded(uri, "unreadable", "not a regular file")
        with files.open_input(uri) as stream:
            if stream.size() > LARGEST_FILE:
                return Loaded(uri, "too_large", f"the file is over {LARGEST_FILE:,} bytes", stamp=stamp)
            loaded = load_original(uri, stream.read(), settings, copies=copies)
            stamp = judged_stamp(stamp) if stamp and loaded.status != "ok" else stamp
            return replace(loaded, stamp=stamp, data=loaded.data if keep or loaded.side else None)
    except FileNotFoundError, NotADirectoryError:
        return Loaded(uri, "not_found", "no such file")
    except (OSError, ValueError) as error:
        return Loaded(uri, "unreadable", str(error))


def _loaded(
    uri: str, data: bytes, settings: PictureSettings, copying: Copying | None, *, is_editable: bool = False
) -> Loaded:
    try:
        found = examine(data, settings.max_pixels, copying, all_pages=settings.stored_side == WHOLE)
    except BadImage as bad:
        return Loaded(uri, bad.status, str(bad))
    return Loaded(
        *(uri, "ok", None, hashlib.sha256(data).hexdigest(), found.width, found.height),
        side=settings.stored_side if found.copy else None,
        data=found.copy or data,
        fingerprint=_fingerprint(found) if is_editable else None,
    )


def _fingerprint(found: Examined) -> int | None:
    """Returns the fingerprint of what the encoder will see, which is the copy if there is one."""
    return of_bytes([found.copy]) if found.copy else found.fingerprint and found.fingerprint()
