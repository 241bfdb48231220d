"""Keeps a list or a page that came from the web from making tagmine open the user's other files."""

import functools
import os
import posixpath
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from ..features.pictures.loading import is_file
from ..store import files

OUTSIDE = "outside_folder"
WHY_OUTSIDE = "a list of web URLs, or a web page, may name only files in its own folder; --allow-local-paths permits it"


def folder_test(*folders: str) -> Callable[[str], bool]:
    """Returns a function that tells whether a file lies under one of the folders, once links are followed."""
    real_folder = functools.lru_cache(4096)(_real)
    roots = tuple(_real(folder).rstrip("/") + "/" for folder in folders)

    def is_inside(location: str) -> bool:
        folder, name = posixpath.split(location)
        is_plain = name != ".." and not os.path.islink(location)
        return (f"{real_folder(folder)}/{name}" if is_plain else _real(location)).startswith(roots)

    return is_inside


def _real(location: str) -> str:
    if files.is_local(location):
        return os.path.realpath(location.replace("\0", ""))
    scheme, mark, path = location.partition("://")
    return scheme + mark + posixpath.normpath(path)


def confine(rows: pa.Table, *folders: str) -> pa.Table:
    """Gives the status `outside_folder` to the rows that name a file outside the folders."""
    is_inside = folder_test(*folders)
    outside = pa.array([bool(uri) and is_file(uri) and not is_inside(uri) for uri in rows["uri"].to_pylist()], "bool")
    if "data" in rows.column_names:  # a row that brings its picture opens nothing
        outside = pc.and_(outside, rows["data"].is_null())
    for name, text in (("status", OUTSIDE), ("error", WHY_OUTSIDE)):
        rows = rows.set_column(rows.schema.get_field_index(name), name, pc.if_else(outside, text, rows[name]))
    return rows
