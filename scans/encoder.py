"""Implements the encoder for scanned text, for which an image's regions are its words."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import cv2
import numpy as np
from more_itertools import chunked

from ..features.encoders.encoder import Encoded
from ..features.encoders.settings import EncoderSettings
from ..features.pictures.decode import decode_pages
from ..store.images import Regions, unit
from ..store.process import borrowed
from .cleaning import clean, ink_of, skew_of, turned
from .word_finding import find_words
from .word_projection import DIMENSIONS, VERSION, load_projection
from .word_shapes import FRAMINGS, Framing, shapes

_TALLEST_STRIP = 600  # pixels
_WIDEST_WORD = 4  # heights; a wider or many-lined strip is also searched for the words in it


def identity(settings: EncoderSettings) -> str:
    return f"words {VERSION}"


def load(settings: EncoderSettings) -> WordEncoder:
    return WordEncoder(load_projection())


@contextmanager
def _on_one_thread() -> Iterator[None]:
    def limit() -> Callable[[], object]:
        before = cv2.getNumThreads()
        cv2.setNumThreads(1)
        return lambda: cv2.setNumThreads(before)

    with borrowed("opencv", limit):
        yield


@dataclass(frozen=True)
class WordEncoder:
    projection: np.ndarray

    @_on_one_thread()
    def describe(self, inks: Iterable[np.ndarray], framing: Framing = FRAMINGS[0]) -> np.ndarray:
        """Returns (words, DIMENSIONS) unit vectors for the inks of some words."""
        blocks = [np.empty((0, DIMENSIONS), np.float32)]
        for block in chunked(inks, 512):
            blocks.append(unit(shapes(block, framing) @ self.projection[1:] + self.projection[0]))
        return np.vstack(blocks)

    @_on_one_thread()
    def encode(self, files: Sequence[bytes], given: Sequence[np.ndarray | None] = ()) -> Encoded:
        """Encodes each file, with a region for each word in it.

        `given` holds each file's own word boxes, if it has any, laid out as `Regions.boxes`. A word image's vector is
        that word's, so it can serve as an exemplar. A page's is the mean of its words'.
        """
        vectors = np.zeros((len(files), DIMENSIONS), np.float32)
        words, boxes, offsets = [self.describe([])], [np.empty((0, 5))], [0]
        for file, (data, own) in enumerate(zip(files, given or [None] * len(files), strict=True)):
            offsets.append(offsets[-1])
            for number, picture in enumerate(decode_pages(data)):
                grey = np.asarray(picture.convert("L"))
                if own is None:
                    inks, found, is_strip = _found_words(grey)
                    words.append(self.describe(inks))
                else:
                    found, is_strip = own[own[:, 0] == number, 1:].clip(0, picture.size * 2), False
                    inks = list(_given_words(grey, found))
                    words.append(np.vstack([self.describe(inks, framing) for framing in FRAMINGS]))
                    found = np.tile(found, (len(FRAMINGS), 1))
                boxes.append(np.insert(found.clip(0, picture.size * 2), 0, number, axis=1))
                vectors[file] += words[-1][: 1 if is_strip else None].sum(0)
                offsets[-1] += len(found)
        return Encoded(unit(vectors), Regions(np.array(offsets), np.vstack(words), np.vstack(boxes).astype(np.int32)))


def _found_words(grey: np.ndarray) -> tuple[list[np.ndarray], np.ndarray, bool]:
    """Returns the words' inks and boxes, and whether the image may be a single word. If so, it is the first of them."""
    height, width = grey.shape
    strip = [ink] if height <= _TALLEST_STRIP and (ink := ink_of(grey)).any() else []
    whole = np.tile([0, 0, width, height], (len(strip), 1))
    if min(height, width) < 8 or (strip and width <= _WIDEST_WORD * height and _is_one_line(strip[0])):
        return strip, whole, True
    page = clean(grey)
    found = list(find_words(page.ink))
    boxes = page.boxes_on_scan(np.array([box for _, box in found]).reshape(-1, 4))
    return strip + [ink for ink, _ in found], np.vstack([whole, boxes]), bool(strip)


def _is_one_line(ink: np.ndarray) -> bool:
    """Checks whether an image holds a single line, by whether its letters are tall for it."""
    stats = cv2.connectedComponentsWithStats((ink > 0.3).astype(np.uint8))[2][1:]
    return bool(stats[:, cv2.CC_STAT_AREA] @ (stats[:, cv2.CC_STAT_HEIGHT] - len(ink) / 4.5) > 0)


def _given_words(grey: np.ndarray, boxes: np.ndarray) -> Iterable[np.ndarray]:
    angle = skew_of(ink_of(grey))
    for left, top, right, bottom in boxes:
        ink = ink_of(grey[top:bottom, left:right]) if left < right and top < bottom else np.zeros((1, 1), np.float32)
        yield turned(ink, angle, 1).ink if abs(angle) > 1 else ink
