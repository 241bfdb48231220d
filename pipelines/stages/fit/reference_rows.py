"""Chooses the images that a model is fitted on, for the first stages of the fit."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from ....store.columns import pack
from ....store.hashes import digest
from ....store.shards import Piece, schema_of, total_rows
from ....store.work import Work
from ..ingest.pool import Pooled


@dataclass(frozen=True)
class ReferenceRows:
    """Holds the pieces with the reference's rows, terms and vectors.

    The pieces hold targets too, so only `content` is in a stage's repr, and new targets leave its results valid.
    """

    content: str  # a digest of the reference's images and their encoder
    rows: list[Piece] = field(repr=False)
    terms: list[Piece] = field(repr=False)
    vectors: list[Piece] = field(repr=False)

    @property
    def size(self) -> int:
        return total_rows(self.rows)

    @property
    def dimensions(self) -> int:
        return _dimensions(self.vectors)


def choose_reference(work: Work, pooled: Pooled, vectors: list[Piece], encoder: str, method: str) -> ReferenceRows:
    """Returns the tagged images or, if there are none, one blank image, so that the words alone are the evidence.

    Without tagged images, reverse annotation takes the targets instead, since it compares vectors that are centred on
    them.
    """
    if total_rows(pooled.tagged):
        return ReferenceRows(digest(pooled.fingerprint, encoder), pooled.tagged, pooled.terms, vectors)
    if method == "reverse":
        return ReferenceRows(digest(pooled.targets, vectors), pooled.targets, pooled.terms, vectors)
    row = pa.table({"key": [0], "owner": [0], "caption": [""], "terms": pa.array([[]], pa.list_(pa.string()))})
    vector = pa.table({"key": [0], "vector": pack(np.zeros((1, _dimensions(vectors)), np.float32))})
    rows, blank = (work.put_keyed(work.scratch("blank"), table) for table in (row, vector))
    return ReferenceRows(digest("blank", encoder), [rows], pooled.terms, [blank])


def _dimensions(vectors: list[Piece]) -> int:
    return schema_of(vectors[0]).field("vector").type.byte_width // 4
