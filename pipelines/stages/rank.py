"""Sorts all (image, keyword) pairs by keyword and score into the keyword index."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...mining.ranking import places
from ...store.schemas import KEYWORD_INDEX
from ...store.shards import Piece, Shard, balanced_shards, count_shard, read_shard, shard_count, total_rows
from ..engine.executor import Executor
from ..engine.stage import Output, Stage, Tally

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

    Tasks are `Shard`s of the pairs' keys.
    """

    pairs: list[Piece]
    title = "Ranking"

    def perform(self, task: Shard, tally: Tally) -> Output:
        pairs = read_shard(self.pairs, task).sort_by([("key", "ascending"), ("image_id", "ascending")])
        words = pairs["key"].to_numpy() >> _WORD_SHIFT
        rank = places(words).astype(np.int64) + 1
        if len(pairs) and (start := int(words[0]) << _WORD_SHIFT) < task.first:
            rank[words == words[0]] += count_shard(self.pairs, Shard(start, task.first - 1))
        extra = [name for name in pairs.column_names if name not in (*KEYWORD_INDEX.names, "key")]
        table = pairs.append_column("rank", pa.array(rank)).select([*KEYWORD_INDEX.names, *extra])
        tally.add(len(table))
        keywords = {row["values"]: row["counts"] for row in pc.value_counts(table["keyword"]).to_pylist()}
        return Output({"keyword_index": [self.work.put_published("keyword_index", table)]}, {"keywords": keywords})


def rank_keywords(executor: Executor, pairs: list[Piece]) -> list[Output]:
    count = total_rows(pairs)
    parts = 1 if count < SHARD_PAIRS // 5 else shard_count(count, SHARD_PAIRS, executor.runner.workers)
    return executor.run(RankKeywords(executor.work, pairs), balanced_shards(pairs, parts), count)
