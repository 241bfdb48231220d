"""Reads a TIFF's tags, and the TIFFs with deep samples that Pillow refuses, misreads or cuts to their top 8 bits."""

import io
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import ImageFileDirectory_v2 as Tags

from .bad_image import BadImage
from .levels import eight_bits
from .limits import check_pixels, room_for

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = 0, 1, 2  # photometric interpretations
_UNSIGNED, _PLANES = 1, 2
_PREMULTIPLIED, _ALPHA = 1, 2  # kinds of extra sample
_IMAGE_DEPTH, _GDAL_NO_DATA = 32997, 42113
_BITS_A_PIXEL = 64  # A pixel with more counts as several towards the limit.


def tags_of(data: bytes, offset: int | None = None) -> Tags:
    """Returns the tags of a TIFF's first directory, or of the one at `offset`."""
    tags, stream = Tags(data[: 16 if b"+" in data[2:4] else 8]), io.BytesIO(data)
    stream.seek(tags.next if offset is None else offset)
    tags.load(stream)
    return tags


def first(tags: Tags, tag: int, default: Any = None) -> Any:
    value = tags.get(tag, default)
    return value[0] if isinstance(value, tuple) else value


def is_deep(tags: Tags) -> bool:
    """Tells whether a TIFF is for `as_eight_bits`. Pillow keeps the scans of 16 bits that have more pages."""
    bits, samples = first(tags, Tag.BitsPerSample, 1), first(tags, Tag.SamplesPerPixel, 1)
    kind, is_unsigned = first(tags, Tag.PhotometricInterpretation), first(tags, Tag.SampleFormat, 1) == _UNSIGNED
    if kind not in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB) or bits < 8:
        return False
    if bits == 8:
        return not is_unsigned or samples > (4 if kind == _RGB else 2)
    has_planes = samples > 1 and tags.get(Tag.PlanarConfiguration) == _PLANES
    is_scan = bits == 16 and is_unsigned and kind == (_RGB if samples > 1 else _BLACK_IS_ZERO) and not has_planes
    return not (is_scan and tags.next)


def as_eight_bits(data: bytes, tags: Tags, max_pixels: int | None) -> bytes:
    """Returns a deep TIFF's first page as an ordinary TIFF. Of many bands, the first is shown, as grey."""
    import imagecodecs

    width, height, count = tags[Tag.ImageWidth], tags[Tag.ImageLength], first(tags, Tag.SamplesPerPixel, 1)
    check_pixels(width, height, max_pixels)
    pixels = max(width * height, tags.get(Tag.TileWidth, 0) * tags.get(Tag.TileLength, 0))
    pixels *= first(tags, _IMAGE_DEPTH, 1) * max(1, count * first(tags, Tag.BitsPerSample) / _BITS_A_PIXEL)
    if max_pixels and pixels > max_pixels:
        raise BadImage("too_many_pixels", f"its bands or tiles count as {pixels:.0f}, over --max-pixels {max_pixels}")
    with room_for(int(pixels)):
        samples = imagecodecs.tiff_decode(data, index=0)
        if tags.get(Tag.PlanarConfiguration) == _PLANES:
            samples = np.moveaxis(samples.reshape(count, height, width), 0, -1)
        picture = _picture(samples.reshape(height, width, count), tags)
        del samples
        kept = {tag: tags[tag] for tag in (Tag.Orientation, Tag.InterColorProfile) if tag in tags}
        picture.save(file := io.BytesIO(), "TIFF", tiffinfo=kept)
        return file.getvalue()


def _picture(samples: np.ndarray, tags: Tags) -> Image.Image:
    white = 1 if samples.dtype.kind == "f" else 2 ** (first(tags, Tag.BitsPerSample) - (samples.dtype.kind == "i"))
    kind, missing = first(tags, Tag.PhotometricInterpretation), None
    with suppress(TypeError, ValueError):
        missing = float(first(tags, _GDAL_NO_DATA))
    colours = 3 if kind == _RGB else 1
    levels = eight_bits(samples[..., :colours], white, missing)
    picture = Image.fromarray(levels if colours == 3 else (~levels if kind == _WHITE_IS_ZERO else levels)[..., 0])
    if (extra := first(tags, Tag.ExtraSamples)) in (_PREMULTIPLIED, _ALPHA) and samples.shape[2] == colours + 1:
        alpha = np.nan_to_num(samples[..., colours].astype(np.float32)).clip(0)
        alpha *= 255 / (alpha.max() or 1)  # Opaque is 4095 in a file of 12 bits.
        picture.putalpha(Image.fromarray(alpha.round().astype(np.uint8)))
        if extra == _PREMULTIPLIED:
            picture = Image.frombytes(picture.mode[:-1] + "a", picture.size, picture.tobytes()).convert(picture.mode)
    return picture
