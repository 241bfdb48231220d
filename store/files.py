"""Reads and writes files on a local disk or an object store.

A location is a local path or a URI such as `s3://bucket/key`.
"""

import contextlib
import errno
import functools
import json
import os
import re
import uuid
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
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
    """Returns a location's `pyarrow.fs` file system, and its path there. Names are taken literally, never unquoted."""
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
    """Returns text that changes whenever the file does. Raises FileNotFoundError."""
    if is_local(location):
        status = os.stat(location)
        return f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"  # `cp -p` keeps mtime, not ctime
    filesystem, path = locate(location)
    info = filesystem.get_file_info(path)
    if info.type == pafs.FileType.NotFound:
        raise FileNotFoundError(location)
    return f"{info.size}-{info.mtime_ns}"


def list_files(folder: str, *, recursive: bool = True) -> list[File]:
    """Lists the files under a folder, sorted by location. A missing folder has none."""
    return sorted(File(at, info.size, info.mtime_ns) for at, info in _entries(folder, recursive) if info.is_file)


def list_folders(folder: str) -> list[str]:
    """Lists the folders directly inside a folder.

    It is for a local disk only: Google Cloud Storage lists no folders.
    """
    return sorted(at for at, info in _entries(folder, False) if info.type == pafs.FileType.Directory)


def _entries(folder: str, recursive: bool) -> list[tuple[str, Any]]:
    filesystem, path = locate(folder)
    found = filesystem.get_file_info(pafs.FileSelector(path, recursive=recursive, allow_not_found=True))
    scheme = "" if is_local(folder) else folder.partition("://")[0] + "://"
    return [(scheme + info.path, info) for info in found]


def open_input(location: str) -> pa.NativeFile:
    filesystem, path = locate(location)
    return filesystem.open_input_file(path)


def open_dataset(locations: Sequence[str], schema: pa.Schema | None = None) -> ds.Dataset:
    """Opens Parquet files of one file system as one table."""
    import pyarrow.dataset as ds  # it imports pandas, which would double the time of a query

    paths = [locate(location)[1] for location in locations]
    checked = ds.ParquetFragmentScanOptions(page_checksum_verification=True)
    parquet = ds.ParquetFileFormat(default_fragment_scan_options=checked)
    return ds.dataset(paths, schema=schema, format=parquet, filesystem=locate(locations[0])[0])


def read_bytes(location: str) -> bytes:
    with open_input(location) as stream:
        return stream.read()


@contextlib.contextmanager
def writing(location: str) -> Iterator[pa.NativeFile]:
    """Opens a stream to a file that appears whole or not at all, even after a power cut."""
    if not is_local(location):
        yield (buffer := pa.BufferOutputStream())  # an object's stream would commit on an error too
        filesystem, path = locate(location)
        with filesystem.open_output_stream(path, compression=None) as stream:
            stream.write(buffer.getvalue())
        return
    final = Path(location)
    _make_folder(final.parent)
    partial = final.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with pa.OSFile(str(partial), "wb") as stream:
            yield stream
        sync(partial)
        partial.replace(final)
        sync(final.parent)
    finally:
        partial.unlink(missing_ok=True)


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync(folder.parent)


def sync(path: Path) -> None:
    """Waits until a local file's bytes, or a folder's names, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # network file systems cannot sync a folder
            raise
    finally:
        os.close(descriptor)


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


def remove_all(locations: Iterable[str]) -> None:
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(remove, locations))


def remove_if_empty(folder: str) -> None:
    """Removes a folder that holds only other folders."""
    if is_local(folder):
        for inner, _, _ in os.walk(folder, topdown=False):
            with contextlib.suppress(OSError):
                os.rmdir(inner)
    elif not list_files(folder):  # Arrow leaves a marker object for each folder that it has emptied on S3
        filesystem, path = locate(folder)
        with contextlib.suppress(OSError):
            filesystem.delete_dir(path)


def copy(source: str, destination: str) -> None:
    """Copies a file, so that the copy outlives a power cut."""
    (filesystem, path), (other, other_path) = locate(source), locate(destination)
    if not filesystem.equals(other):
        return write_bytes(destination, read_bytes(source))
    if not is_local(destination):
        return filesystem.copy_file(path, other_path)
    _make_folder(Path(destination).parent)
    filesystem.copy_file(path, other_path)
    sync(Path(destination))
    sync(Path(destination).parent)


def share(source: str, destination: str) -> None:
    """Gives a file that never changes a second name: by a hard link where the disk has those, or else by a copy."""
    if is_local(source) and is_local(destination):
        _make_folder(Path(destination).parent)
        try:
            os.link(os.path.realpath(source), destination)
        except OSError:
            return copy(source, destination)
        return sync(Path(destination).parent)
    copy(source, destination)
