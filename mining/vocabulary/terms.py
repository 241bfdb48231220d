"""Lists each image's terms, which are its tags and its caption's words and phrases, and counts them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...store.lists import list_rows
from ..albums import scatter
from .phrases import caption_terms

MOST_TERMS = 2000  # the most that one image may have


def image_terms(tags: pa.ListArray, captions: pa.Array) -> pa.ListArray:
    """Returns each image's tags, then the words and phrases of its caption."""
    if not pc.any(pc.not_equal(captions, "")).as_py():
        return pc.list_slice(tags, 0, MOST_TERMS) if len(tags.values) > MOST_TERMS else tags
    rows = zip(tags.to_pylist(), captions.to_pylist(), strict=True)
    return pa.array(
        [list(dict.fromkeys([*own, *caption_terms(caption or "")]))[:MOST_TERMS] for own, caption in rows],
        pa.list_(pa.string()),
    )


def count_terms(terms: pa.ListArray, owners: np.ndarray) -> pa.Table:
    """Counts each term's images, in columns that add up across shards.

    Counts of distinct owners would not add up. So each term sums a hash of its images' owners, and the square of that
    hash: their variance is zero when there is only one owner.
    """
    pairs = pa.table({"term": terms.flatten(), "image": list_rows(terms)})
    pairs = pairs.group_by(["term", "image"], use_threads=False).aggregate([])
    hashes = (scatter(owners) * 2**16).astype(np.int64)[pairs["image"].to_numpy()]
    columns = {"images": np.ones_like(hashes), "owner": hashes, "owner_squared": hashes**2}
    sums = pa.table({"term": pairs["term"], **columns}).group_by("term", use_threads=False)
    sums = sums.aggregate([(name, "sum") for name in columns])
    return pa.table({"term": sums["term"], **{name: sums[f"{name}_sum"] for name in columns}})
