"""Keeps what is slow to compute and the same in every run in the user's cache folder, which is safe to delete."""

import contextlib
import os
import zlib

from ...store.files import open_input, write_bytes
from ...store.hashes import digest


def read(kind: str, key: str) -> bytes | None:
    """Returns a cached entry, or None if it is missing or damaged."""
    try:
        with open_input(_path(kind, key)) as stream:
            checksum, data = stream.read(4), stream.read()
    except OSError:
        return None
    return data if checksum == _checksum(data) else None


def write(kind: str, key: str, data: bytes) -> None:
    with contextlib.suppress(OSError):  # a read-only or full disk only makes the next run slower
        write_bytes(_path(kind, key), _checksum(data) + data)


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4)


def _path(kind: str, key: str) -> str:
    root = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.join(root, "tagmine", kind, digest(key))
