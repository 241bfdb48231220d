"""Encodes words with the encoder's text tower."""

from collections.abc import Sequence

import numpy as np

from ..features.encoders.settings import EncoderSettings
from ..features.encoders.text import can_read
from ..mining.method import WordVectors
from ..mining.vocabulary import everyday
from . import encoders


def read_names(encoding: EncoderSettings, names: Sequence[str]) -> np.ndarray | None:
    """Returns the names' vectors, or None without a text tower.

    An everyday word is encoded under its usual name, in whatever language it was given.
    """
    return encoders.encode_text(encoding, [entry.name if (entry := everyday.find(name)) else name for name in names])


def readable(encoding: EncoderSettings | None, names: Sequence[str], words: np.ndarray) -> np.ndarray:
    """Returns those of the `words` among `names` that are in a script which the text tower knows, if there is one."""
    tower = encoding and encoders.text_tower(encoding)
    return words[np.array([bool(tower and can_read(tower, names[int(word)])) for word in words], bool)]


def read_word_vectors(
    encoding: EncoderSettings | None, names: Sequence[str], words: np.ndarray, mean: np.ndarray
) -> WordVectors | None:
    """Encodes the readable `words` among `names`, and the everyday list. Returns None if there are none."""
    if encoding is None or not len(words := readable(encoding, names, words)):
        return None
    vectors = read_names(
        encoding, [*(entry.name for entry in everyday.entries()), *(names[int(word)] for word in words)]
    )
    if vectors is None:
        return None
    listed, own = np.split(vectors, [len(everyday.entries())])
    return WordVectors.of(names, words, own, listed, mean)
