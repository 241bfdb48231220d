"""Reads what a photo's own file says about it. XMP comes before IPTC, and that before EXIF."""

from .blocks import Blocks
from .boilerplate import written
from .description import BadMetadata, Description
from .exif import read_exif
from .iptc import read_iptc
from .xmp import read_xmp

_IPTC_CUT = 61  # bytes. IPTC cuts a keyword at 64, or at the end of the character before


def read_embedded(blocks: Blocks, encoding: str) -> tuple[Description, str | None]:
    """Returns the description, and what is wrong with a block that was left out.

    `encoding` is for IPTC and EXIF text that is neither declared nor UTF-8.
    """
    older = read_iptc(blocks.iptc, encoding) if blocks.iptc else Description()
    if blocks.exif:
        older.add(read_exif(blocks.exif, encoding))
    if texts := blocks.texts:
        captions = written(texts.get(b"Description")), written(texts.get(b"Title"))
        older.add(Description([], *captions, texts.get(b"Author"), texts.get(b"Copyright")))
    if not blocks.xmp:
        return older, None
    try:
        said, foreign = read_xmp(blocks.xmp)
    except BadMetadata as bad:
        return older, f"the XMP in the file {bad}"
    known = foreign.union(said.tags)
    if others := [tag for tag in older.tags if tag not in known]:
        outlines = set(map(_outline, said.tags))
        others = [tag for tag in others if not _may_be_spoilt(tag, encoding) or _outline(tag) not in outlines]
    older.tags = others
    said.add(older)
    return said, None


def _may_be_spoilt(tag: str, encoding: str) -> bool:
    """Tells whether IPTC may have had too few bytes or characters for a keyword, or its code page is a wrong guess."""
    if len(tag.encode()) >= _IPTC_CUT or "?" in tag or "\ufffd" in tag:
        return True
    return not tag.isascii() and tag.encode(encoding, "replace").decode(encoding) == tag


def _outline(tag: str) -> bytes:
    """Returns what a keyword shares with a spoilt copy: its start, with `?` for each character beyond ASCII."""
    return tag[: _IPTC_CUT // 3].encode("ascii", "replace")
