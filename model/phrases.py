"""Turns free text into a query for the targets' vectors, with the text tower, which stays loaded."""

import functools
import unicodedata

import numpy as np

from ..features.encoders import siglip_text
from ..features.encoders.settings import EncoderSettings
from ..mining.method import WordVectors
from ..mining.vocabulary import everyday
from ..store.images import unit
from .reading import read_names


class PhraseReader:
    """Encodes one text at a time. Unlike keywords, texts are never cached on disk. Threads may share it."""

    def __init__(self, encoding: EncoderSettings, mean: np.ndarray) -> None:
        """Loads the text tower. `mean` is what the images' vectors were centred on."""
        self._tokens = functools.partial(siglip_text.tokens, siglip_text.tokenizer(encoding))
        checkpoint = siglip_text.CHECKPOINT
        identity = f"{checkpoint.identity(encoding, 'siglip-text')} v1"
        self._network = checkpoint.network(encoding, "siglip-text", identity, siglip_text.build)
        listed = read_names(encoding, [entry.name for entry in everyday.entries()])
        assert listed is not None
        self.uncentred = WordVectors.of([], np.empty(0, np.int64), listed[:0], listed, mean).uncentred
        self._usual, self._columns = listed.mean(axis=0), listed.any(axis=0)  # joined encoders have the other columns

    def direction(self, text: str) -> np.ndarray:
        """Returns what sets a text apart from words in general. It is to be multiplied with `uncentred` vectors.

        Some pictures lie near every text, and would otherwise come first for many.
        """
        vector = np.zeros_like(self._usual)
        vector[self._columns] = unit(self._network.run([text], self._tokens)[0])
        return vector - self._usual

    def warnings(self, text: str) -> list[str]:
        """Returns a sentence for each way in which the tower will misread a text."""
        found = []
        if self._tokens(text) == self._tokens(f"{text} more"):
            found.append("The encoder reads only the start of a long text: about 50 words.")
        if any(letter.isalpha() and "LATIN" not in unicodedata.name(letter, "") for letter in text):
            found.append("The encoder was trained on English, and makes little of other scripts.")
        return found
