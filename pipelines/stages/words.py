"""Stages: find each word's top search results, and correlate the words."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ...features.encoders.settings import EncoderSettings
from ...index.reference import ReferenceFiles
from ...mining.correlations import correlate
from ...mining.exemplars import Survey, describe_words, merge_surveys, survey
from ...mining.method import TextVectors
from ...mining.ranking import entry_rows
from ...mining.vocabulary.terms import Vocabulary
from ...model import encoders
from ...store.columns import images_of, tags_of
from ...store.objects import put_object, read_object
from ...store.schemas import WORD_CORRELATIONS
from ...store.shards import Piece, Shard, read_shard
from ...store.work import read_arrays
from ..engine.stage import Output, Reduction, Stage, Tally
from ..model import open_described, open_reference

_DROPPED = 1000  # words that are named as not indexed: the commonest
_TEXT_WORDS = 5000  # without a word list, the text tower reads only the commonest words


@dataclass(eq=False)
class SurveyWords(Reduction):
    """Tasks are `Shard`s of the reference."""

    reference: ReferenceFiles
    vocabulary: Piece
    counts: list[Piece]
    trained: Piece
    encoding: EncoderSettings | None  # None for ready vectors
    title = "Finding each word's images"

    def perform(self, task: Shard, tally: Tally) -> Survey:
        images = images_of(read_shard(self.reference.images, task), self.reference.words)
        result = survey(images, open_reference(self.reference), self._counts())
        tally.add(len(images))
        return result

    def merge(self, partials: list[Survey]) -> Survey:
        return merge_surveys(partials)

    def finish(self, merged: Survey) -> Output:
        vocabulary: Vocabulary = read_object(self.work, self.vocabulary, [Vocabulary])
        words = describe_words(
            vocabulary, self._counts(), merged, open_reference(self.reference), self._text(vocabulary)
        )
        unseen = np.flatnonzero(words.indexed & (words.counts == 0) & (words.text is None))
        facts = {
            "indexed": int(words.indexed.sum()),
            "unseen": [words.names[word] for word in unseen],
            "dropped": [words.names[word] for word in np.flatnonzero(~words.indexed)[:_DROPPED]],
        }
        return Output({"words": [put_object(self.work, "words", words)]}, facts)

    def _counts(self) -> np.ndarray:
        return np.sum([read_arrays(piece)["counts"] for piece in self.counts], axis=0)

    def _text(self, vocabulary: Vocabulary) -> TextVectors | None:
        read = vocabulary.names[: sum(vocabulary.listed) or _TEXT_WORDS]
        text = encoders.encode_text(self.encoding, read) if self.encoding else None
        if text is None:
            return None
        text, trained = np.pad(text, ((0, len(vocabulary.names) - len(read)), (0, 0))), read_arrays(self.trained)
        return TextVectors.centred(text, trained["mean"], trained["squares"])


@dataclass(eq=False)
class CorrelateWords(Stage):
    """Tasks are `range`s of words. Each reads the whole reference's tags, and holds only its own words' rows."""

    reference: ReferenceFiles
    words: Piece
    title = "Correlating words"

    def perform(self, task: range, tally: Tally) -> Output:
        words, rows = open_described(self.work, self.words), np.array(task)
        shards = (
            tags_of(read_shard([piece], columns=["key", "words"]), len(words.names)) for piece in self.reference.images
        )
        matrices = dict(zip(("cooccurrence", "content", "combined"), correlate(rows, shards, words), strict=True))
        word, other = rows[entry_rows(matrices["combined"])], matrices["combined"].indices
        names = pa.array(words.names, pa.string())
        values = [matrix.data for matrix in matrices.values()]
        table = pa.table([names.take(word), names.take(other), *values], schema=WORD_CORRELATIONS)
        table = table.filter(words.indexed[word])
        table = table.sort_by([("word", "ascending"), ("combined", "descending"), ("other", "ascending")])
        tally.add(len(rows))
        return Output(
            {
                "correlations": [put_object(self.work, "correlations", matrices)],
                "word_correlations": [self.work.put_published("word_correlations", table)],
            }
        )
