"""Keeps what is slow to compute and the same in every run in the user's cache folder, which is safe to delete."""

import contextlib
import os
import zlib

from ...store.files import read_bytes, write_bytes
from ...store.hashes import digest


def read(kind: str, key: str) -> bytes | None:
    """Returns a cached entry, or None if it is missing or damaged."""
    try:
        entry = read_bytes(_path(kind, key))
    except OSError:
        return None
    data = entry[4:]
    return data if entry[:4] == _checksum(data) else None


def write(kind: str, key: str, data: bytes) -> None:
    with contextlib.suppress(OSError):  # a read-only or full disk only makes the next run slower
        write_bytes(_path(kind, key), _checksum(data) + data)


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4)


def _path(kind: str, key: str) -> str:
    root = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.join(root, "tagmine", kind, digest(key))
