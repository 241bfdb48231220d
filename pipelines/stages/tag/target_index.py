"""Builds the index of the targets, which free text and search by image use."""

from dataclasses import dataclass

from ....index.target_shards import TargetShard
from ....store.shards import Piece, total_rows
from ...engine.executor import Executor
from ...engine.stage import Output, Outputs, Stage, Tally


@dataclass(eq=False)
class IndexTargets(Stage):
    """Writes one shard of the targets' index for each task, which is a piece of the prepared targets."""

    title = "Indexing the targets"

    def perform(self, task: Piece, tally: Tally) -> Output:
        stored = self.work.put("target_index", TargetShard.of_targets(task).with_codes(), ".arrow")
        tally.add(task.rows)
        return Output({"target_index": [stored]})


def index_targets(executor: Executor, targets: list[Piece]) -> Outputs:
    return executor.submit(IndexTargets(executor.work), targets, total_rows(targets))
