"""Declares the limits on the pictures that are read and kept."""

from dataclasses import dataclass

from ...store.options import option

MAX_PIXELS, PHONE_PIXELS = 120_000_000, 250_000_000
PIXELS_EVER = 500_000_000  # the highest --max-pixels
WHOLE = 65_000  # the --stored-side at which files are kept as they are, and every page of a TIFF is checked


@dataclass(frozen=True)
class PictureSettings:
    max_pixels: int = option(
        MAX_PIXELS,
        f"refuse an image that claims more pixels; unless this is lowered, a JPEG or HEIC may have {PHONE_PIXELS}",
        metavar="N",
        least=1,
        most=PIXELS_EVER,
    )
    stored_side: int = option(
        768, "the longest side of the copy that is stored of a large image", metavar="PX", least=32, most=WHOLE
    )
