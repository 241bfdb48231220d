"""Reads what clip-retrieval writes: arrays of vectors, and a table of metadata for each."""

import math
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...store import files
from ...store.errors import InputError
from ..parts import Part, file_part
from ..settings import ReadSettings
from .parquet import parquet_tables

_VECTORS = re.compile(r"(.*)/img_emb/img_emb_(\d+)\.npy")
_METADATA = re.compile(r"(.*)/metadata/metadata_(\d+)\.parquet")


def vector_parts(names: list[str]) -> list[Part]:
    vectors, metadata = (
        {(match[1], int(match[2])): match[0] for match in map(pattern.fullmatch, names) if match}
        for pattern in (_VECTORS, _METADATA)
    )
    if vectors and (unpaired := sorted(vectors.keys() ^ metadata.keys())):
        raise InputError(f"{(vectors | metadata)[unpaired[0]]} has no partner of its number in img_emb/ or metadata/")
    pairs = [(key[0], file_part(vectors[key], "clip-retrieval", metadata[key])) for key in sorted(vectors)]
    return [
        Part(root, p.stamp, p.format, companions=(p.location, *p.companions), serials=("clip-retrieval",))
        for root, p in pairs
    ]


def read_vectors(part: Part, settings: ReadSettings) -> Iterator[pa.Table]:
    array, metadata = part.companions
    with files.open_input(array) as stream, files.open_input(metadata) as described:
        try:
            is_first_version = np.lib.format.read_magic(stream) == (1, 0)
            read = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
            shape, by_column, dtype = read(stream)
        except ValueError:
            raise InputError(f"{array} is not a NumPy array") from None
        rows = pq.read_metadata(described).num_rows
        if len(shape) != 2 or by_column or dtype.kind != "f" or shape[0] != rows:
            raise InputError(f"{array} ({dtype}, shape {shape}) is not one vector for each of {metadata}'s {rows} rows")
        if stream.size() - stream.tell() < math.prod(shape) * dtype.itemsize:
            raise InputError(f"{array} is cut short")
        for table in parquet_tables(metadata, None, 4 * shape[1]):
            values = np.frombuffer(stream.read(len(table) * shape[1] * dtype.itemsize), dtype).astype(np.float32)
            yield table.append_column("embedding", pa.FixedSizeListArray.from_arrays(values, shape[1]))
