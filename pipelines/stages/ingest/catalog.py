"""Gives every row its outcome, in `images/`, and keys the good rows by their content."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from ....crawl.urls import host_of
from ....features.pictures.loading import is_file
from ....store import files
from ....store.errors import InputError, RunError
from ....store.hashes import content_keys
from ....store.records import OUTCOME, look_up, newest_in
from ....store.schemas import IMAGES, common_type
from ....store.shards import Piece, schema_of
from ....store.spans import Span, read_span
from ....store.text.casing import with_lower_tags
from ...engine.stage import Output, Outputs, Stage, Tally
from .edits import edits_of
from .read import USER

_MEMBER = ("sha256", "collection", "image_id", "uri", "tags", "caption", "owner", "pack", "side", "width", "height")


@dataclass(eq=False)
class CatalogImages(Stage):
    """Joins each row to its URI's record, and rewrites the records into one piece a shard.

    Tasks are `Span`s of the URIs' keys.
    """

    rows: list[Piece]
    schema: pa.Schema
    records: list[Piece]
    title = "Listing outcomes"

    def perform(self, task: Span, tally: Tally) -> Iterator[Output]:
        for tables in zip(read_span(self.rows, task, schema=self.schema), newest_in(self.records, task), strict=True):
            yield self._catalog(*tables, tally)

    def _catalog(self, rows: pa.Table, records: pa.Table, tally: Tally) -> Output:
        known = look_up(records, pc.if_else(rows["status"].is_null(), rows["uri"], None))
        for name in OUTCOME:
            rows = rows.set_column(rows.schema.get_field_index(name), name, pc.coalesce(rows[name], known[name]))

        rows = rows.append_column("duplicate_of", pa.nulls(len(rows), pa.string()))  # until `MarkDuplicates`
        own = [name for name in rows.column_names if name.startswith(USER)]
        images = rows.select([*IMAGES.names, *own]).sort_by([("collection", "ascending"), ("image_id", "ascending")])
        images = with_lower_tags(images).rename_columns([name.removeprefix(USER) for name in images.column_names])
        good = pc.field("status") == "ok"
        members = rows.filter(good).select(_MEMBER)
        members = members.append_column("key", pa.array(content_keys(members["sha256"])))
        failed = rows.filter(~good)["uri"].drop_null().to_pylist()
        edits = edits_of(known)
        tally.add(len(rows))
        return Output(
            {
                "images": [self.work.put_published("images", images)],
                "members": [self.work.put_keyed("members", members)],
                "records": [self.work.put_keyed("records", records)] if len(records) else [],
                "edits": [self.work.put_keyed("edits", edits)] if len(edits) else [],
            },
            {
                "statuses": rows.group_by(["collection", "status"]).aggregate([([], "count_all")]).to_pylist(),
                "hosts": dict(Counter(host_of(uri) for uri in failed if not is_file(uri)).most_common(1000)),
                "pictures": len(
                    rows.filter(good).select(["key", "pack"]).drop_null().group_by(["key", "pack"]).aggregate([])
                ),
            },
        )


@dataclass(frozen=True)
class Catalog:
    images: list[Piece]
    members: list[Piece]  # the rows whose status is ok
    edits: list[Piece]  # the earlier versions of files whose metadata was edited
    pictures: int  # how many stored pictures these rows use
    statuses: dict[str, dict[str, int]]  # by collection; the commonest first
    failing_hosts: dict[str, int]  # the twenty with most failed rows


def catalog_of(outputs: Outputs) -> Catalog:
    """Gathers the stage's outputs. Refuses a collection that has no readable image."""
    statuses: dict[str, Counter[str]] = defaultdict(Counter)
    for row in sorted((row for output in outputs for row in output.facts["statuses"]), key=repr):
        statuses[row["collection"]][row["status"]] += row["count_all"]
    for collection, counts in statuses.items():
        if not counts["ok"]:
            reason, times = counts.most_common(1)[0]
            raise RunError(
                f"no image of the {collection} could be read: the commonest reason is {reason} "
                f"({times:,} of {counts.total():,} rows): {_example(outputs.pieces('images'), collection, reason)}"
            )
    return Catalog(
        images=outputs.pieces("images"),
        members=outputs.pieces("members"),
        edits=outputs.pieces("edits"),
        pictures=outputs.total("pictures"),
        statuses={collection: dict(counts.most_common()) for collection, counts in statuses.items()},
        failing_hosts=dict(outputs.summed("hosts").most_common(20)),
    )


def _example(images: list[Piece], collection: str, status: str) -> str:
    """Returns the error of one row with this status, for a message.

    A file is named, since the usual cause is a path that starts from another folder. A URL is not, since it may hold a
    secret.
    """
    wanted = (pc.field("collection") == collection) & (pc.field("status") == status)
    [row] = files.open_dataset([piece.location for piece in images]).head(1, ["uri", "error"], wanted).to_pylist()
    return f"{row['uri']}: {row['error']}" if row["uri"] and is_file(row["uri"]) else row["error"] or status


def one_schema(pieces: list[Piece]) -> pa.Schema:
    """Returns a schema with every input's columns. One that holds numbers here and text there becomes text."""
    types: dict[str, list[pa.DataType]] = defaultdict(list)
    for piece in pieces:
        for field in schema_of(piece):
            types[field.name].append(field.type)
    return pa.schema([(name, _one_type(name, found)) for name, found in types.items()])


def _one_type(name: str, types: list[pa.DataType]) -> pa.DataType:
    if (common := common_type(types)) is not None:
        return common
    if any(map(pa.types.is_nested, types)):
        found = " and ".join(sorted({str(kind) for kind in types}))
        raise InputError(f"the column {name.removeprefix(USER)} has different types in the inputs: {found}")
    return pa.string()
