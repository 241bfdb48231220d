"""From an image file's bytes to its record: the same for files, downloads and pictures inside a manifest."""

import hashlib
import os
from dataclasses import replace

from ..features.decode import BadImage, bounded, examine
from ..features.picture_settings import PictureSettings
from ..store import files
from ..store.records import Loaded

LARGEST_FILE = 1 << 30


def is_file(uri: str) -> bool:
    return uri.startswith("/") or not files.is_local(uri)


def load_bytes(uri: str, data: bytes, settings: PictureSettings, *, store: bool) -> Loaded:
    try:
        width, height = examine(data, settings)
        stored = bounded(data, width, height, settings) if store else None
    except BadImage as bad:
        return Loaded(uri, bad.status, str(bad))
    return Loaded(uri, "ok", None, hashlib.sha256(data).hexdigest(), width, height, data=stored)


def load_file(uri: str, known_stamp: str | None, settings: PictureSettings) -> Loaded | None:
    """None if the file is as it was when it had `known_stamp`. A file that could not be opened has no stamp."""
    try:
        stamp = f"{files.stamp(uri)}-{settings.max_pixels}"
        if stamp == known_stamp:
            return None
        if files.is_local(uri) and not os.path.isfile(uri):
            return Loaded(uri, "unreadable", "not a regular file")
        with files.open_input(uri) as stream:
            if stream.size() > LARGEST_FILE:
                return Loaded(uri, "too_large", f"the file is over {LARGEST_FILE:,} bytes", stamp=stamp)
            return replace(load_bytes(uri, stream.read(), settings, store=False), stamp=stamp)
    except (FileNotFoundError, NotADirectoryError):
        return Loaded(uri, "not_found", "no such file")
    except (OSError, ValueError) as error:
        return Loaded(uri, "unreadable", str(error))
