"""Sorts all (image, keyword) pairs by keyword and score into the keyword index."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....mining.ranking import places
from ....store.schemas import KEYWORD_INDEX
from ....store.shards import Piece, Shard, balanced_shards, count_shard, shard_count, total_rows
from ....store.spans import Span, read_span, spans
from ...engine.executor import Executor
from ...engine.stage import Output, Outputs, Stage, Tally

SHARD_PAIRS = 500_000
_SCORE_BITS, _TIE_BITS = 30, 12
_WORD_SHIFT = _SCORE_BITS + _TIE_BITS


def pair_keys(names: pa.Array, words: np.ndarray, scores: np.ndarray, images: np.ndarray) -> np.ndarray:
    """Returns keys that sort by keyword and then by falling score, so that a shard may end in the middle of a keyword.

    The bits of a float32 in 0..1 sort as it does. A few bits of the image's key split long runs of equal scores.
    """
    alphabetical = pc.rank(names, tiebreaker="first").to_numpy().astype(np.int64)[words]
    falling = 2**_SCORE_BITS - 1 - scores.view(np.int32).astype(np.int64)
    return alphabetical << _WORD_SHIFT | falling << _TIE_BITS | images % 2**_TIE_BITS


@dataclass(eq=False)
class RankKeywords(Stage):
    """Sorts pairs, ranks them within each keyword, and writes the keyword index.

    Tasks are `Span`s of the pairs' keys.
    """

    pairs: list[Piece]
    title = "Ranking"

    def perform(self, task: Span, tally: Tally) -> Iterator[Output]:
        word = task[0].first >> _WORD_SHIFT
        start = word << _WORD_SHIFT  # `before` counts the last word's pairs in earlier shards
        before = count_shard(self.pairs, Shard(start, task[0].first - 1)) if start < task[0].first else 0
        for pairs in read_span(self.pairs, task):
            pairs = pairs.sort_by([("key", "ascending"), ("image_id", "ascending")])
            words = pairs["key"].to_numpy() >> _WORD_SHIFT
            rank = places(words).astype(np.int64) + 1 + before * (words == word)
            if len(pairs):
                word, before = int(words[-1]), int(rank[-1])
            yield self._write(pairs, rank, tally)

    def _write(self, pairs: pa.Table, rank: np.ndarray, tally: Tally) -> Output:
        extra = [name for name in pairs.column_names if name not in (*KEYWORD_INDEX.names, "key")]
        table = pairs.append_column("rank", pa.array(rank)).select([*KEYWORD_INDEX.names, *extra])
        tally.add(len(table))
        keywords = {row["values"]: row["counts"] for row in pc.value_counts(table["keyword"]).to_pylist()}
        return Output({"keyword_index": [self.work.put_published("keyword_index", table)]}, {"keywords": keywords})


def rank_keywords(executor: Executor, pairs: list[Piece]) -> Outputs:
    count = total_rows(pairs)
    shards = balanced_shards(pairs, shard_count(count, SHARD_PAIRS, executor.workers, least=SHARD_PAIRS / 10))
    return executor.submit(RankKeywords(executor.work, pairs), spans(shards, executor.workers), count)
