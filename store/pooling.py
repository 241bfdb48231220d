"""Pools rows that name the same image, by URI or by content, into one image with all their tags and captions."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .hashes import keys_of
from .lists import lists, offsets_of, whole


def pool_rows(rows: pa.Table) -> pa.Table:
    """Returns one row for each `key`, with its rows' `tags`, a `caption` and an `owner`.

    The caption has the rows' distinct captions as its lines. The owner is a key of the owner's name, or else the
    image's own key. The result does not depend on the order of the rows.
    """
    rows = rows.sort_by([("key", "ascending"), ("owner", "ascending"), ("image_id", "ascending")])
    keys, starts = np.unique(rows["key"].to_numpy(), return_index=True)
    tags = whole(rows["tags"])
    names = rows["owner"].take(starts).fill_null("")
    owned = pc.not_equal(names, "").to_numpy()
    owners = keys.copy()
    owners[owned] = keys_of(names.filter(owned).to_pylist())
    captions = grouped(rows.select(["key", "caption"]).drop_null(), keys)["caption"]
    return pa.table(
        {
            "key": keys,
            "tags": lists(offsets_of(tags)[np.append(starts, len(rows))], tags.flatten()),
            "caption": pc.binary_join(captions, "\n"),
            "owner": owners,
        }
    )


def names_of(rows: pa.Table, keys: np.ndarray) -> dict[str, pa.Array]:
    """Returns the lists `image_id` and `uri` for each key: one picture may have several ids, and each gets keywords."""
    names = rows.group_by(["key", "image_id"], use_threads=False).aggregate([("uri", "min")])
    return grouped(names.rename_columns({"uri_min": "uri"}), keys)


def grouped(rows: pa.Table, keys: np.ndarray) -> dict[str, pa.Array]:
    """Gathers the distinct rows of each of the sorted `keys`, and returns a list column for each other column."""
    others = [name for name in rows.column_names if name != "key"]
    rows = rows.group_by(["key", *others], use_threads=False).aggregate([])
    rows = rows.sort_by([(name, "ascending") for name in ("key", *others)])
    offsets = np.append(np.searchsorted(rows["key"].to_numpy(), keys), len(rows))
    return {name: lists(offsets, whole(rows[name])) for name in others}
