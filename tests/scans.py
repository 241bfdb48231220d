"""Small scans of known words, in Pillow's own font, which is not an exemplar font."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

FILLER = "the quick brown foxes jump over seven lazy dogs while morning light falls upon distant hills".split()  # noqa: SIM905


def scan(placed, seed=0, angle=0, size=28, font=None):
    """Ten lines of filler with the `placed` words among them, and the centre of each of those."""
    rng, font = np.random.default_rng(seed), font or ImageFont.load_default(size)
    page, centres = Image.new("L", (32 * size, 24 * size), 225), {}
    for line in range(10):
        x, y, words = 3 * size, (4 + 1.6 * line) * size, list(rng.choice(FILLER, 6))
        words[1 + line % 3 : 1 + line % 3] = placed[line : line + 1]
        for word in words:
            ImageDraw.Draw(page).text((x, y), word, 30, font, "lm")
            centres[word] = complex(x + font.getlength(word) / 2, y)
            x += font.getlength(word + "  ")
    middle = complex(*page.size) / 2
    turned = {word: (centres[word] - middle) * np.exp(-1j * np.radians(angle)) + middle for word in placed}
    page = page.rotate(angle, Image.Resampling.BILINEAR, fillcolor=225).filter(ImageFilter.GaussianBlur(0.7))
    noisy = np.asarray(page) + rng.normal(0, 8, page.size[::-1])
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8)), {
        word: (at.real, at.imag) for word, at in turned.items()
    }


def word_image(text, size=40):
    font = ImageFont.load_default(size)
    picture = Image.new("L", (int(font.getlength(text)) + size, 2 * size), 240)
    ImageDraw.Draw(picture).text((size / 2, size), text, 20, font, "lm")
    return picture


def as_file(picture):
    picture.save(data := io.BytesIO(), "BMP")
    return data.getvalue()


def holds(box, centre):
    left, top, right, bottom = box
    return left < centre[0] < right and top < centre[1] < bottom
