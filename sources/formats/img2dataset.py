"""Reads what img2dataset writes: tables, with the pictures inside them or beside them in an archive or a folder."""

import dataclasses
import json
import posixpath
import tarfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from more_itertools import constrained_batches

from ...features.pictures.extensions import is_image
from ...store import files
from ...store.errors import InputError
from ...store.hashes import digest
from ..parts import BATCH_BYTES, Part, file_part
from ..settings import ReadSettings
from ..text_files import extension, open_bytes, wrong_encoding
from .json_files import to_table
from .parquet import parquet_parts, read_parquet


def shard_parts(location: str) -> list[Part]:
    """Returns the parts of an archive, or of a Parquet file if img2dataset wrote it, and otherwise none."""
    parts = [file_part(location, "img2dataset")] if extension(location) == ".tar" else _table_parts(location)
    shard = posixpath.basename(location).partition(".")[0]  # each key starts with its shard's number
    return [dataclasses.replace(part, serials=(shard,)) for part in parts]


def _table_parts(location: str) -> list[Part]:
    with files.open_input(location) as stream:
        if not {"key", "url", "status"} <= set(pq.read_schema(stream).names):
            return []
    stem = posixpath.splitext(location)[0]
    if files.exists(stem + ".tar"):
        return [file_part(location, "img2dataset", stem + ".tar")]
    if files.is_folder(stem):
        pictures = [file for file in files.list_files(stem) if is_image(file.location)]
        stamp = digest(files.stamp(location), pictures)
        return [Part(location, stamp, "img2dataset", companions=tuple(file.location for file in pictures))]
    return parquet_parts(location, "img2dataset")


def read_shard_rows(part: Part, settings: ReadSettings) -> Iterator[pa.Table]:
    """Yields rows with the pictures that img2dataset stored. Those it failed on keep their URL, to be tried again."""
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
    """Builds the table of a webdataset shard that has none beside it, from the shard's own sidecar files."""
    keys, sidecars = {}, {}
    for name, data in _members(archive):
        if is_image(name):
            keys[_key(name)] = None
        elif name.lower().endswith((".json", ".txt")):
            sidecars.setdefault(_key(name), {})[f"{archive}/{name}"] = data
    if not keys:
        raise InputError(f"{archive} holds no images")
    return to_table([_sidecar_row(sidecars.get(key, {}), settings) | {"key": key} for key in keys], archive)


def _sidecar_row(sidecars: dict[str, bytes], settings: ReadSettings) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for name, data in sorted(sidecars.items()):
        try:
            text = data.decode(settings.encoding)
            value = json.loads(text) if name.endswith(".json") else {"caption": text}
        except UnicodeError, LookupError:
            raise wrong_encoding(name, settings.encoding) from None
        except ValueError, RecursionError:
            raise InputError(f"{name} is not valid JSON") from None
        row |= value if isinstance(value, dict) else {}
    return row
