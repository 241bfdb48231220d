"""Gives each target its keywords, and lists the pairs for the keyword index."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....mining.hits import Hits, locate
from ....mining.ranking import entry_rows
from ....mining.registry import make_method
from ....mining.reverse import find_matches, regions_of, target_scores
from ....model.folder import ModelFiles
from ....model.model import Model, open_model
from ....store.columns import images_of
from ....store.lists import list_rows, lists
from ....store.schemas import BOX
from ....store.shards import Piece, Shard, even_shards, read_shard, total_rows
from ...engine.executor import Executor
from ...engine.stage import Output, Outputs, Stage, Tally
from .rank import pair_keys

_BLOCK = 2048


@dataclass(eq=False)
class AnnotateTargets(Stage):
    """Writes `annotations/`, and the pairs for the keyword index. Tasks are `Shard`s of the targets."""

    targets: list[Piece]
    model: ModelFiles
    title = "Annotating"

    def perform(self, task: Shard, tally: Tally) -> Output:
        targets = read_shard(self.targets, task)
        if not len(targets):
            return Output()
        model = open_model(self.model)
        size = len(targets) if model.method.together else _BLOCK
        blocks = []
        for start in range(0, len(targets), size):
            blocks.append(annotate(block := targets.slice(start, size), model))
            tally.add(len(block))
        annotations, pairs = (pa.concat_tables(tables) for tables in zip(*blocks, strict=True))
        annotations = annotations.sort_by([("image_id", "ascending"), ("rank", "ascending")])
        annotated = pc.count_distinct(annotations["image_id"]).as_py()
        return Output(
            {
                "annotations": [self.work.put_published("annotations", annotations)],
                "pairs": [self.work.put_keyed("pairs", pairs)],
            },
            {"annotated": annotated, "unannotated": len(pc.list_flatten(targets["image_id"])) - annotated},
        )


def annotate(targets: pa.Table, model: Model) -> tuple[pa.Table, pa.Table]:
    """Returns the targets' rows of `annotations/`, and their pairs, which are keyed in the keyword index's order."""
    context, names = model.context, model.names
    words, images = context.words, images_of(targets, len(names))
    found = model.keywords(images)
    pairs, best = found.pairs, found.best.drop_columns("image")
    annotations = _for_each_id(targets, found.best["image"].to_numpy(), best).select(["image_id", *best.column_names])

    target, word = entry_rows(pairs), pairs.indices
    regions = regions_of(images)
    matches = find_matches(regions, words, context.clusters)
    reverse = target_scores(matches, regions, words)[target, word] if len(word) else pairs.data
    columns = {
        "key": pair_keys(names, word, pairs.data, images.keys[target]),
        "keyword": names.take(word),
        "score": pairs.data,
        "reverse_score": reverse.astype(np.float32),
    }
    if regions.boxes is not None:
        cut = context.settings.yes_above or float(np.min(model.fitted.cut(context.settings)))
        columns["boxes"] = _boxes_column(locate(pairs, matches, regions, cut))
    return annotations, _for_each_id(targets, target, pa.table(columns))


def _boxes_column(hits: Hits) -> pa.Array:
    page, *sides = hits.boxes.T
    return lists(hits.offsets, pa.StructArray.from_arrays([page + 1, *sides, hits.scores], fields=list(BOX)))


def _for_each_id(targets: pa.Table, target: np.ndarray, rows: pa.Table) -> pa.Table:
    """Repeats each row once for every id of its target, and adds that `image_id` and its `uri`."""
    ids, uris = (targets[name].take(target) for name in ("image_id", "uri"))
    rows = rows.take(list_rows(ids))
    return rows.append_column("image_id", pc.list_flatten(ids)).append_column("uri", pc.list_flatten(uris))


def annotate_targets(executor: Executor, targets: list[Piece], model: ModelFiles) -> Outputs:
    count, together = total_rows(targets), make_method(model.settings).together
    if together is None:
        shards = executor.shards(max(count / 8192, sum(piece.size for piece in targets) / 2**26), 1)
    else:  # which targets are linked must not depend on the number of workers; shards vary a little in size
        shards = even_shards(1 if count <= together else math.ceil(count / (0.9 * together)))
    return executor.submit(AnnotateTargets(executor.work, targets, model), shards, count)
