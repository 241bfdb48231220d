"""Tells a caption that somebody wrote from what cameras and programs put in its place."""

import re

_STOCK = re.compile(
    r"""
    (?: (?:olympus|minolta|konica\ minolta|kodak|sanyo|samsung|benq|vivitar|ge)\ )? digital\ (?:still\ )?camera
    | (?:sony\ dsc|samsung(?:\ csc|\ camera\ pictures)?|(?:om|nikon|pentax|casio|hp|agfaphoto)\ digital\ camera)
    | <[^<>]*(?:camera|samsung|kenox|digimax)[^<>]*>
    | default | untitled | unknown | none | null | x-default | dcim | image | picture | photo | screenshot
    | ascii | unicode | binary\ comment | user\ comments? | camera | jpeg | exif\ jpeg
    | (?:created|processed|made|edited|optimi[sz]ed|compressed|scanned)\ (?:with|by)
      \ (?:the\ )?(?:gimp|vsco|adobe|snapseed|picsart|jpeg|camscanner)\b.*
    | (?:lead\ technologies|acd\ systems|file\ written\ by|creator:\ gd-jpeg|intel\(r\)|maker:[a-z],date:).*
    | dav | sdr | cof | rbt | mde | ptr | fbt | bty | btf | edf | nor | (?:oz|rhdr|hdr)(?:nor|edf|pl)?  # Huawei's modes
    """,
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_MACHINE_MADE = re.compile(
    r"""
    [\W\d_]*$                           # no letter at all
    | [!-~]*[\d_\\][!-~]*$              # one code, as in IMG_0012, Exif_JPEG_420 or DCIM\100GOPRO
    | \s*(?:\{\s*"|<\?xml)              # data
    | [\w ]+=[^\s=]*[\s,;]+[\w ]+=      # settings
    | \w+:[^;]*;\s*\w+:[^;]*;
    | .*\.(?i:jpe?g|png|gif|webp|tiff?|hei[cf]|dng)$
    """,
    re.VERBOSE,
)
_LONGEST_SIGN = 300  # characters; boilerplate gives itself away within these


def written(text: str | None) -> str | None:
    """Returns a caption or a title, trimmed, or None if it is blank or boilerplate."""
    if not text:
        return None
    start = (text := text.strip())[:_LONGEST_SIGN]
    return None if _STOCK.fullmatch(start) or _MACHINE_MADE.match(start) else text
