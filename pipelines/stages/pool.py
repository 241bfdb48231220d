"""Stage: pool the rows into distinct images, so that each is encoded once and votes once."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...mining.vocabulary.terms import count_terms, image_terms
from ...store.hashes import keys_of
from ...store.lists import whole
from ...store.pooling import names_of, pool_rows
from ...store.records import ORIGINAL
from ...store.shards import Piece, Shard, read_shard, total_rows
from ..engine.executor import Executor
from ..engine.stage import Output, Stage, Tally, pieces_of


@dataclass(eq=False)
class PoolImages(Stage):
    """Tasks are `Shard`s of the contents' keys."""

    members: list[Piece]
    targets: str  # the collection that gets keywords
    title = "Pooling duplicates"

    def perform(self, task: Shard, tally: Tally) -> Output:
        rows = read_shard(self.members, task)
        reference = _with_terms(pool_rows(rows.filter(pc.field("collection") == "reference")))
        named = rows.filter(pc.field("collection") == self.targets)
        targets = reference
        if self.targets != "reference":  # a target that is in the reference too has those tags as its own
            targets = _with_terms(pool_rows(rows.filter(pc.is_in(rows["key"], named["key"].unique()))))
        targets = targets.drop_columns("tags")
        ids = names_of(rows.filter(pc.field("collection") == "reference"), reference["key"].to_numpy())["image_id"]
        reference = reference.append_column("image_id", ids)
        for name, column in names_of(named, targets["key"].to_numpy()).items():
            targets = targets.append_column(name, column)
        # An image without a word says nothing about any word; as a neighbour it would only crowd out one that does.
        tagged = reference.filter(pc.greater(pc.list_value_length(reference["terms"]), 0))
        terms = count_terms(whole(tagged["terms"]), tagged["owner"].to_numpy())
        # Of several stored copies of an image, the largest comes first.
        sources = rows.select(["key", "sha256", "uri", "pack"]).append_column("side", rows["side"].fill_null(ORIGINAL))
        sources = sources.sort_by([("key", "ascending"), ("side", "descending")])
        tables = {
            "tagged": tagged,
            "targets": targets,
            "terms": terms.append_column("key", pa.array(keys_of(terms["term"].to_pylist()))),
            "sources": sources.take(np.unique(rows["key"].to_numpy(), return_index=True)[1]),
        }
        tally.add(len(rows))
        return Output({kind: [self.work.put_keyed(kind, table)] for kind, table in tables.items()})


def _with_terms(images: pa.Table) -> pa.Table:
    terms = image_terms(whole(images["tags"]), whole(images["caption"]))
    return images.append_column("terms", terms)


@dataclass(frozen=True)
class Pooled:
    reference: list[Piece]  # the tagged images or, if there are none, the targets
    tagged: list[Piece]
    targets: list[Piece]
    terms: list[Piece]  # counts, keyed by term
    sources: list[Piece]  # where each distinct image of either collection can be read


def pool_images(executor: Executor, members: list[Piece], targets: str) -> Pooled:
    count = total_rows(members)
    outputs = executor.run(PoolImages(executor.work, members, targets), executor.shards(count, 65_536), count)
    tagged, pooled_targets = pieces_of(outputs, "tagged"), pieces_of(outputs, "targets")
    reference = tagged if total_rows(tagged) else pooled_targets  # words alone are the evidence; any images will do
    return Pooled(reference, tagged, pooled_targets, pieces_of(outputs, "terms"), pieces_of(outputs, "sources"))
