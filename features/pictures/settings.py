"""Declares the limits on the pictures that are read and kept."""

from dataclasses import dataclass

from ...store.options import option

WHOLE = 65_000  # the --stored-side at which files are kept as they are, and every page of a TIFF is checked


@dataclass(frozen=True)
class PictureSettings:
    # Pillow itself refuses anything over 178,956,970 pixels.
    max_pixels: int = option(
        120_000_000, "refuse an image whose header claims more pixels", metavar="N", least=1, most=178_000_000
    )
    stored_side: int = option(
        768, "the longest side of the copy that is stored of a large image", metavar="PX", least=32, most=WHOLE
    )
