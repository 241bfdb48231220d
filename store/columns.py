"""Converts between arrays and Parquet columns.

Vectors are stored as bytes, which Parquet reads many times faster than lists.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from .images import Images, Regions
from .lists import lists, offsets_of, whole

OWNER = "voice"  # the stored name of `Images.owners`


def pack(rows: np.ndarray) -> pa.Array:
    """Returns (n, width) numbers as a column of n fixed-size binary values."""
    rows = np.ascontiguousarray(rows)
    kind = pa.binary(rows.shape[1] * rows.itemsize)
    return pa.FixedSizeBinaryArray.from_buffers(kind, len(rows), [None, pa.py_buffer(rows.reshape(-1))])


def unpack(column: pa.Array | pa.ChunkedArray, dtype: type) -> np.ndarray:
    """Undoes `pack`."""
    array = whole(column)
    width = array.type.byte_width // np.dtype(dtype).itemsize
    if not len(array):
        return np.empty((0, width), dtype)
    values = np.frombuffer(array.buffers()[1], dtype, len(array) * width, array.offset * array.type.byte_width)
    return values.reshape(-1, width)


def region_columns(regions: Regions | None) -> dict[str, pa.Array]:
    if regions is None:
        return {}
    columns = {"regions": lists(regions.offsets, pack(regions.vectors.astype(np.float32, copy=False)))}
    if regions.boxes is not None:
        columns["boxes"] = lists(regions.offsets, pack(regions.boxes.astype(np.int32, copy=False)))
    return columns


def stored_regions(table: pa.Table) -> Regions | None:
    if "regions" not in table.column_names:
        return None
    boxes = unpack(pc.list_flatten(table["boxes"]), np.int32) if "boxes" in table.column_names else None
    return Regions(offsets_of(table["regions"]), unpack(pc.list_flatten(table["regions"]), np.float32), boxes)


def images_table(images: Images) -> pa.Table:
    """Returns images as a table.

    The vectors are in half precision, which is ample at unit length and halves the reference's memory.
    """
    return pa.table(
        {
            "key": images.keys,
            "vector": pack(images.vectors.astype(np.float16)),
            "words": lists(images.tags.indptr, images.tags.indices.astype(np.int32)),
            OWNER: images.owners,
            "caption": pa.array(images.captions, pa.string()),
            **region_columns(images.regions),
        }
    )


def tags_of(table: pa.Table, words: int) -> sparse.csr_array:
    """Returns the (images, words) tags of a table that `images_table` made."""
    indices = pc.list_flatten(table["words"]).to_numpy()
    ones = np.ones(len(indices), np.float32)
    return sparse.csr_array((ones, indices.copy(), offsets_of(table["words"])), shape=(len(table), words))


def images_of(table: pa.Table, words: int, vectors: np.ndarray | None = None) -> Images:
    """Undoes `images_table`. If `vectors` are given, they are used in place of the table's."""
    return Images(
        keys=table["key"].to_numpy(),
        vectors=unpack(table["vector"], np.float16).astype(np.float32) if vectors is None else vectors,
        tags=tags_of(table, words),
        owners=table[OWNER].to_numpy(),
        captions=table["caption"].to_numpy(),
        regions=stored_regions(table),
    )
