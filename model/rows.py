"""Reads the fields of rows that are dicts, as they come from Parquet, JSON or pandas."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ..crawl.urls import WEB
from ..features.encoders.encoder import Encoded
from ..mining.vocabulary.terms import image_terms
from ..sources import cells
from ..store.errors import InputError
from ..store.hashes import vector_hash
from ..store.records import Loaded

Row = Mapping[str, Any]
_LISTS = (list, tuple, np.ndarray)


def value(row: Row, field: str) -> Any:
    """Returns a field, or None if it is missing in any of the ways that tables have: null, NaN or an empty list."""
    found = row.get(field)
    if isinstance(found, _LISTS):
        return found if len(found) else None
    is_missing = type(found).__name__ == "NAType" or (isinstance(found, float | np.floating) and np.isnan(found))
    return None if is_missing else found


def text(row: Row, field: str) -> str:
    """Returns a field that is text or a path, or else an empty text."""
    return os.fspath(found) if isinstance(found := row.get(field), str | os.PathLike) else ""


def picture_of(row: Row) -> tuple[Any, str]:
    """Returns a row's `data` and `path`. As in Hugging Face's data sets, `data` may be a dict that holds either."""
    data, path = value(row, "data"), text(row, "path")
    return (value(data, "bytes"), path or text(data, "path")) if isinstance(data, Mapping) else (data, path)


def url_to_fetch(row: Row) -> str | None:
    """Returns the web address in a row's `path` or else `url`, unless the row has its picture or has failed."""
    data, path = picture_of(row)
    location = (path or text(row, "url")).strip()
    return location if WEB.match(location) and data is None and not has_failed(row) else None


def has_vector(row: Row) -> bool:
    return value(row, "embedding") is not None and not has_failed(row)


def has_failed(row: Row) -> bool:
    """Checks whether an earlier transform gave up on the row. Its null `sha256` tells that from a user's own status."""
    has_reason = text(row, "status") not in ("", "ok") and bool(text(row, "error"))
    return has_reason and "sha256" in row and value(row, "sha256") is None


def known_hash(row: Row) -> str | None:
    """Returns the hash of the original file, if an earlier step read it. The row's `data` may be only a small copy."""
    found = row.get("sha256") if text(row, "status") == "ok" else None
    return found if isinstance(found, str) and re.fullmatch("[0-9a-f]{64}", found) else None


def given_vectors(rows: Sequence[Row]) -> list[np.ndarray]:
    try:
        return [np.asarray(row["embedding"] if has_vector(row) else [], np.float32).ravel() for row in rows]
    except TypeError, ValueError:
        raise InputError("a row has an embedding that is not a list of numbers") from None


def usable_vectors(
    rows: Sequence[Row], vectors: list[np.ndarray], *, by_picture: bool
) -> tuple[list[Loaded], Encoded | None]:
    """Returns each row's outcome, and the vectors that are ok.

    An image is identified by its vector's hash or, with `by_picture`, by its picture's where the row has that.
    """
    outcomes = [
        Loaded("", "ok", sha256=(by_picture and known_hash(row)) or vector_hash(vector))
        if vector.any() and np.isfinite(vector).all()
        else Loaded("", "no_embedding", "the embedding is blank, all zeros, or not finite")
        for row, vector in zip(rows, vectors, strict=True)
    ]
    good = [vector for vector, outcome in zip(vectors, outcomes, strict=True) if outcome.status == "ok"]
    return outcomes, Encoded(np.array(good)) if good else None


def own_words(rows: Sequence[Row]) -> tuple[pa.Array, pa.ListArray | None]:
    """Returns each row's caption and, if any row has words, the terms of each one's `tags` and `caption`.

    Tags are a list, or text that commas or semicolons divide.
    """
    captions = pa.array(["\n".join(_texts(value(row, "caption"))).strip() for row in rows], pa.string())
    given = [value(row, "tags") for row in rows]
    if all(tags is None for tags in given) and not any(captions.to_pylist()):
        return captions, None
    typed = pa.array(["" if isinstance(tags, _LISTS) else "".join(_texts(tags)) for tags in given], pa.string())
    split = cells.tags(typed).fill_null([]).to_pylist()
    lists = [_texts(tags) if isinstance(tags, _LISTS) else own for tags, own in zip(given, split, strict=True)]
    return captions, image_terms(cells.tags(pa.array(lists, pa.list_(pa.string()))).fill_null([]), captions)


def _texts(given: Any) -> list[str]:
    """Returns a value, or the items of a list, as valid Unicode."""
    items = given if isinstance(given, _LISTS) else [given]
    return [str(item).encode(errors="replace").decode() for item in items if item is not None]
