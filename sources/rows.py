"""Converts tables of an input's own columns to rows of one schema."""

import posixpath
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from . import cells
from .cells import NO_TEXT
from .columns import SERIAL_IDS, carried_columns, choose_columns
from .parts import BATCH_ROWS, ERROR, STATUS, Part
from .settings import ReadSettings
from .tags.separators import PUNCTUATION

MOST_TAGS = 1000  # of one row
_HUGGING_FACE = ("parquet", "imagefolder")  # its splits may count from 0 in any column of ids
_TEXT = (pa.string(), pa.large_string(), pa.list_(pa.string()))


def standardise(tables: Iterable[pa.Table], part: Part, settings: ReadSettings) -> Iterator[pa.RecordBatch]:
    folder = part.location if part.format == "clip-retrieval" else posixpath.dirname(part.location)
    marks = None
    for table in tables:
        chosen = choose_columns(table.schema, part, settings)
        for batch in table.combine_chunks().to_batches(BATCH_ROWS):
            given = {role: batch[name] for role, name in chosen.items()}
            if marks is None and "tags" in given:
                marks = cells.tag_marks(given["tags"], part.phrases)
            nothing = pa.nulls(len(batch), pa.string())
            row = {"id": cells.text(given.get("id", nothing))}
            if part.id_prefix and (chosen.get("id") in SERIAL_IDS or part.format in _HUGGING_FACE):
                row["id"] = pc.binary_join_element_wise(part.id_prefix, row["id"], "")
            uri = given.get("uri", nothing)
            if "other_uri" in given:
                uri = pc.coalesce(cells.text(uri), cells.text(given["other_uri"]))
            if "data" in given and (paths := _paths_of_absent_pictures(given["data"])) is not None:
                uri = pc.coalesce(paths, cells.text(uri))
            row["uri"] = uri if part.format == "images" else cells.uris(uri, folder)
            row["tags"] = cells.tags(given.get("tags", nothing), settings.tag_separator, marks or PUNCTUATION)
            row["caption"] = cells.captions(given.get("caption", nothing))
            for name in ("licence", "owner", "page_url"):
                row[name] = cells.text(given.get(name, nothing))
            row["status"], row["error"] = (batch[n] if n in batch.schema.names else nothing for n in (STATUS, ERROR))
            if row["tags"].null_count:
                _refuse_unreadable_tags(row, given["tags"], chosen["tags"])
            _refuse_long_tag_lists(row)
            if "embedding" in given:
                row["embedding"] = cells.vectors(given["embedding"], part.location)
            elif (data := given.get("data")) is not None:
                row["data"] = (pc.struct_field(data, "bytes") if data.type.num_fields else data).cast(pa.binary())
            row |= {name: batch[position] for position, name in carried_columns(batch.schema, chosen).items()}
            if len(rows := _account_for_imageless(row, batch, part.need_images)):
                yield rows


def _paths_of_absent_pictures(pictures: pa.Array) -> pa.Array | None:
    """Returns the `path` of each of Hugging Face's images that has no `bytes`. Beside bytes, a path leads nowhere."""
    if not pa.types.is_struct(pictures.type) or "path" not in pictures.type.names:
        return None
    is_absent = pc.struct_field(pictures, "bytes").is_null()
    return pc.if_else(is_absent, cells.text(pc.struct_field(pictures, "path")), NO_TEXT)


def why_unreadable(name: str, cell: pa.Scalar) -> str:
    return f"the column {name!r} holds {str(cell.as_py())[:120]!r}, which cannot be read as tags"


def _refuse_unreadable_tags(row: dict[str, pa.Array], given: pa.Array, name: str) -> None:
    unreadable = row["tags"].is_null()
    reasons = pa.array([why_unreadable(name, cell) for cell in given.filter(unreadable)])
    row["status"] = pc.if_else(unreadable, "unreadable_tags", row["status"])
    row["error"] = pc.replace_with_mask(row["error"], unreadable, reasons)
    row["tags"] = row["tags"].fill_null([])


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
