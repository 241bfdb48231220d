"""Turns free text into a query for the targets' vectors, with the text tower, which stays loaded."""

import numpy as np

from ..features.encoders import hub_model
from ..features.encoders.settings import EncoderSettings
from ..features.encoders.text import can_read
from ..mining.method import WordVectors
from ..mining.vocabulary import everyday
from ..store.shards import Piece
from ..store.work import read_data
from . import encoders
from .parts import restore_words
from .reading import read_names


class PhraseReader:
    """Encodes one text at a time. Unlike keywords, texts are never cached on disk. Threads may share it."""

    def __init__(self, encoding: EncoderSettings, mean: np.ndarray, words: Piece) -> None:
        """Loads the text tower. `mean` is what the images' vectors were centred on, and `words` are the model's."""
        found = encoders.text_part(encoding)
        assert found
        self._tower, own = found
        # No everyday vectors are shipped for a hub model, and a new machine would take minutes over them.
        kept = restore_words(read_data(words)).text if isinstance(self._tower, hub_model.TextTower) else None
        listed = kept.everyday if kept else read_names(encoding, [entry.name for entry in everyday.entries()])
        assert listed is not None
        self._reader = self._tower.reader(own)
        text = WordVectors.of([], np.empty(0, np.int64), listed[:0], listed, mean)
        self.uncentred, self._usual, self._columns = text.uncentred, listed.mean(axis=0), text.columns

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
        if not can_read(self._tower, text):
            found.append("The encoder was trained on English, and makes little of other scripts; siglip2 reads them.")
        return found
