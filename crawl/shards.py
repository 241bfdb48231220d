"""Parquet, and what img2dataset and clip-retrieval write around it."""

import dataclasses
import math
import posixpath
import tarfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from more_itertools import constrained_batches

from ..store import files
from ..store.errors import InputError
from ..store.hashes import digest
from .image_folders import SIDECARS, is_image, sidecar_row
from .json_files import to_table
from .parts import BATCH_BYTES, BATCH_ROWS, Part, file_part
from .read_settings import ReadSettings
from .text_files import open_bytes

PART_BYTES = 128 << 20


def parquet_parts(location: str) -> list[Part]:
    """Runs of row groups; or, if img2dataset wrote the file, the whole of it with its pictures."""
    with files.open_input(location) as stream:
        metadata = pq.read_metadata(stream)
    format = "parquet"
    if {"key", "url", "status"} <= set(metadata.schema.names):
        format, stem = "img2dataset", posixpath.splitext(location)[0]
        if files.exists(stem + ".tar"):
            return [file_part(location, format, stem + ".tar")]
        if files.is_folder(stem):
            pictures = [file for file in files.list_files(stem) if is_image(file.location)]
            stamp = digest([files.stamp(location), pictures])
            return [Part(location, stamp, format, companions=tuple(file.location for file in pictures))]
    starts, size = [0], 0
    for number in range(metadata.num_row_groups):
        if size >= PART_BYTES:
            starts, size = [*starts, number], 0
        size += _size(metadata.row_group(number))
    whole = file_part(location, format)
    spans = zip(starts, [*starts[1:], metadata.num_row_groups], strict=True)
    return [dataclasses.replace(whole, span=span) for span in spans]


def _size(group: Any) -> int:
    """About how many bytes a row group takes in memory. Dictionary encoding can make it far smaller on disk."""
    columns = map(group.column, range(group.num_columns))
    return sum(max(column.total_uncompressed_size, 4 * column.num_values) for column in columns)


def read_parquet(part: Part, settings: ReadSettings) -> Iterator[pa.Table]:
    return _parquet_tables(part.location, part.span)


def _parquet_tables(location: str, span: tuple[int, int] | None, extra_row_bytes: int = 0) -> Iterator[pa.Table]:
    with files.open_input(location) as stream:
        file = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        numbers = range(*span or (file.num_row_groups,))
        groups = [file.metadata.row_group(number) for number in numbers]
        row_bytes = max((_size(group) / max(group.num_rows, 1) for group in groups), default=0) + extra_row_bytes
        rows = min(BATCH_ROWS, math.ceil(BATCH_BYTES / max(row_bytes, 1)))
        # Arrow cannot yet filter or take from views.
        plain = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}
        schema = pa.schema(field.with_type(plain.get(field.type, field.type)) for field in file.schema_arrow)
        yield pa.Table.from_batches([], schema)
        for batch in file.iter_batches(rows, list(numbers), use_threads=False):
            yield pa.table(batch).cast(schema)


def read_img2dataset(part: Part, settings: ReadSettings) -> Iterator[pa.Table]:
    """Rows with the pictures that img2dataset stored. Those that it failed on keep their URL, to be tried again."""
    if part.span:
        yield from read_parquet(part, settings)
        return
    if part.location.endswith(".parquet"):
        table = pa.concat_tables(read_parquet(part, settings))
        archive = next((name for name in part.companions if name.endswith(".tar")), None)
    else:
        table, archive = _describe_archive(part.location, settings), part.location
    if archive:
        pictures = ((_key(name), data) for name, data in _members(archive) if is_image(name))
    else:
        pictures = ((_key(posixpath.basename(name)), files.read_bytes(name)) for name in part.companions)
    waiting = {str(key): row for row, key in enumerate(table["key"].to_pylist())}
    unseen = np.ones(len(table), bool)
    found = ((waiting.pop(key), data) for key, data in pictures if key in waiting)
    for batch in map(dict, constrained_batches(found, BATCH_BYTES, get_len=lambda item: len(item[1]), strict=False)):
        unseen[list(batch)] = False
        yield table.take(list(batch)).append_column("jpg", pa.array(batch.values(), pa.binary()))
    yield table.filter(unseen).append_column("jpg", pa.nulls(unseen.sum(), pa.binary()))


def _key(name: str) -> str:
    return posixpath.splitext(name)[0].removeprefix("./")


def _members(archive: str) -> Iterator[tuple[str, bytes]]:
    with open_bytes(archive) as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
        for member in tar:
            wanted = member.isfile() and not posixpath.basename(member.name).startswith(".")
            if wanted and (content := tar.extractfile(member)):
                yield member.name, content.read()


def _describe_archive(archive: str, settings: ReadSettings) -> pa.Table:
    """The table that is missing beside a webdataset shard, from the shard's own sidecars."""
    keys, sidecars = {}, {}
    for name, data in _members(archive):
        if is_image(name):
            keys[_key(name)] = None
        elif name.lower().endswith(SIDECARS):
            sidecars.setdefault(_key(name), {})[f"{archive}/{name}"] = data
    if not keys:
        raise InputError(f"{archive} holds no images")
    return to_table([sidecar_row(sidecars.get(key, {}), settings) | {"key": key} for key in keys])


def read_clip_retrieval(part: Part, settings: ReadSettings) -> Iterator[pa.Table]:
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
        for table in _parquet_tables(metadata, None, 4 * shape[1]):
            values = np.frombuffer(stream.read(len(table) * shape[1] * dtype.itemsize), dtype).astype(np.float32)
            yield table.append_column("embedding", pa.FixedSizeListArray.from_arrays(values, shape[1]))
