"""Generated scans of printed pages, with the true text of each."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

# From Debian's fonts-liberation, fonts-urw-base35 and fonts-crosextra-carlito. None is an exemplar font.
FONTS = (
    "LiberationSerif-Regular.ttf",
    "LiberationSans-Regular.ttf",
    "LiberationMono-Regular.ttf",
    "P052-Roman.otf",
    "C059-Roman.otf",
    "URWBookman-Light.otf",
    "NimbusRoman-Bold.otf",
    "Carlito-Regular.ttf",
)
WIDTH, HEIGHT, MARGIN = 1654, 2339, 170  # A4 at 200 dpi


@dataclass(frozen=True)
class Damage:
    blur: float  # sigma, in pixels
    noise: float  # sigma, in grey levels
    skew: float  # the most, in degrees
    broken: float  # the share of the ink that is lost, in blotches
    specks: int


DAMAGE = {"light": Damage(0.9, 10, 1.5, 0.06, 300), "heavy": Damage(1.6, 25, 4, 0.22, 3000)}


def english() -> list[str]:
    """The running prose of Python's language reference, punctuation included, which every Python carries."""
    text = " ".join(line for topic in topics.values() for line in topic.splitlines() if not line.startswith("    "))
    return [token for token in text.split() if re.fullmatch(r"\(?[A-Za-z]+\)?[.,;:]?", token)]


def words_in(text: str) -> list[str]:
    return re.findall(r"[a-z]+", text.lower())


def choose_keywords(texts: list[str], count: int, seed: int) -> list[str]:
    """Drawn evenly from the words of three letters or more that are on some pages but at most on half."""
    pages = Counter(word for text in texts for word in set(words_in(text)))
    eligible = sorted(word for word, n in pages.items() if len(word) >= 3 and n <= max(len(texts) / 2, 1))
    return sorted(np.random.default_rng(seed).permutation(eligible)[:count].tolist())


def draw_page(
    tokens: list[str], fonts: tuple[str, ...], damage: Damage, seed: tuple[int, ...]
) -> tuple[Image.Image, list[str], np.ndarray]:
    """The scan, its words, and their centres as (x, y). Text and font depend on the seed alone."""
    rng = np.random.default_rng(seed)
    size = int(rng.integers(28, 37))  # 10 to 13 points
    font = ImageFont.truetype(fonts[rng.integers(len(fonts))], size, layout_engine=ImageFont.Layout.BASIC)
    page = Image.new("L", (WIDTH, HEIGHT))
    pen = ImageDraw.Draw(page)
    words, centres = [], []
    y, leading = MARGIN, size * rng.uniform(1.2, 1.6)
    while y < HEIGHT - MARGIN and len(words) < 500:
        start, x = rng.integers(len(tokens)), MARGIN + size
        for token in tokens[start : start + rng.integers(30, 90)]:
            width = font.getlength(token)
            if x + width > WIDTH - MARGIN:
                x, y = MARGIN, y + leading
            if y >= HEIGHT - MARGIN:
                break
            pen.text((x, y), token, 255, font)
            words.append(token)
            centres.append((x + width / 2, y + 0.65 * size, 1))
            x += width + font.getlength(" ") * rng.uniform(1, 1.3)
        y += 1.5 * leading
    turn = cv2.getRotationMatrix2D((WIDTH / 2, HEIGHT / 2), rng.uniform(-1, 1) * damage.skew, 1)
    ink = cv2.warpAffine(np.asarray(page), turn, page.size).astype(np.float32) / 255
    return Image.fromarray(_scan(ink, damage, rng)), words, np.array(centres) @ turn.T


def _scan(ink: np.ndarray, damage: Damage, rng: np.random.Generator) -> np.ndarray:
    def field(step: int) -> np.ndarray:
        coarse = rng.standard_normal((HEIGHT // step + 2, WIDTH // step + 2), np.float32)
        return cv2.resize(coarse, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)

    blotches = field(3)
    ink *= blotches > np.quantile(blotches[::7, ::7], damage.broken)
    for x, y, radius in rng.integers((0, 0, 1), (WIDTH, HEIGHT, 3), (damage.specks, 3)).tolist():
        cv2.circle(ink, (x, y), radius, 1, -1)
    grey = (215 + 8 * field(600)) * (1 - 0.85 * cv2.GaussianBlur(ink, (0, 0), damage.blur))
    return (grey + damage.noise * rng.standard_normal(ink.shape, np.float32)).clip(0, 255).astype(np.uint8)


def write_pages(folder: Path, count: int, damage: Damage, seed: int) -> dict[str, str]:
    """The text of each page, by file name. Pages that are there already are kept."""
    folder.mkdir(parents=True, exist_ok=True)
    texts = folder.with_suffix(".texts")
    texts.mkdir(exist_ok=True)
    tokens, names = english(), [f"{number:04}.jpg" for number in range(count)]
    for number, name in enumerate(names):
        if not (texts / f"{name}.txt").exists():
            page, words, _ = draw_page(tokens, FONTS, damage, (seed, number))
            page.save(folder / name, quality=85)
            (texts / f"{name}.txt").write_text(" ".join(words))
    return {name: (texts / f"{name}.txt").read_text() for name in names}
