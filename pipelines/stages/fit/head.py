"""Fits the head, from sums over all shards of the reference."""

from dataclasses import dataclass

import numpy as np

from ....index.reference import ReferenceFiles
from ....mining.head import Head, Sums, head_words
from ....model.parts import store_head
from ....store.columns import images_of
from ....store.shards import Piece, read_shard
from ....store.work import read_data
from ...engine.stage import Output, Reduction, Tally
from .vocabulary import open_vocabulary

_BLOCK = 16_384  # images whose products are added in single precision


def tag_counts(counts: list[Piece]) -> np.ndarray:
    """Returns the (words,) counts of the reference images that carry each word, added up over the shards."""
    return np.sum([read_data(piece) for piece in counts], axis=0)


@dataclass(eq=False)
class FitHead(Reduction):
    """Adds up the head's sums, and solves it. A task is a tuple of the reference's pieces."""

    reference: ReferenceFiles
    vocabulary: Piece
    counts: list[Piece]
    title = "Fitting the head"

    def perform(self, task: tuple[Piece, ...], tally: Tally) -> Sums:
        words, sums = self._words(), []
        for piece in task:
            for block in images_of(read_shard([piece]), self.reference.words).blocks(_BLOCK):
                sums = [Sums.total([*sums, Sums.of(block, words)])]
                tally.add(len(block))
        return sums[0]

    def merge(self, partials: list[Sums]) -> Sums:
        return Sums.total(partials)

    def finish(self, merged: Sums) -> Output:
        return Output({"head": [self.work.put_data("head", store_head(Head.fit(merged, self._words())))]})

    def _words(self) -> np.ndarray:
        return head_words(tag_counts(self.counts), open_vocabulary(self.vocabulary).candidates)
