"""Converts tables of an input's own columns to rows of one schema."""

import posixpath
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from . import cells
from .cells import NO_TEXT
from .columns import carried_columns, choose_columns
from .parts import BATCH_ROWS, ERROR, STATUS, Part
from .settings import ReadSettings

MOST_TAGS = 1000  # of one row
_TEXT = (pa.string(), pa.large_string(), pa.list_(pa.string()))


def standardise(tables: Iterable[pa.Table], part: Part, settings: ReadSettings) -> Iterator[pa.RecordBatch]:
    folder = part.location if part.format == "clip-retrieval" else posixpath.dirname(part.location)
    phrases = part.phrases or None
    for table in tables:
        chosen = choose_columns(table.schema, part, settings)
        for batch in table.combine_chunks().to_batches(BATCH_ROWS):
            given = {role: batch[name] for role, name in chosen.items()}
            if phrases is None and "tags" in given:
                phrases = cells.has_phrases(given["tags"])
            nothing = pa.nulls(len(batch), pa.string())
            row = {"id": cells.text(given.get("id", nothing))}
            uri = given.get("uri", nothing)
            if "other_uri" in given:
                uri = pc.coalesce(cells.text(uri), cells.text(given["other_uri"]))
            row["uri"] = uri if part.format == "images" else cells.uris(uri, folder)
            row["tags"] = cells.tags(given.get("tags", nothing), settings.tag_separator, bool(phrases))
            for name in ("caption", "licence", "owner", "page_url"):
                row[name] = cells.text(given.get(name, nothing))
            row["status"], row["error"] = (batch[n] if n in batch.schema.names else nothing for n in (STATUS, ERROR))
            _refuse_long_tag_lists(row)
            if "embedding" in given:
                row["embedding"] = cells.vectors(given["embedding"], part.location)
            elif (data := given.get("data")) is not None:
                row["data"] = (pc.struct_field(data, "bytes") if data.type.num_fields else data).cast(pa.binary())
            row |= {name: batch[position] for position, name in carried_columns(batch.schema, chosen).items()}
            if len(rows := _account_for_imageless(row, batch, part.need_images)):
                yield rows


def _refuse_long_tag_lists(row: dict[str, pa.Array]) -> None:
    too_many = pc.greater(pc.list_value_length(row["tags"]), MOST_TAGS)
    if too_many.true_count:
        row["status"] = pc.if_else(too_many, "too_many_tags", row["status"])
        row["error"] = pc.if_else(too_many, f"the row has over {MOST_TAGS:,} tags", row["error"])
        row["tags"] = pc.list_slice(row["tags"], 0, MOST_TAGS)


def _account_for_imageless(row: dict[str, pa.Array], source: pa.RecordBatch, need_images: bool) -> pa.RecordBatch:
    """Gives a status to rows that name no image, and drops those that hold nothing at all."""
    names = ["uri", "embedding", "data", "status"] + ([] if need_images else ["id"])
    lacking = pa.repeat(True, len(source))
    for name in row.keys() & names:
        lacking = pc.and_(lacking, row[name].is_null())
    if not lacking.true_count:
        return pa.record_batch(row)
    row["status"] = pc.coalesce(row["status"], pc.if_else(lacking, "no_url", NO_TEXT))
    row["error"] = pc.coalesce(row["error"], pc.if_else(lacking, "the row names no image", NO_TEXT))
    for column in source.columns:
        lacking = pc.and_(lacking, (cells.text(column) if column.type in _TEXT else column).is_null())
    rows = pa.record_batch(row)
    return rows.filter(pc.invert(lacking)) if lacking.true_count else rows
