"""Files on a local disk or an object store. A location is a local path or a URI such as `s3://bucket/key`."""

import contextlib
import functools
import json
import os
import re
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa
import pyarrow.fs as pafs

from .errors import InputError

if TYPE_CHECKING:
    import pyarrow.dataset as ds

_BUCKET = re.compile(r"(?:s3|gs)://[^/]+")


class File(NamedTuple):
    location: str
    size: int
    modified: int  # nanoseconds since the epoch


def is_local(location: str) -> bool:
    return not _BUCKET.match(location)


def absolute(location: str | os.PathLike[str]) -> str:
    location = os.fspath(location).removeprefix("file://")
    if is_local(location) and re.match(r"\w+://", location):
        raise InputError(f"{location} is neither a local path nor an s3:// or gs:// location")
    return os.path.abspath(os.path.expanduser(location)) if is_local(location) else location.rstrip("/")


@functools.cache
def _object_store(bucket: str) -> Any:
    return pafs.FileSystem.from_uri(bucket)[0]


def locate(location: str) -> tuple[Any, str]:
    """The `pyarrow.fs` file system of a location, and the path in it. Names are taken literally, never unquoted."""
    if bucket := _BUCKET.match(location):
        return _object_store(bucket[0]), location.partition("://")[2]
    return pafs.LocalFileSystem(), os.path.abspath(location)


def exists(location: str) -> bool:
    filesystem, path = locate(location)
    return filesystem.get_file_info(path).type != pafs.FileType.NotFound


def is_folder(location: str) -> bool:
    filesystem, path = locate(location)
    return filesystem.get_file_info(path).type == pafs.FileType.Directory


def stamp(location: str) -> str:
    """Text that changes whenever the file does. Raises FileNotFoundError."""
    if is_local(location):
        status = os.stat(location)
        return f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"  # `cp -p` keeps mtime, not ctime
    filesystem, path = locate(location)
    info = filesystem.get_file_info(path)
    if info.type == pafs.FileType.NotFound:
        raise FileNotFoundError(location)
    return f"{info.size}-{info.mtime_ns}"


def list_files(folder: str, *, recursive: bool = True) -> list[File]:
    """The files under a folder, sorted by location; none if the folder is missing."""
    return sorted(File(at, info.size, info.mtime_ns) for at, info in _entries(folder, recursive) if info.is_file)


def list_folders(folder: str) -> list[str]:
    return sorted(at for at, info in _entries(folder, False) if info.type == pafs.FileType.Directory)


def _entries(folder: str, recursive: bool) -> list[tuple[str, Any]]:
    filesystem, path = locate(folder)
    found = filesystem.get_file_info(pafs.FileSelector(path, recursive=recursive, allow_not_found=True))
    scheme = "" if is_local(folder) else folder.partition("://")[0] + "://"
    return [(scheme + info.path, info) for info in found]


def open_input(location: str) -> pa.NativeFile:
    filesystem, path = locate(location)
    return filesystem.open_input_file(path)


def open_dataset(locations: Sequence[str], schema: pa.Schema | None = None) -> "ds.Dataset":
    """Parquet files of one file system, as one table."""
    import pyarrow.dataset as ds  # it imports pandas, which would double the time of a query

    paths = [locate(location)[1] for location in locations]
    return ds.dataset(paths, schema=schema, format="parquet", filesystem=locate(locations[0])[0])


def read_bytes(location: str) -> bytes:
    with open_input(location) as stream:
        return stream.read()


@contextlib.contextmanager
def writing(location: str) -> Iterator[pa.NativeFile]:
    """A stream to a file that appears whole, or not at all."""
    if not is_local(location):
        yield (buffer := pa.BufferOutputStream())  # an object's stream would commit on an error too
        filesystem, path = locate(location)
        with filesystem.open_output_stream(path, compression=None) as stream:
            stream.write(buffer.getvalue())
        return
    final = Path(location)
    final.parent.mkdir(parents=True, exist_ok=True)
    partial = final.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with pa.OSFile(str(partial), "wb") as stream:
            yield stream
        partial.replace(final)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(location: str, data: bytes | pa.Buffer) -> None:
    with writing(location) as stream:
        stream.write(data)


def read_json(location: str) -> Any:
    return json.loads(read_bytes(location))


def write_json(location: str, value: Any) -> None:
    write_bytes(location, json.dumps(value, indent=1).encode())


def remove(location: str) -> None:
    filesystem, path = locate(location)
    with contextlib.suppress(FileNotFoundError):
        filesystem.delete_file(path)


def remove_folder(folder: str) -> None:
    filesystem, path = locate(folder)
    with contextlib.suppress(FileNotFoundError):
        filesystem.delete_dir(path)


def copy(source: str, destination: str) -> None:
    """Copy within one file system. The copy outlives a power cut."""
    filesystem, path = locate(source)
    if is_local(destination):
        Path(destination).parent.mkdir(parents=True, exist_ok=True)
    filesystem.copy_file(path, locate(destination)[1])
    if is_local(destination):
        with open(destination, "rb") as stream:
            os.fsync(stream.fileno())
