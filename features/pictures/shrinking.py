"""Scales a large picture down band by band, so that its pixels are held only once, in their file's own form."""

from collections.abc import Callable

from PIL import Image

from .colours import as_srgb, load

_BAND_PIXELS = 4_000_000

Rows = tuple[tuple[int, int], Callable[[int, int], Image.Image]]  # a picture's size, and what cuts rows out of it


def shrunk(image: Image.Image, data: bytes, min_side: int) -> Image.Image:
    """Returns an opened file's picture in sRGB, smaller by a whole factor, with no side below `min_side`."""
    (width, height), rows_of = _heif_rows(data) if image.format == "HEIF" else _rows(load(image))
    factor = max(1, min(width, height) // min_side)
    small = Image.new("RGB", (-(-width // factor), -(-height // factor)))
    step = factor * max(1, _BAND_PIXELS // (factor * width))
    for top in range(0, height, step):
        small.paste(as_srgb(rows_of(top, min(height, top + step))).reduce(factor), (0, top // factor))
    return small


def _rows(image: Image.Image) -> Rows:
    return image.size, lambda top, bottom: image.crop((0, top, image.width, bottom))


def _heif_rows(data: bytes) -> Rows:
    """Reads libheif's own pixels, which Pillow would first copy whole."""
    import pillow_heif

    heif = pillow_heif.open_heif(data, remove_stride=False)
    pixels, stride = memoryview(heif.data or b""), heif.stride

    def rows_of(top: int, bottom: int) -> Image.Image:
        rows = pixels[top * stride : bottom * stride]
        band = Image.frombytes(heif.mode, (heif.size[0], bottom - top), rows, "raw", heif.mode, stride)
        band.info["icc_profile"] = heif.info.get("icc_profile")
        return band

    return heif.size, rows_of
