"""Defines the piece of an input that one task reads, and what the readers of all formats share."""

from dataclasses import dataclass, field

from ..store import files
from ..store.errors import InputError
from ..store.hashes import digest

BATCH_BYTES = 16 << 20
BATCH_ROWS = 65_536
MOST_COLUMNS = 5000
MOST_CELLS = 20_000_000  # in the rows that are read together; text that fills its cells stays far below this

# A reader yields tables of the input's own columns. In these two it may say why a row can have no image.
STATUS = "tagmine:status"
ERROR = "tagmine:error"
METADATA_ERROR = "metadata_error"  # a carried column: why a sidecar, or a block in the file, was left out of a good row


@dataclass(frozen=True)
class Part:
    location: str
    stamp: str | None  # changes whenever the rows would; None for a live source, which is read anew on each run
    format: str
    span: tuple[int, int] | None = None  # row groups of a Parquet file
    companions: tuple[str, ...] = field(default=(), repr=False)  # other files that are read; the stamp covers them
    folders: tuple[str, ...] = ()  # where a data set's pictures are looked for, best first
    serials: tuple[str, ...] = ()  # names the runs of serial numbers that are its ids; another input may reuse them
    id_prefix: str = ""  # keeps those apart
    root: str = ""  # the folder of the input that this is a part of
    need_images: bool = True
    main: bool = True  # only the main input must have the columns that the options name
    phrases: bool = False  # the input's first part shows that spaces do not separate its tags
    # An input's first part counts the files of the input's folder that no part reads, by kind.
    passed_over: dict[str, int] = field(default_factory=dict, repr=False, compare=False)


def file_part(location: str, format: str, *companions: str) -> Part:
    stamps = [(name, files.stamp(name)) for name in (location, *companions)]
    return Part(location, digest(stamps), format, companions=companions)


def check_cells(columns: int, rows: int, location: str) -> None:
    """Refuses a table with too many columns or cells.

    Short rows with many different keys, or under a long header, would make a huge table of a small file.
    """
    if columns > MOST_COLUMNS:
        raise InputError(f"{location} has {columns:,} columns or different keys; the limit is {MOST_COLUMNS:,}")
    if columns * rows > MOST_CELLS:
        raise InputError(
            f"{location} has {columns:,} columns or different keys, which are nearly all blank: "
            f"{rows:,} of its rows make over {MOST_CELLS:,} cells"
        )
