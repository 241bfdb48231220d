"""Draws keywords as a scanner would see them."""

import unicodedata
from collections.abc import Sequence
from functools import cache
from importlib import metadata

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont, features

from ..store.errors import InputError

SIZE = 30
# matplotlib carries these, so they are the same on every machine. Computer Modern (cm) has only TeX's alphabet.
BUILT_IN = (
    "DejaVuSans",
    "DejaVuSerif",
    "DejaVuSansMono",
    "STIXGeneral",
    "STIXGeneralBol",
    "STIXGeneralItalic",
    "cmr10",
    "cmss10",
)


def built_in(name: str) -> str:
    return str(metadata.distribution("matplotlib").locate_file(f"matplotlib/mpl-data/fonts/ttf/{name}.ttf"))


class Font:
    def __init__(self, path: str) -> None:
        try:
            self.shaping = ImageFont.truetype(path, SIZE)
        except OSError:
            raise InputError(f"--font {path} is not a font file that can be read") from None
        self.plain = self.shaping.font_variant(layout_engine=ImageFont.Layout.BASIC)
        self.is_tex = path in map(built_in, ("cmr10", "cmss10"))
        self.has = cache(self._has)

    def _has(self, letter: str) -> bool:
        if self.is_tex:
            return letter.isascii() and letter.isalnum()
        return _drawn(letter, self.plain) != _drawn("\uffff", self.plain)  # which no font has

    def draw(self, text: str) -> np.ndarray:
        picture = _drawn(text, self.plain if text.isascii() else self.shaping)
        blurred = cv2.GaussianBlur(np.asarray(picture, np.float32), (0, 0), 1.7)
        return (blurred / max(blurred.max(), 1) - 0.15).clip(0, 0.7)


def _drawn(text: str, font: ImageFont.FreeTypeFont) -> Image.Image:
    left, top, right, bottom = map(int, font.getbbox(text))
    picture = Image.new("L", (right - left + 20, bottom - top + 12))
    ImageDraw.Draw(picture).text((10 - left, 6 - top), text, 255, font)
    return picture


def open_fonts(own: Sequence[str]) -> list[Font]:
    return [Font(path) for path in (*own, *map(built_in, BUILT_IN))]


def render(keyword: str, fonts: Sequence[Font]) -> list[np.ndarray]:
    """Draws the keyword as typed and in lower, title and upper case, in each font that has its letters."""
    typed = unicodedata.normalize("NFC", keyword)
    texts = dict.fromkeys([typed.lower(), typed.capitalize(), typed.upper(), typed])
    return [font.draw(text) for font in fonts for text in texts if all(map(font.has, text))]


def why_not_rendered(keyword: str, fonts: Sequence[Font]) -> str | None:
    typed = unicodedata.normalize("NFC", keyword)
    if len(typed.split()) > 1:
        return "pages are searched word by word, so list its words apart"
    if not any(all(map(font.has, typed)) for font in fonts):
        return "no font has its letters, so name one with --font"
    shaped = any(unicodedata.bidirectional(c) in ("R", "AL") or unicodedata.category(c)[0] == "M" for c in typed)
    if shaped and not features.check("raqm"):
        return "Pillow needs the FriBiDi library to draw its script"
    return None
