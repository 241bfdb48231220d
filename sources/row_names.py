"""Gives each input row its key and its id. It does not import Beam."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..crawl.settings import FetchSettings
from ..store.columns import pack
from ..store.errors import InputError
from ..store.hashes import keys_of
from ..store.text.casing import with_lower_tags
from .inputs import find_parts, read_part
from .logins import hide_logins
from .settings import ReadSettings


def name_rows(rows: pa.Table, sha256: pa.Array | pa.ChunkedArray | None = None) -> tuple[np.ndarray, pa.ChunkedArray]:
    """Returns each row's key and id.

    The id is the user's, or else is derived from the URI, or from the content where there is no URI.
    """
    names = pc.coalesce(rows["uri"], rows["id"], *([] if sha256 is None else [sha256]), rows["caption"], "")
    keys = keys_of(names.to_pylist())
    hexadecimal = np.frombuffer(keys.astype(">i8").tobytes().hex().encode(), np.uint8).reshape(-1, 16)
    return keys, pc.coalesce(rows["id"], pack(hexadecimal).cast(pa.string()))


def named_rows(location: str, settings: ReadSettings) -> Iterator[dict[str, Any]]:
    """Yields each row's `id`, `uri`, `tags` and `caption`, without using the network."""
    for part in find_parts(location, settings):
        if part.stamp is None:
            raise InputError(f"the rows of {location} come from the network, which `inspect` never uses")
        for batch in read_part(part, settings, FetchSettings()):
            rows = pa.Table.from_batches([with_lower_tags(hide_logins(batch))]).select(["id", "uri", "tags", "caption"])
            ids = pc.if_else(rows["uri"].is_valid(), name_rows(rows)[1], rows["id"])
            yield from rows.set_column(0, "id", ids).to_pylist()
