"""Turns free text into a query for the targets' vectors, with the text tower, which stays loaded."""

import numpy as np

from ..features.encoders.settings import EncoderSettings
from ..features.encoders.siglip_text import TextReader
from ..mining.method import WordVectors
from ..mining.vocabulary import everyday
from . import encoders
from .reading import read_names


class PhraseReader:
    """Encodes one text at a time. Unlike keywords, texts are never cached on disk. Threads may share it."""

    def __init__(self, encoding: EncoderSettings, mean: np.ndarray) -> None:
        """Loads the text tower. `mean` is what the images' vectors were centred on."""
        tower, listed = (
            encoders.text_tower(encoding),
            read_names(encoding, [entry.name for entry in everyday.entries()]),
        )
        assert tower and listed is not None
        self._reader = TextReader(tower, encoding)
        self.uncentred = WordVectors.of([], np.empty(0, np.int64), listed[:0], listed, mean).uncentred
        self._usual, self._columns = listed.mean(axis=0), listed.any(axis=0)  # joined encoders have the other columns

    def direction(self, text: str) -> np.ndarray:
        """Returns what sets a text apart from words in general. It is to be multiplied with `uncentred` vectors.

        Some pictures lie near every text, and would otherwise come first for many.
        """
        vector = np.zeros_like(self._usual)
        vector[self._columns] = self._reader.vector(text)
        return vector - self._usual

    def warnings(self, text: str) -> list[str]:
        """Returns a sentence for each way in which the tower will misread a text."""
        found = []
        if self._reader.tokens(text) == self._reader.tokens(f"{text} more"):
            found.append("The encoder reads only the start of a long text: about 50 words.")
        if not self._reader.tower.can_read(text):
            found.append("The encoder was trained on English, and makes little of other scripts; siglip2 reads them.")
        return found
