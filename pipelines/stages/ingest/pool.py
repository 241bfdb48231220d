"""Pools the rows into distinct images, so that each is encoded once and votes once."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....mining.vocabulary.terms import count_terms, image_terms
from ....store.hashes import keys_of, paired_hash
from ....store.lists import list_rows, whole
from ....store.pooling import names_of, pool_rows
from ....store.records import ORIGINAL
from ....store.shards import Piece
from ....store.spans import Span, read_span
from ...engine.stage import Output, Outputs, Stage, Tally


@dataclass(eq=False)
class PoolImages(Stage):
    """Merges the rows that have the same content, takes terms from their tags and captions, and counts those.

    Tasks are `Span`s of the contents' keys.
    """

    members: list[Piece]
    targets: str  # the collection that gets keywords
    title = "Pooling duplicates"

    def perform(self, task: Span, tally: Tally) -> Iterator[Output]:
        return (self._pool(rows, tally) for rows in read_span(self.members, task))

    def _pool(self, rows: pa.Table, tally: Tally) -> Output:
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
        # Of several stored copies of an image, the reference's come first, or a target could change the model, and
        # then the largest.
        sources = rows.select(["key", "sha256", "uri", "pack", "collection"]).append_column(
            "side", rows["side"].fill_null(ORIGINAL)
        )
        sources = sources.sort_by([("key", "ascending"), ("collection", "ascending"), ("side", "descending")])
        tables = {
            "tagged": tagged,
            "targets": targets,
            "repeated": pa.concat_tables(_repeated(own) for own in (reference, targets)),
            "terms": terms.append_column("key", pa.array(keys_of(terms["term"].to_pylist()))),
            "sources": sources.drop_columns("collection").take(np.unique(rows["key"].to_numpy(), return_index=True)[1]),
        }
        tally.add(len(rows))
        pieces = {kind: [self.work.put_keyed(kind, table)] for kind, table in tables.items()}
        return Output(pieces, {"fingerprint": _fingerprint(tagged, tables["sources"])})


def _fingerprint(tagged: pa.Table, sources: pa.Table) -> int:
    """Hashes all that a model learns from these images. The hashes of several shards add up to that of their union."""
    keys, terms = tagged["key"].to_numpy(), whole(tagged["terms"])
    sides = sources["side"].to_numpy()[np.searchsorted(sources["key"].to_numpy(), keys)]
    facts = [
        (keys, tagged["owner"].to_numpy()),
        (keys, sides),
        (keys, _text_keys(whole(tagged["caption"]))),
        (keys[list_rows(terms)], _text_keys(terms.flatten())),
    ]
    return sum(paired_hash(images + number, values) for number, (images, values) in enumerate(facts))


def _repeated(images: pa.Table) -> pa.Table:
    return images.filter(pc.greater(pc.list_value_length(images["image_id"]), 1)).select(["key"])


def _text_keys(texts: pa.Array) -> np.ndarray:
    distinct = texts.dictionary_encode()
    return keys_of(distinct.dictionary.to_pylist())[distinct.indices.to_numpy()]


def _with_terms(images: pa.Table) -> pa.Table:
    terms = image_terms(whole(images["tags"]), whole(images["caption"]))
    return images.append_column("terms", terms)


@dataclass(frozen=True)
class Pooled:
    tagged: list[Piece]  # the reference's images that have a tag or a caption
    fingerprint: int  # a hash of all that a model learns from those
    targets: list[Piece]
    terms: list[Piece]  # counts, keyed by term
    sources: list[Piece]  # where each distinct image of either collection can be read
    repeated: list[Piece]  # the keys of the images that have several ids in one collection


def pooled_of(outputs: Outputs) -> Pooled:
    fingerprint = outputs.total("fingerprint") % 2**64
    others = map(outputs.pieces, ("targets", "terms", "sources", "repeated"))
    return Pooled(outputs.pieces("tagged"), fingerprint, *others)
