"""Reads a few stretches of a file, most of them at its head, with few calls to the disk or the object store."""

import functools
import os

from ...store import files
from .description import LARGEST

_LOCAL_WINDOW, _REMOTE_WINDOW = 8 << 10, 256 << 10


class Head:
    """Holds an open file, and the bytes that were last read from it."""

    def __init__(self, location: str) -> None:
        self.location, self._start, self._held = location, 0, b""
        if location.startswith("/"):  # Arrow takes longer to open a file than all the rest takes
            descriptor = os.open(location, os.O_RDONLY | os.O_NONBLOCK)
            self._fetch, self.close = functools.partial(os.pread, descriptor), functools.partial(os.close, descriptor)
            self._window, self._end = _LOCAL_WINDOW, 1 << 62
        else:
            stream = files.open_input(location)
            self._fetch, self.close = stream.read_at, stream.close
            self._window, self._end = _REMOTE_WINDOW, stream.size()

    def read(self, at: int, size: int) -> bytes:
        """Returns `size` bytes, or fewer at the file's end. A damaged file may ask for an impossible size: none."""
        start = at - self._start
        if start >= 0 and start + size <= len(self._held):
            return self._held[start : start + size]
        if at >= self._end or not 0 <= size <= LARGEST:
            return b""
        self._start, self._held = at, self._fetch(max(size, self._window), at)
        return self._held[:size]
