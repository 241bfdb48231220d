"""Adds up the terms' counts, and makes words of them."""

import functools
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ....features.encoders.settings import EncoderSettings
from ....index.reference import lowest_keys
from ....mining.head import head_words
from ....mining.held_out import SAMPLE
from ....mining.vocabulary import everyday
from ....mining.vocabulary.likeness import likeness
from ....mining.vocabulary.synonyms import LEAST_IMAGES, merge_synonyms
from ....mining.vocabulary.words import MOST_WORDS, Vocabulary, Wishes, choose_vocabulary
from ....model.parts import restore_vocabulary, store_vocabulary
from ....model.reading import read_names, readable
from ....store.images import unit
from ....store.lists import whole
from ....store.process import open_once
from ....store.shards import Piece
from ....store.spans import Span, read_span
from ....store.work import read_data
from ...engine.stage import Output, Reduction, Tally
from ..ingest.vectors import sampled_vectors
from .reference_rows import ReferenceRows


def open_vocabulary(vocabulary: Piece) -> Vocabulary:
    return open_once("vocabulary", vocabulary, lambda: restore_vocabulary(read_data(vocabulary)))


@dataclass(eq=False)
class ChooseVocabulary(Reduction):
    """Adds up the terms' counts, chooses the words, and merges synonyms.

    Tasks are `Span`s of the terms' keys, so each has its terms' whole counts and passes on only the commonest.
    """

    reference: ReferenceRows
    wishes: Wishes
    encoding: EncoderSettings | None  # None unless the encoder has a text tower
    title = "Counting words"

    def perform(self, task: Span, tally: Tally) -> pa.Table:
        shards = (self._sums(counts, tally) for counts in read_span(self.reference.terms, task))
        return functools.reduce(lambda merged, sums: self.merge([merged, sums]), shards)

    def _sums(self, counts: pa.Table, tally: Tally) -> pa.Table:
        counts = counts.drop_columns("key")
        tally.add(len(counts))
        names = [name for name in counts.column_names if name != "term"]
        sums = counts.group_by("term", use_threads=False).aggregate([(name, "sum") for name in names])
        return self.merge([sums.rename_columns({f"{name}_sum": name for name in names})])

    def merge(self, partials: list[pa.Table]) -> pa.Table:
        counts = pa.concat_tables(partials).sort_by([("images", "descending"), ("term", "ascending")])
        return counts.take(pa.arange(0, min(len(counts), 4 * MOST_WORDS)))

    def finish(self, merged: pa.Table) -> Output:
        vocabulary = self._with_synonyms(choose_vocabulary(merged, self.wishes, self.reference.size))
        if self.wishes.confirmed:
            wishes = self.wishes.keeping_confirmed(vocabulary)
            vocabulary = self._with_synonyms(choose_vocabulary(merged, wishes, self.reference.size))
        return Output(
            {"vocabulary": [self.work.put_data("vocabulary", store_vocabulary(vocabulary))]},
            {"words": len(vocabulary.names), "languages": vocabulary.languages, "english": vocabulary.is_english},
        )

    def _with_synonyms(self, vocabulary: Vocabulary) -> Vocabulary:
        counts = np.array(vocabulary.counts)
        words = head_words(counts * (counts >= LEAST_IMAGES) * np.logical_not(vocabulary.untranslated), len(counts))
        words = readable(self.encoding, vocabulary.meanings, words)
        if vocabulary.is_closed or not self.encoding or len(words) < 2:
            return vocabulary
        text = read_names(self.encoding, [vocabulary.meanings[word] for word in words])
        listed = read_names(self.encoding, [entry.name for entry in everyday.entries()])
        assert text is not None and listed is not None
        sample, cosines = lowest_keys(self.reference.rows, SAMPLE), likeness(text @ text.T, listed)
        vectors = unit(sampled_vectors(self.reference.vectors, sample["key"].to_numpy()))
        return merge_synonyms(vocabulary, words, cosines, vectors, vocabulary.matrix(whole(sample["terms"])))
