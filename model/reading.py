"""Has the encoder's text tower read the words."""

from collections.abc import Sequence

import numpy as np

from ..features.encoders.settings import EncoderSettings
from ..mining.method import WordVectors
from ..mining.vocabulary import everyday
from . import encoders


def read_names(encoding: EncoderSettings, names: Sequence[str]) -> np.ndarray | None:
    """The names' vectors. An everyday word is read under its usual name, in whatever language it was given."""
    return encoders.encode_text(encoding, [entry.name if (entry := everyday.find(name)) else name for name in names])


def read_word_vectors(
    encoding: EncoderSettings | None, names: Sequence[str], words: np.ndarray, mean: np.ndarray
) -> WordVectors | None:
    """Read some of the named words, and the everyday list. None without a text tower, or with no `words`."""
    if encoding is None or not len(words):
        return None
    vectors = read_names(
        encoding, [*(entry.name for entry in everyday.entries()), *(names[int(word)] for word in words)]
    )
    if vectors is None:
        return None
    listed, own = np.split(vectors, [len(everyday.entries())])
    return WordVectors(words, own, listed, mean)
