"""Gives a file whose metadata alone was edited the vector that it had before.

An image is known by the hash of its whole file, so such a file is a new image. Its record names the earlier ones.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....store.hashes import content_keys
from ....store.lists import list_rows, whole
from ....store.records import Loaded
from ....store.shards import Piece
from ....store.spans import Span, read_span
from ...engine.stage import Output, Stage, Tally
from .vectors import StoredVectors

_MOST_EARLIER = 8  # the last version may have no vector, if only `crawl` or another encoder saw it


def with_earlier(loaded: Loaded, before: pa.Table) -> Loaded:
    """Names the earlier versions of a file that was read again, if it shows what it did. `before` is its one record."""
    [record] = before.select(["fingerprint", "sha256", "earlier"]).to_pylist()
    if not loaded.fingerprint or loaded.fingerprint != record["fingerprint"]:
        return loaded
    earlier = dict.fromkeys([record["sha256"], *(record["earlier"] or "").split()])
    earlier.pop(loaded.sha256, None)
    return replace(loaded, earlier=" ".join(list(earlier)[:_MOST_EARLIER]) or None)


def edits_of(records: pa.Table) -> pa.Table:
    """Returns a row for each earlier version of these files: its content `key`, and the present one as `content`."""
    records = records.select(["sha256", "earlier"]).drop_null()
    earlier = pc.split_pattern(whole(records["earlier"]), " ")
    present = content_keys(records["sha256"])[list_rows(earlier)]
    return pa.table({"key": content_keys(earlier.flatten()), "content": present})


@dataclass(eq=False)
class CarryVectors(Stage):
    """Stores the vectors of earlier versions again under the present keys. Tasks are `Span`s of the earlier keys."""

    edits: list[Piece]
    vectors: StoredVectors
    kind: str
    title = "Reusing vectors"

    def perform(self, task: Span, tally: Tally) -> Iterator[Output]:
        for edits, stored in zip(read_span(self.edits, task), self.vectors.read(task), strict=True):
            tally.add(len(edits))
            edits = edits.filter(np.isin(edits["key"], stored["key"]))
            if len(edits):
                carried = stored.take(pc.index_in(edits["key"], stored["key"].combine_chunks()))
                place = carried.schema.get_field_index("key")
                self.work.put_keyed(self.kind, carried.set_column(place, "key", edits["content"]))
            yield Output()
