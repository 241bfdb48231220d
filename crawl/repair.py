"""Rewrites a server's answer as the strict HTTP that aiohttp's parser wants. It does no I/O.

Browsers and curl accept much that the standard forbids. Strictness protects servers and proxies, which pass messages
on; a crawler only loses pictures by it.
"""

import re
from collections import defaultdict
from collections.abc import Generator

MAX_HEAD_BYTES = 300 * 1024  # as in curl
# Only these reach the parser, so no other header can be too many, too long or misspelled.
_USED = frozenset(
    b"connection content-encoding content-type date etag last-modified location retry-after x-robots-tag".split()
)
_READ = _USED | {b"content-length", b"transfer-encoding"}
_HEADER_LINES = re.compile(rb"((?:\r*+[^\r\n][^\n]*+\n)*+)\r*\n")
_STATUS = re.compile(rb"\s*HTTP/(\d(?:\.\d)?)[ \t]+([1-9]\d\d)(?!\d)(.*)", re.IGNORECASE)
_LENGTH = re.compile(rb"\+?(\d{1,18})(?!\d)")
_CHUNK_SIZE = re.compile(rb"([0-9A-Fa-f]{1,16})(?![0-9A-Za-z])")
_CONTROLS = bytes.maketrans(bytes([*range(32), 127]), b" " * 33)

Headers = dict[bytes, list[bytearray]]


class NotHttp(Exception):
    """Says why an answer cannot be understood."""


class Repair:
    """Takes the bytes of one answer as they come, and returns those to parse.

    What follows the answer's end is dropped. Then `is_spoiled` is set, and the connection must not be used again.
    """

    def __init__(self) -> None:
        self.is_spoiled = False
        self._data, self._at = b"", 0
        self._ready: list[bytes] = []
        self._line_bytes = 0  # since the last of the body
        self._steps = self._answer()  # it yields whenever it needs more bytes

    def feed(self, data: bytes) -> bytes:
        self._data, self._at = data, 0
        next(self._steps, None)
        ready, self._ready, self._data = self._ready, [], b""
        return b"".join(ready)

    def _answer(self) -> Generator[None]:
        version, code, reason, headers = yield from self._head()
        while code < 200 and code != 101:
            version, code, reason, headers = yield from self._head()
        codings = _listed(headers.pop(b"transfer-encoding", []))
        lengths = _listed(headers.pop(b"content-length", []))
        lines = [b"HTTP/%s %d %s" % (b"1.0" if version == b"1.0" else b"1.1", code, reason)]
        lines += [b"%s: %s" % (name, value) for name, values in headers.items() for value in values]
        lines += [b"content-encoding: " + coding for coding in codings if coding != b"chunked"]
        head = b"\r\n".join(lines)
        if code in (101, 204, 304):
            self._ready.append(head + b"\r\n\r\n")
        elif b"chunked" in codings:
            self._ready.append(head + b"\r\ntransfer-encoding: chunked\r\n\r\n")
            yield from self._chunks()
        elif lengths:
            length = _one_length(lengths)
            self._ready.append(head + b"\r\ncontent-length: %d\r\n\r\n" % length)
            yield from self._copy(length)
        else:
            self._ready.append(head + b"\r\n\r\n")
            yield from self._copy(1 << 62)  # until the server closes
        while True:
            self.is_spoiled |= self._at < len(self._data)
            yield

    def _head(self) -> Generator[None, None, tuple[bytes, int, bytes, Headers]]:
        while not (line := (yield from self._line(start=b"HTTP/"))).strip():
            pass
        if not (status := _STATUS.match(line)):
            raise NotHttp("it starts with no status line")
        headers: Headers = defaultdict(list)
        value = None
        for line in (yield from self._header_lines()):
            name, _, text = line.partition(b":")
            if (name := name.strip().lower()) in _READ:
                headers[name].append(value := bytearray(text.translate(_CONTROLS).strip()))
            elif value is not None and line[0] in b" \t":  # a folded value
                value += b" " + line.translate(_CONTROLS).strip()
            else:
                value = None
        return status[1], int(status[2]), status[3].translate(_CONTROLS).strip(), headers

    def _header_lines(self) -> Generator[None, None, list[bytes]]:
        if whole := _HEADER_LINES.match(self._data, self._at, self._at + MAX_HEAD_BYTES - self._line_bytes):
            self._line_bytes += whole.end() - self._at  # They nearly always come at once, and this is quicker.
            self._at = whole.end()
            return whole[1].split(b"\n")[:-1]
        lines = []
        while line := (yield from self._line()):
            lines.append(line)
        return lines

    def _chunks(self) -> Generator[None]:
        while True:
            if not (line := (yield from self._line()).strip()):  # it ends the chunk before
                continue
            if not (found := _CHUNK_SIZE.match(line)):
                raise NotHttp("a chunk has no size")
            if not (size := int(found[1], 16)):
                break
            self._ready.append(b"%x\r\n" % size)
            yield from self._copy(size)
            self._ready.append(b"\r\n")
        # The body is whole, so it does not wait for the trailers and the last line end, which may never come.
        self._ready.append(b"0\r\n\r\n")
        self.is_spoiled = self._data[self._at :] != b"\r\n"
        self._at = len(self._data)

    def _line(self, start: bytes = b"") -> Generator[None, None, bytes]:
        """Reads a line. One that cannot have the right `start` is returned without waiting for its end."""
        line = bytearray()
        while True:
            end = self._data.find(b"\n", self._at) + 1
            piece = self._data[self._at : end or None]
            line += piece
            self._at += len(piece)
            self._line_bytes += len(piece)
            if self._line_bytes > MAX_HEAD_BYTES:
                raise NotHttp(f"its headers are over {MAX_HEAD_BYTES:,} bytes")
            if end or (start and not start.startswith(line[:64].lstrip()[: len(start)].upper())):
                return bytes(line).rstrip(b"\r\n")
            yield

    def _copy(self, count: int) -> Generator[None]:
        self._line_bytes = 0
        while True:
            self._ready.append(piece := self._data[self._at : self._at + count])
            self._at += len(piece)
            if not (count := count - len(piece)):
                return
            yield


def _listed(values: list[bytearray]) -> list[bytes]:
    return [bytes(item.strip().lower()) for value in values for item in value.split(b",") if item.strip()]


def _one_length(values: list[bytes]) -> int:
    lengths = {int(found[1]) if (found := _LENGTH.match(value)) else -1 for value in values}
    if len(lengths) > 1 or -1 in lengths:
        raise NotHttp("its Content-Length is not one number")
    return lengths.pop()
