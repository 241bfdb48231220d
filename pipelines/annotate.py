"""Stage: search, mine and refine. Gives each target its keywords, and lists the pairs for the keyword index."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..mining.hits import Hits, locate
from ..mining.keywords import best_keywords, indexed_pairs
from ..mining.method import Context, Fitted, Method
from ..mining.ranking import entry_rows
from ..mining.registry import make_method
from ..mining.reverse import find_matches, regions_of, target_scores
from ..store.columns import images_of
from ..store.lists import lists, owners_of
from ..store.schemas import ANNOTATIONS, BOX
from ..store.shards import Piece, Shard, even_shards, read_shard, total_rows
from .engine.executor import Executor
from .engine.stage import Output, Stage, Tally
from .model import Model
from .stages.rank import pair_keys

_BLOCK = 2048


@dataclass(eq=False)
class AnnotateTargets(Stage):
    """Tasks are `Shard`s of the targets."""

    targets: list[Piece]
    model: Model
    title = "Annotating"

    def perform(self, task: Shard, tally: Tally) -> Output:
        targets = read_shard(self.targets, task)
        if not len(targets):
            return Output()
        context, fitted = self.model.open(self.work)
        method = make_method(context.settings)
        size = len(targets) if method.together else _BLOCK
        blocks = []
        for start in range(0, len(targets), size):
            blocks.append(annotate(block := targets.slice(start, size), method, context, fitted))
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


def annotate(targets: pa.Table, method: Method, context: Context, fitted: Fitted) -> tuple[pa.Table, pa.Table]:
    """Rows of `annotations/`, and pairs keyed in the keyword index's order."""
    words, settings = context.words, context.settings
    images = images_of(targets, len(words.names))
    result = method.score(images, context, fitted)
    cut = fitted.cut(settings)
    pairs = indexed_pairs(result.scores, words, cut)
    names = pa.array(words.names, pa.string())

    target, rank, word, score = best_keywords(pairs, words, settings.top_k, pad=settings.min_score == 0)
    outliers = {} if result.outliers is None else {"outlier": result.outliers.astype(np.float32)[target]}
    columns = {"rank": rank.astype(np.int32), "keyword": names.take(word), "score": score, **outliers}
    annotations = _for_each_id(targets, target, pa.table(columns)).select([*ANNOTATIONS.names, *outliers])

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
        columns["boxes"] = _boxes_column(locate(pairs, matches, regions, settings.yes_above or float(np.min(cut))))
    return annotations, _for_each_id(targets, target, pa.table(columns))


def _boxes_column(hits: Hits) -> pa.Array:
    page, *sides = hits.boxes.T
    return lists(hits.offsets, pa.StructArray.from_arrays([page + 1, *sides, hits.scores], fields=list(BOX)))


def _for_each_id(targets: pa.Table, target: np.ndarray, rows: pa.Table) -> pa.Table:
    """Each row once for every id that its target goes by, with that `image_id` and its `uri`."""
    ids, uris = (targets[name].take(target) for name in ("image_id", "uri"))
    rows = rows.take(owners_of(ids))
    return rows.append_column("image_id", pc.list_flatten(ids)).append_column("uri", pc.list_flatten(uris))


def annotate_targets(executor: Executor, targets: list[Piece], model: Model) -> list[Output]:
    count, together = total_rows(targets), make_method(model.settings).together
    if together is None:
        shards = executor.shards(max(count / 8192, sum(piece.size for piece in targets) / 2**26), 1)
    else:  # which targets are linked must not depend on the number of workers; shards vary a little in size
        shards = even_shards(1 if count <= together else math.ceil(count / (0.9 * together)))
    return executor.run(AnnotateTargets(executor.work, targets, model), shards, count)
