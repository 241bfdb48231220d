"""Manages OUT/work, which holds the files that stages leave for each other and for later runs."""

import hashlib
import re
import uuid
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from . import files
from .errors import damaged
from .hashes import digest
from .serialising import from_bytes, to_bytes
from .shards import ROW_GROUPS, Piece, by_key

# A file under OUT/work is tagmine's only if its folder is one of ours and its name is a digest that we gave it.
_KINDS = (
    "annotations|boxes|centres|correlations|counts|done|embeddings|fitted|head|ids|images|index|keyword_index|members|pairs|"
    "pending|pictures|records|reference|rows|searchable|sources|tagged|targets|terms|trained|unencoded|used|vocabulary|"
    "feedback|repeated|searches|sketches|keywords|tag_audit|target_index|word_correlations|words"
)
_DIGEST = "[0-9a-f]{32}"
_OURS = re.compile(
    rf"({_KINDS}|vectors/{_DIGEST}|(scratch|progress)/{_DIGEST}/\w+)/"
    rf"({_DIGEST}(-{_DIGEST})*-?\.(parquet|npz|arrow|faiss|json|pickle)|\.{_DIGEST}\.partial)"
)
_LASTING = ("pictures/", "records/", "sketches/", "vectors/")
_LEAST_ROW_GROUP_BYTES = 256 << 10
_QUANTILES = 65
_DISTINCT = ("image_id", "uri", "sha256", "rank", "score", "reverse_score")  # a dictionary only slows these


@dataclass(frozen=True)
class Work:
    """Stores and lists the work files of an output folder, on behalf of one run.

    Files are named by their content and written whole, so a task may run twice or be killed at any moment.
    """

    out: str
    run: str = field(default_factory=lambda: uuid.uuid4().hex, repr=False, compare=False)

    @property
    def folder(self) -> str:
        return f"{self.out}/work"

    def at(self, name: str) -> str:
        return f"{self.folder}/{name}"

    def name_of(self, location: str) -> str:
        return location.removeprefix(self.at(""))

    def scratch(self, kind: str) -> str:
        """Returns a kind of file that is deleted when this run ends. Only such files may hold a URL's password."""
        return f"scratch/{self.run}/{kind}"

    def is_lasting(self, location: str) -> bool:
        """Checks whether a file holds pictures, records, vectors or sketches, which only `gc` ever drops."""
        return self.name_of(location).startswith(_LASTING) and not location.endswith(".partial")

    def own_files(self, kind: str = "") -> list[files.File]:
        """Lists the work files of one kind, or of all kinds. Files that tagmine did not write are never listed."""
        found = files.list_files(self.at(kind).rstrip("/"))
        return [file for file in found if _OURS.fullmatch(self.name_of(file.location))]

    def pieces(self, kind: str) -> list[Piece]:
        """Lists the tables of one kind, with their first and last keys if their names give those."""
        found = [file for file in self.own_files(kind) if file.location.endswith(".parquet")]
        return [Piece(file.location, file.size, quantiles=_named_keys(file.location)) for file in found]

    def put(self, kind: str, data: bytes | pa.Buffer, suffix: str) -> Piece:
        location = self.at(f"{kind}/{_name_for(data)}{suffix}")
        if not _OURS.fullmatch(self.name_of(location)):
            raise ValueError(f"{kind} is not a kind of work file")
        files.write_bytes(location, data)
        return Piece(location, len(data))

    def put_keyed(self, kind: str, table: pa.Table) -> Piece:
        """Stores a table sorted by its `key` column, so that tasks can read shards of it."""
        table = by_key(table)
        write_keyed(table, sink := pa.BufferOutputStream())
        keys = _quantiles(table["key"].to_numpy())
        # Later runs find lasting files by listing them, and learn from the name which bucket of keys each holds.
        bucket = f"-{keys[0]:016x}{keys[-1]:016x}" if keys and f"{kind}/".startswith(_LASTING) else ""
        piece = self.put(kind, sink.getvalue(), f"{bucket}.parquet")
        return Piece(piece.location, piece.size, len(table), keys)

    def put_published(self, kind: str, table: pa.Table) -> Piece:
        """Stores a table that users will read: compressed, with statistics on every column."""
        sink = pa.BufferOutputStream()
        repeating: Any = [name for name in table.column_names if name not in _DISTINCT]
        pq.write_table(table, sink, compression="zstd", row_group_size=65_536, use_dictionary=repeating)
        piece = self.put(kind, sink.getvalue(), ".parquet")
        return Piece(piece.location, piece.size, len(table))

    def put_data(self, kind: str, data: Any) -> Piece:
        """Stores plain data with arrays, which `read_data` reads back."""
        return self.put(kind, to_bytes(data), ".npz")


def _quantiles(keys: np.ndarray) -> list[int]:
    """Returns the first of some sorted keys, evenly spaced ones, and the last.

    The spacing starts at a place that the keys decide. Else all pieces of a stage would sample much the same keys, and
    together tell no more than one does.
    """
    if len(keys) <= _QUANTILES:
        return keys.tolist()
    start, inner = int(digest(keys[len(keys) // 2].item(), len(keys))[:4], 16) / 2**16, _QUANTILES - 2
    return keys[[0, *((np.arange(inner) + start) / inner * len(keys)).astype(int), -1]].tolist()


def _named_keys(location: str) -> list[int]:
    found = re.search(r"-([0-9a-f]{16})([0-9a-f]{16})\.parquet$", location)
    return [int(key, 16) for key in found.groups()] if found else []


def _name_for(data: bytes | pa.Buffer) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def read_checked(location: str) -> bytes:
    """Reads a file that `Work.put` wrote, and raises an error if its bytes no longer match its name."""
    data = files.read_bytes(location)
    if not location.rpartition("/")[2].startswith(_name_for(data)):
        raise damaged(location)
    return data


def read_data(piece: Piece) -> Any:
    return from_bytes(read_checked(piece.location))


def write_keyed(table: pa.Table, sink: pa.NativeFile) -> None:
    """Writes a table as Parquet that is quick to write, and to read a range of keys from.

    Tables of vectors or pictures are left uncompressed, since those do not compress.
    """
    groups = min(ROW_GROUPS, table.nbytes // _LEAST_ROW_GROUP_BYTES + 1)
    pq.write_table(
        table.combine_chunks(),  # the bytes, and so the file's name, must not depend on how the rows arrived
        sink,
        row_group_size=max(1, -(-len(table) // groups)),
        compression="none" if {"vector", "data"} & set(table.column_names) else "snappy",
        use_dictionary=False,
        write_page_checksum=True,
        write_statistics=["key"],  # pyright: ignore[reportArgumentType]
    )
