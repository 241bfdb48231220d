"""Finds out how an input will be read, without using the network."""

import collections
import datetime
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from ..store import files
from ..store.schemas import ROWS
from ..store.text.casing import with_lower_tags
from .columns import carried_columns, choose_columns
from .formats.flickr import Search, licence_name
from .formats.image_folders import count_subfolders
from .inputs import find_parts, listed_pages, read_tables, reading
from .logins import hide_logins
from .parts import METADATA_ERROR, Part
from .rows import standardise
from .settings import ReadSettings

SAMPLE_ROWS = 5
COMMONEST_TAGS = 20
_COUNTED_TAGS = 1_000_000


@dataclass
class Inspection:
    format: str
    columns: dict[str, str] = field(default_factory=dict)  # for each role, the input's column
    other_columns: list[str] = field(default_factory=list)  # as they will be named in `images/`
    rows: int | None = None  # None if only the network can tell
    tagged: int = 0
    captioned: int = 0
    samples: list[dict[str, Any]] = field(default_factory=list)  # in the columns of ROWS
    commonest_tags: list[tuple[str, int]] = field(default_factory=list)
    statuses: dict[str, int] = field(default_factory=dict)  # rows that can have no image, by reason
    passed_over: dict[str, int] = field(default_factory=dict)  # a folder's files that give no row, by kind
    subfolders: int = 0  # that hold images
    metadata_errors: int = 0  # rows with a sidecar or a block of metadata that cannot be read
    metadata_error: str | None = None  # the first of those
    plan: str | None = None  # what a run would ask of the network to find the rows


def inspect(location: str, settings: ReadSettings) -> Inspection:
    parts = find_parts(location, settings)
    found = Inspection(", ".join(dict.fromkeys(part.format for part in parts)))
    found.passed_over, found.subfolders = parts[0].passed_over, count_subfolders(parts)
    if parts[0].stamp is None:
        found.plan = _plan(parts, settings)
        return found
    found.rows = 0
    tags: collections.Counter[str] = collections.Counter()
    statuses: collections.Counter[str] = collections.Counter()
    for part in parts:
        with reading(part.location):
            for typed in map(hide_logins, standardise(_note_columns(part, settings, found), part, settings)):
                batch = with_lower_tags(typed)
                found.rows += len(batch)
                found.tagged += int(batch["tags"].value_lengths().to_numpy().astype(bool).sum())
                found.captioned += len(batch) - batch["caption"].null_count
                found.samples += batch.select(ROWS.names).slice(0, SAMPLE_ROWS - len(found.samples)).to_pylist()
                tags.update(_counts(batch["tags"].flatten()))
                statuses.update(_counts(batch["status"].drop_null()))
                if part.format == "images" and METADATA_ERROR in batch.schema.names:
                    _note_metadata_errors(batch, found)
                if len(tags) > _COUNTED_TAGS:  # the rarest are forgotten, to bound memory
                    tags = collections.Counter(dict(tags.most_common(_COUNTED_TAGS // 2)))
    for row in found.samples if found.columns.keys().isdisjoint({"data", "embedding"}) else []:
        if not row["status"] and (row["uri"] or "").startswith("/") and not files.exists(row["uri"]):
            row |= {"status": "not_found", "error": "no such file; a relative path starts from the manifest's folder"}
    found.commonest_tags, found.statuses = tags.most_common(COMMONEST_TAGS), dict(statuses.most_common())
    return found


def _note_columns(part: Part, settings: ReadSettings, found: Inspection) -> Iterator[pa.Table]:
    for table in read_tables(part, settings):
        chosen = choose_columns(table.schema, part, settings)
        found.columns = found.columns | {role: name for role, name in chosen.items() if role not in found.columns}
        found.other_columns = list(
            dict.fromkeys([*found.other_columns, *carried_columns(table.schema, chosen).values()])
        )
        yield table


def _note_metadata_errors(batch: pa.RecordBatch, found: Inspection) -> None:
    rows = batch.select(["uri", METADATA_ERROR]).drop_null()
    found.metadata_errors += len(rows)
    for row in rows.slice(0, 1).to_pylist():
        found.metadata_error = found.metadata_error or f"{row['uri']}: {row[METADATA_ERROR]}"


def _counts(values: pa.Array) -> dict[str, int]:
    counted = values.value_counts()
    return dict(zip(counted.field("values").to_pylist(), counted.field("counts").to_pylist(), strict=True))


def _plan(parts: list[Part], settings: ReadSettings) -> str:
    if parts[0].format == "pages":
        count = sum(1 for part in parts for _ in listed_pages(part, settings))
        return f"read {count:,} web page{'s' * (count != 1)}, and take each image with the words of its block"
    search = Search.parse(parts[0].location)
    start, end = (datetime.datetime.fromtimestamp(time, datetime.UTC).date() for time in (search.start, search.end))
    licences = search.licences and " or ".join(map(licence_name, search.licences.split(",")))
    return (
        f"search Flickr for {f'up to {search.limit:,}' if search.limit else 'all'} photos with each of the tags "
        f"{', '.join(search.keywords)}, uploaded from {start} to {end}, under {licences or 'any licence'}"
    )
