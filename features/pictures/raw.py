"""Reads a camera's RAW file through the preview that the camera put in it, with LibRaw."""

import importlib.util
import io
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from PIL import Image
from PIL.ExifTags import Base as Tag

from .bad_image import BadImage
from .limits import check_pixels, room_for
from .tiff import TIFF_SIGNATURES, first, tags_of

_SIGNATURES = {  # the formats that are not plain TIFF: where the signature stands, and its forms
    "cr2": (8, (b"CR\x02\0",)),
    "cr3": (4, (b"ftypcrx ",)),
    "crw": (6, (b"HEAPCCDR",)),
    "iiq": (8, (b"IIIICwaR", b"MMMMRawC")),
    "mrw": (0, (b"\0MRM",)),
    "orf": (0, (b"IIRO", b"IIRS", b"MMOR")),
    "raf": (0, (b"FUJIFILM",)),
    "rw2": (0, (b"IIU\0",)),
    "x3f": (0, (b"FOVb",)),
}
_MAKERS = {"NIKON": "nef", "SONY": "arw", "PENTAX": "pef", "RICOH": "pef", "SAMSUNG": "srw"}
_SENSOR_DATA = (32803, 34892)  # photometric interpretations: a colour filter array, and linear raw
_MOST_SUBDIRECTORIES = 8
_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)  # Exif's, for each of LibRaw's flips
_PIXELS_A_BYTE = 16  # No camera compresses its data further, and LibRaw would develop what is missing as black.
_THUMBNAIL_SIDE = 256  # A preview within this is too small to tell much by.


@cache
def can_read_raw() -> bool:
    return importlib.util.find_spec("rawpy") is not None


def raw_format(data: bytes) -> str | None:
    """Returns the usual extension of a RAW file's format, or None for any other file.

    Many are TIFFs that start with a thumbnail. A TIFF that an editor made from one is not, though it names the camera.
    """
    for name, (at, signatures) in _SIGNATURES.items():
        if data.startswith(signatures, at):
            return name
    if not data.startswith(TIFF_SIGNATURES):
        return None
    tags = tags_of(data)
    if Tag.DNGVersion in tags:
        return "dng"
    offsets = np.ravel(tags.get(Tag.SubIFDs, ()))[:_MOST_SUBDIRECTORIES].tolist()
    directories = [tags, *(tags_of(data, offset) for offset in offsets)]
    has_sensor = any(first(own, Tag.PhotometricInterpretation) in _SENSOR_DATA for own in directories)
    starts_small = Tag.ImageWidth not in tags or first(tags, Tag.NewSubfileType, 0) & 1
    if has_sensor or (Tag.Make in tags and offsets and starts_small):
        return _MAKERS.get(str(tags.get(Tag.Make)).upper().partition(" ")[0], "raw")
    return None


def preview(data: bytes, max_pixels: int | None) -> bytes:
    """Returns a RAW file's picture as an ordinary file, whose Exif says which way is up.

    If the file has no preview, or just a thumbnail, the sensor's data is developed at half its size.
    """
    if not can_read_raw():
        raise BadImage("missing_extra", "camera RAW needs rawpy: in tagmine's clone, run pip install '.[raw]'")
    import rawpy

    with rawpy.RawPy() as raw:
        try:
            raw.open_buffer(io.BytesIO(data))
        except rawpy.LibRawFileUnsupportedError:
            raise BadImage("corrupt", "the RAW file is damaged, or too new for this version of rawpy") from None
        sensor, found, side = raw.sizes, None, 0
        with suppress(rawpy.LibRawError, NotImplementedError, OSError):  # There is none, or it is JPEG XL or H.265.
            found, side = _upright(raw.extract_thumb().data, sensor)
        if found and side > min(_THUMBNAIL_SIDE, max(sensor.width, sensor.height) // 2):
            return found
    try:
        if sensor.raw_width * sensor.raw_height > _PIXELS_A_BYTE * len(data):
            raise BadImage("truncated", "the RAW file has no preview, and its sensor's data is cut short")
        check_pixels(sensor.raw_width, sensor.raw_height, max_pixels)
        with room_for(sensor.raw_width * sensor.raw_height), rawpy.imread(io.BytesIO(data)) as raw:
            return _as_tiff(raw.postprocess(half_size=True, use_camera_wb=True), 1)
    except rawpy.LibRawError, BadImage:
        if found:
            return found
        raise


def _upright(preview: bytes | np.ndarray, sensor: Any) -> tuple[bytes, int]:
    """Returns a preview as a file, and its longest side. Most lie as the sensor does, but some are turned already."""
    if isinstance(preview, bytes):
        header = Image.open(io.BytesIO(preview), formats=["JPEG"])
        (width, height), own = header.size, header.getexif().get(Tag.Orientation, 1)
    else:
        (height, width), own = preview.shape[:2], 1
    orientation = _ORIENTATIONS[sensor.flip & 7] if sensor.flip else own
    if orientation > 4 and height > width and sensor.width > sensor.height:
        orientation = 1
    if not isinstance(preview, bytes):
        return _as_tiff(preview, orientation), max(width, height)
    (exif := Image.Exif())[Tag.Orientation] = orientation
    segment = exif.tobytes()  # The first one counts.
    return b"\xff\xd8\xff\xe1" + (len(segment) + 2).to_bytes(2) + segment + preview[2:], max(width, height)


def _as_tiff(pixels: np.ndarray, orientation: int) -> bytes:
    picture = Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0])
    picture.save(file := io.BytesIO(), "TIFF", tiffinfo={Tag.Orientation: orientation})
    return file.getvalue()
