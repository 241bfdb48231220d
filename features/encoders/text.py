"""Holds what all text towers share: their interface, their prompt, and the cache of words."""

import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Protocol

import numpy as np

from ...store.text.spelling import lowered
from . import cache
from .settings import EncoderSettings

PROMPT = "an image tagged {}"


class Reader(Protocol):
    """Holds a loaded text tower, which threads may share."""

    def tokens(self, text: str) -> list[int]:
        """Returns the token ids of a text's prompt, as far as the tower reads it."""
        ...

    def vector(self, text: str) -> np.ndarray: ...

    def vectors(self, texts: Sequence[str]) -> Iterator[np.ndarray]: ...


class Tower(Protocol):
    """Turns text into unit vectors in the space of an encoder's pictures."""

    @property
    def is_multilingual(self) -> bool: ...

    def encode(self, settings: EncoderSettings, words: Sequence[str]) -> np.ndarray:
        """Returns (words, dimensions) unit vectors, which are cached on disk."""
        ...

    def reader(self, settings: EncoderSettings) -> Reader: ...


def prompt(text: str) -> str:
    """Returns what a tower reads for a text. They were trained on lower case."""
    spaced = text.replace("_", " ").replace("-", " ")  # SigLIP's tokenizer would drop these, and join the parts
    return PROMPT.format(lowered(spaced))


def can_read(tower: Tower, text: str) -> bool:
    """Tells whether a tower knows a text's script. To one that does not, all such texts are much the same."""
    letters = (letter for letter in text if letter.isalpha() and not letter.isascii())
    return tower.is_multilingual or all("LATIN" in unicodedata.name(letter, "") for letter in letters)


def cached_vectors(
    identity: str, words: Sequence[str], ready: Mapping[str, bytes], load: Callable[[], Reader]
) -> np.ndarray:
    """Returns the words' vectors, and loads a reader only if some are neither `ready` nor in the cache on disk."""
    asked = [*words] or [""]  # one vector at least, to know their length
    keys = {word: f"{identity} {PROMPT.format(word)}" for word in asked}
    known = {word: ready.get(word) or cache.read("words", key) or b"" for word, key in keys.items()}
    if missing := [word for word, vector in known.items() if not vector]:
        for word, vector in zip(missing, load().vectors(missing), strict=True):
            known[word] = vector.tobytes()
            cache.write("words", keys[word], known[word])
    return np.array([np.frombuffer(known[word], np.float32) for word in asked])[: len(words)]
