"""Undoes a body's Content-Encoding, without ever holding much more than a limit."""

import zlib
from collections.abc import Iterable

import pyarrow as pa

from .download import Failure

ACCEPTED = "gzip, deflate"  # what requests ask for. Some servers send the others unasked
_CODINGS = {"gzip": "gzip", "x-gzip": "gzip", "deflate": "deflate", "br": "brotli", "zstd": "zstd"}
_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
_MOST_CODINGS, _MOST_MEMBERS = 5, 4096
_STEP = 65_536


def codings_of(headers: Iterable[str]) -> list[str]:
    """Returns the compressions that were applied, in order. As in browsers, a name such as `UTF-8` is ignored."""
    names = [name.strip().lower() for header in headers for name in header.split(",")]
    codings = [_CODINGS[name] for name in names if name in _CODINGS]
    if len(codings) > _MOST_CODINGS:
        raise Failure("bad_response", f"the body is compressed {len(codings)} times over")
    return codings


def decompressed(body: bytes, codings: list[str], limit: int) -> bytes:
    """Returns the body or, if it is longer than `limit`, a start of it that is also longer.

    A body that was never compressed, whatever its header says, is returned as it is.
    """
    for coding in reversed(codings):
        try:
            body = _inflated(body, limit) if coding in ("gzip", "deflate") else _read(body, coding, limit)
        except zlib.error, OSError, pa.ArrowInvalid:
            if body.startswith((_GZIP, _ZSTD)):
                raise Failure("bad_response", f"the body's {coding} compression is damaged") from None
        if len(body) > limit:
            break
    return body


def _inflated(body: bytes, limit: int) -> bytes:
    """Servers mix up gzip, zlib and bare deflate, so the first bytes decide which this is."""
    has_header = body.startswith(_GZIP) or (body[:1] and body[0] & 15 == 8 and int.from_bytes(body[:2]) % 31 == 0)
    plain, at = bytearray(), 0
    for _ in range(_MOST_MEMBERS):
        member = zlib.decompressobj(32 + zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS)
        while at < len(body) and not member.eof and len(plain) <= limit:
            piece = body[at : at + _STEP]
            plain += member.decompress(piece, limit + 1 - len(plain))
            at += len(piece) - len(member.unused_data)
        if len(plain) > limit or not body.startswith(_GZIP, at):
            if not (has_header or member.eof or len(plain) > limit):  # Plain text can pass for the start of deflate.
                raise zlib.error
            return bytes(plain)
    raise zlib.error


def _read(body: bytes, coding: str, limit: int) -> bytes:
    plain = bytearray()
    with pa.CompressedInputStream(pa.BufferReader(body), coding) as stream:  # pyright: ignore[reportArgumentType]
        while len(plain) <= limit and (piece := stream.read(_STEP)):
            plain += piece
    return bytes(plain)
