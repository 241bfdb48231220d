"""Stages: find each word's top search results, and correlate the words."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ...features.encoders.settings import EncoderSettings
from ...index.reference import ReferenceFiles
from ...mining.correlations import correlate
from ...mining.describing import describe_words, words_to_read
from ...mining.exemplars import Survey, merge_surveys, survey
from ...mining.head import Head
from ...mining.ranking import entry_rows
from ...mining.vocabulary.words import Vocabulary
from ...model.centring import Centring
from ...model.reading import read_words
from ...store.columns import images_of, tags_of
from ...store.objects import put_object, read_object
from ...store.schemas import WORD_CORRELATIONS
from ...store.shards import Piece, Shard, read_shard
from ..engine.stage import Output, Reduction, Stage, Tally
from ..model import open_described, open_reference
from .head import tag_counts


@dataclass(eq=False)
class SurveyWords(Reduction):
    """Tasks are `Shard`s of the reference."""

    reference: ReferenceFiles
    vocabulary: Piece
    counts: list[Piece]
    head: Piece
    trained: Piece
    encoding: EncoderSettings | None  # None for ready vectors
    title = "Finding each word's images"

    def perform(self, task: Shard, tally: Tally) -> Survey:
        images = images_of(read_shard(self.reference.images, task), self.reference.words)
        result = survey(images, open_reference(self.reference), tag_counts(self.counts))
        tally.add(len(images))
        return result

    def merge(self, partials: list[Survey]) -> Survey:
        return merge_surveys(partials)

    def finish(self, merged: Survey) -> Output:
        vocabulary: Vocabulary = read_object(self.work, self.vocabulary, [Vocabulary])
        head, counts = read_object(self.work, self.head, [Head]), tag_counts(self.counts)
        reference, mean = open_reference(self.reference), Centring.read(self.trained).mean
        read = words_to_read(vocabulary, counts, head, reference.size)
        text = read_words(self.encoding, vocabulary.names, read, mean)
        words, dropped = describe_words(vocabulary, counts, merged, reference, head, text)
        unseen = np.flatnonzero(words.indexed & (words.counts == 0) & (words.text is None))
        facts = {
            "indexed": int(words.indexed.sum()),
            "asked": vocabulary.names[: vocabulary.asked],
            "unseen": [words.names[word] for word in unseen],
            "dropped": dropped,
        }
        return Output({"words": [put_object(self.work, "words", words)]}, facts)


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
