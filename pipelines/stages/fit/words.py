"""Finds each word's top search results, and correlates the words."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ....features.encoders.settings import EncoderSettings
from ....index.reference import ReferenceFiles, open_reference
from ....mining.correlations import correlate
from ....mining.describing import describe_words, words_to_read
from ....mining.exemplars import Survey, merge_surveys, survey
from ....mining.method import Words
from ....mining.ranking import entry_rows
from ....model.parts import restore_head, restore_words, store_correlations, store_words
from ....model.preparing import Centring
from ....model.reading import read_word_vectors
from ....store.columns import images_of, tags_of
from ....store.process import open_once
from ....store.schemas import WORD_CORRELATIONS
from ....store.shards import Piece, Shard, read_shard
from ....store.work import read_data
from ...engine.stage import Output, Reduction, Stage, Tally
from .head import tag_counts
from .vocabulary import open_vocabulary


def open_described(words: Piece) -> Words:
    """Returns the stored words, without their correlations. They are read once a process."""
    return open_once("described", words, lambda: restore_words(read_data(words)))


@dataclass(eq=False)
class SurveyWords(Reduction):
    """Finds each word's exemplars, and decides which words are keywords. Tasks are `Shard`s of the reference."""

    reference: ReferenceFiles
    vocabulary: Piece
    counts: list[Piece]
    head: Piece
    encoding: EncoderSettings | None  # None if the vectors came from an `embedding` column
    title = "Finding each word's images"

    def perform(self, task: Shard, tally: Tally) -> Survey:
        images = images_of(read_shard(self.reference.images, task), self.reference.words)
        result = survey(images, open_reference(self.reference), tag_counts(self.counts))
        tally.add(len(images))
        return result

    def merge(self, partials: list[Survey]) -> Survey:
        return merge_surveys(partials)

    def finish(self, merged: Survey) -> Output:
        vocabulary = open_vocabulary(self.vocabulary)
        head, counts = restore_head(read_data(self.head)), tag_counts(self.counts)
        reference, mean = open_reference(self.reference), Centring.read(self.reference.trained).mean
        read = words_to_read(vocabulary, counts, head, reference.size)
        text = read_word_vectors(self.encoding, vocabulary.meanings, read, mean)
        words, dropped = describe_words(vocabulary, counts, merged, reference, head, text)
        unseen = np.setdiff1d(np.flatnonzero(words.indexed & (words.counts == 0)), text.words if text else [])
        facts = {
            "indexed": int(words.indexed.sum()),
            "asked": vocabulary.names[: vocabulary.asked],
            "unseen": [words.names[word] for word in unseen],
            "dropped": dropped,
        }
        return Output({"words": [self.work.put_data("words", store_words(words))]}, facts)


@dataclass(eq=False)
class CorrelateWords(Stage):
    """Computes the relations between words, and writes `word_correlations/`.

    Tasks are `range`s of words. Each reads the whole reference's tags, and holds only its own words' rows.
    """

    reference: ReferenceFiles
    words: Piece
    title = "Correlating words"

    def perform(self, task: range, tally: Tally) -> Output:
        words, rows = open_described(self.words), np.array(task)
        shards = (
            tags_of(read_shard([piece], columns=["key", "words"]), len(words.names)) for piece in self.reference.images
        )
        matrices = correlate(rows, shards, words)
        word, other = rows[entry_rows(matrices[-1])], matrices[-1].indices
        names = pa.array(words.names, pa.string())
        values = [matrix.data for matrix in matrices]
        table = pa.table([names.take(word), names.take(other), *values], schema=WORD_CORRELATIONS)
        table = table.filter(words.indexed[word])
        table = table.sort_by([("word", "ascending"), ("combined", "descending"), ("other", "ascending")])
        tally.add(len(rows))
        return Output(
            {
                "correlations": [self.work.put_data("correlations", store_correlations(*matrices))],
                "word_correlations": [self.work.put_published("word_correlations", table)],
            }
        )
