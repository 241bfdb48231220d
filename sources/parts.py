"""The piece of an input that one task reads, and what the readers of all formats share."""

from dataclasses import dataclass, field

from ..store import files
from ..store.hashes import digest

BATCH_BYTES = 16 << 20
BATCH_ROWS = 65_536

# A reader yields tables of the input's own columns. In these two it may say why a row can have no image.
STATUS = "tagmine:status"
ERROR = "tagmine:error"


@dataclass(frozen=True)
class Part:
    location: str
    stamp: str | None  # changes whenever the rows would; None for a live source, which is read anew on each run
    format: str
    span: tuple[int, int] | None = None  # row groups of a Parquet file
    companions: tuple[str, ...] = field(default=(), repr=False)  # other files that are read; the stamp covers them
    need_images: bool = True
    main: bool = True  # only the main input must have the columns that the options name
    phrases: bool = False  # the input's first part shows that spaces do not separate its tags


def file_part(location: str, format: str, *companions: str) -> Part:
    stamps = [(name, files.stamp(name)) for name in (location, *companions)]
    return Part(location, digest(stamps), format, companions=companions)
