"""Puts tags in lower case for the published tables. Until then they stay as typed, for the keywords' spelling."""

import pyarrow as pa
import pyarrow.compute as pc

from ..lists import lists, offsets_of, whole
from .spelling import lowered


def lower_texts(texts: pa.Array) -> pa.Array:
    """Applies `lowered` to tidied texts. Only the distinct ones that are not ASCII pay the cost of Python."""
    lower, is_other = pc.ascii_lower(texts), pc.invert(pc.string_is_ascii(texts)).fill_null(False)
    others = texts.filter(is_other).dictionary_encode()
    changed = pa.array(map(lowered, others.dictionary.to_pylist()), pa.string())
    return pc.replace_with_mask(lower, is_other, changed.take(others.indices)) if len(others) else lower


def with_lower_tags[Rows: (pa.Table, pa.RecordBatch)](rows: Rows) -> Rows:
    tags = whole(rows["tags"])
    lower = lists(offsets_of(tags), lower_texts(tags.flatten()))
    return rows.set_column(rows.column_names.index("tags"), "tags", lower)
