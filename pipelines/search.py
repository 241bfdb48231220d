"""Ranks the targets for any text, or by likeness to one of them. It does not import Beam."""

import os
import re
import threading
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from ..index.keywords import TOP, KeywordIndex, check_top, lowest_score
from ..index.targets import HITS, TargetIndex, best_hits
from ..model import encoders
from ..model.matching import encoding_for_pictures
from ..model.phrases import PhraseReader
from ..model.preparing import Centring
from ..model.published import Published, open_published
from ..store.errors import InputError
from ..store.snapshot import Snapshot, open_snapshot

_LONGEST_TEXT = 2000  # letters, which is far more than the text tower takes
_LONGEST_PHRASE = 5  # words
_PUNCTUATION = re.compile(r"""[,;:!?()\[\]"“”„«»，、。]|\.(?=\s|$)""")


@dataclass(frozen=True)
class Found:
    images: pa.Table  # image_id, score and uri, best first
    note: str | None = None  # what the user should know about how the text was read


class Searcher:
    """Searches one snapshot. It loads each part when a search first needs it, and keeps it. Threads may share it."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot.last_run()
        self._keywords = KeywordIndex(self.snapshot)
        self._lock = threading.RLock()
        self._opened: tuple[Published, TargetIndex] | None = None
        self._reader: PhraseReader | None = None

    def text(self, text: str, top: int = TOP, min_score: float | None = None) -> Found:
        """Ranks the targets for a text, by the encoder's text tower or else by the keywords among its words."""
        check_top(top)
        least = lowest_score(min_score)
        text = " ".join(text.encode(errors="ignore").decode().split())[:_LONGEST_TEXT]
        if not any(map(str.isalnum, text)):
            raise InputError("give some words to search for")
        reader = self._phrase_reader()
        found = self._by_tower(reader, text, top) if reader else self._by_keywords(text, top)
        return Found(found.images.filter(pc.greater_equal(found.images["score"], least)), found.note)

    def like(self, image_id: str, top: int = TOP) -> Found:
        """Ranks the targets by their cosine to one of them, which is itself among the first."""
        check_top(top)
        _, targets = self._open()
        if (vector := targets.vector(image_id)) is None:
            raise InputError(f"{image_id!r} is not a target that the run in {self.snapshot.out} could read")
        return Found(targets.nearest(vector, top))

    def _by_tower(self, reader: PhraseReader, text: str, top: int) -> Found:
        """Ranks by the text tower. If the whole text is one keyword, its images score as the keyword index says.

        That score has learnt from the reference's tags too. Those of several keywords are not used, since a brown dog
        is more than something brown and a dog.
        """
        _, targets = self._open()
        hits, notes = targets.nearest(reader.direction(text), top, restore=reader.uncentred), reader.warnings(text)
        if keyword := self._keywords.find(text):
            listed = self._keywords.search([keyword], top=top).select(HITS.names)
            highest = (
                pa.concat_tables([listed.cast(HITS), hits]).group_by(["image_id", "uri"]).aggregate([("score", "max")])
            )
            hits = best_hits(highest.rename_columns({"score_max": "score"}).select(HITS.names), top)
            notes.insert(0, f"The images that have the keyword {keyword!r} are scored by it.")
        return Found(hits, " ".join(notes) or None)

    def _by_keywords(self, text: str, top: int) -> Found:
        cause = "This index was made without a text tower"
        if not (keywords := self._keywords_among(text)):
            return Found(HITS.empty_table(), f"{cause}, so only keywords can be found, and the text has none.")
        note = f"{cause}, so only the keywords in the text were used: {', '.join(keywords)}."
        if len(hits := self._keywords.search(keywords, top=top)):
            return Found(hits, note)
        hits = self._keywords.search(keywords, match_any=True, top=top)
        return Found(hits, f"{note} No image has them all, so these have at least one.")

    def _keywords_among(self, text: str) -> list[str]:
        """Returns the keywords in a text. A phrase goes before its words."""
        if keyword := self._keywords.find(text):
            return [keyword]
        words, found = _PUNCTUATION.sub(" ", text).split(), []
        while words:
            lengths = range(min(len(words), _LONGEST_PHRASE), 0, -1)
            phrases = ((length, self._keywords.find(" ".join(words[:length]))) for length in lengths)
            length, keyword = next((phrase for phrase in phrases if phrase[1]), (1, None))
            words, found = words[length:], [*found, keyword]
        return list(dict.fromkeys(filter(None, found)))

    def _open(self) -> tuple[Published, TargetIndex]:
        with self._lock:
            if self._opened is None:
                self._opened = (published := open_published(self.snapshot)), published.target_index()
            return self._opened

    def _phrase_reader(self) -> PhraseReader | None:
        """Returns the text tower, or None if the encoder has none."""
        with self._lock:
            stored = self._open()[0].files
            if self._reader is None and stored.encoding and encoders.reads_words(stored.encoding):
                mean = Centring.read(stored.trained).mean
                self._reader = PhraseReader(encoding_for_pictures(stored), mean, stored.words)
            return self._reader


def open_searcher(out: str | os.PathLike[str]) -> Searcher:
    return Searcher(open_snapshot(out))


def search(out: str | os.PathLike[str], text: str, *, top: int = TOP, min_score: float | None = None) -> Found:
    """Ranks the targets for any text. For more than one search, `open_searcher` saves loading the encoder again."""
    return open_searcher(out).text(text, top, min_score)
