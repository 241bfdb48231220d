"""Stage: add up the terms' counts, and choose the vocabulary."""

from dataclasses import dataclass

import pyarrow as pa

from ...mining.vocabulary.terms import MOST_WORDS, choose_vocabulary
from ...store.objects import put_object
from ...store.shards import Piece, Shard, read_shard
from ..engine.stage import Output, Reduction, Tally


@dataclass(eq=False)
class ChooseVocabulary(Reduction):
    """Tasks are `Shard`s of the terms' keys, so each has its terms' whole counts and passes on only the commonest."""

    terms: list[Piece]
    listed: list[str] | None
    reference_size: int
    title = "Counting words"

    def perform(self, task: Shard, tally: Tally) -> pa.Table:
        counts = read_shard(self.terms, task).drop_columns("key")
        tally.add(len(counts))
        names = [name for name in counts.column_names if name != "term"]
        sums = counts.group_by("term", use_threads=False).aggregate([(name, "sum") for name in names])
        return self.merge([sums.rename_columns({f"{name}_sum": name for name in names})])

    def merge(self, partials: list[pa.Table]) -> pa.Table:
        counts = pa.concat_tables(partials).sort_by([("images", "descending"), ("term", "ascending")])
        return counts.take(pa.arange(0, min(len(counts), 4 * MOST_WORDS)))

    def finish(self, merged: pa.Table) -> Output:
        vocabulary = choose_vocabulary(merged, self.listed, self.reference_size)
        return Output(
            {"vocabulary": [put_object(self.work, "vocabulary", vocabulary)]}, {"words": len(vocabulary.names)}
        )
