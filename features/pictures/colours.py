"""Turns any pixel format into the 8-bit sRGB that a viewer shows on a white page."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

from .levels import eight_bits

# Pillow rescales these PNG samples to 8 bits, but leaves the colour that is marked transparent as it was.
_PNG_SAMPLE_SCALE = {"L;2": 85, "L;4": 17, "RGB;16B": 1 / 256}


def load(image: Image.Image) -> Image.Image:
    """Loads an image that is open but not yet loaded, and returns it with 8 bits a sample."""
    scale = _PNG_SAMPLE_SCALE.get(str(image.tile[0].args)) if image.format == "PNG" and image.tile else None  # pyright: ignore[reportAttributeAccessIssue]
    image.load()
    if scale and "transparency" in image.info:
        key = (np.array(image.info["transparency"]) * scale).astype(int)
        image.info["transparency"] = tuple(key.tolist()) if key.ndim else int(key)
    return _eight_bits(image) if image.mode.startswith(("I", "F")) else image


def as_srgb(image: Image.Image) -> Image.Image:
    """Returns a loaded image, or a part of one, as sRGB with any transparency shown on white."""
    profile = image.info.get("icc_profile")
    alpha = None
    if image.has_transparency_data:
        image = image.convert("LA" if image.mode in ("1", "L", "LA") else "RGBA")
        alpha = image.getchannel("A")
    mode = {"1": "L", "L": "L", "LA": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
    if image.mode != mode:
        image = image.convert(mode)
    if isinstance(profile, bytes) and (transform := _to_srgb(profile, mode)):
        image = transform.apply(image)
    if image.mode != "RGB":
        image = image.convert("RGB")
    return image if alpha is None else Image.composite(image, Image.new("RGB", image.size, "white"), alpha)


def _eight_bits(image: Image.Image) -> Image.Image:
    """Scales a deep grey image to 8 bits. Pillow's own conversion clips at 255, which makes nearly all of it white."""
    samples = np.asarray(image)
    grey = Image.fromarray(eight_bits(samples, 1 if image.mode == "F" else 2**16))
    grey.info["icc_profile"] = image.info.get("icc_profile")
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(samples != image.info["transparency"]))
    return grey


@lru_cache(maxsize=32)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Returns the transform from an ICC profile to sRGB, or None if there is nothing to do.

    As in viewers, a profile that is broken or is for other channels is ignored.
    """
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if ImageCms.getProfileDescription(source).startswith("sRGB"):
            return None
        return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except OSError, ImageCms.PyCMSError:
        return None
