"""Reads the inputs' rows into pieces keyed by URI."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from more_itertools import constrained_batches

from ....crawl.settings import FetchSettings
from ....features.pictures.loading import load_bytes
from ....features.pictures.settings import PictureSettings
from ....sources.confinement import confine
from ....sources.inputs import read_part
from ....sources.logins import hide_logins
from ....sources.parts import METADATA_ERROR, Part
from ....sources.row_names import name_rows
from ....sources.settings import ReadSettings
from ....store.checkpoints import PIECE_BYTES
from ....store.columns import pack
from ....store.errors import InputError
from ....store.hashes import content_keys, keys_of, vector_hash
from ....store.records import OUTCOME, RECORDS, store_pictures
from ....store.schemas import ROWS
from ....store.shards import Piece, scaled, total_rows
from ...engine.stage import Output, Outputs, Stage, Tally

Inputs = dict[str, tuple[str, list[Part]]]  # by collection: the input as it was typed, and its parts
USER = "user:"  # in front of the user's own columns, which may be named like any of ours
_URIS = {"web": r"^(?i:https?://)", "file": r"^(/|s3://|gs://)"}
_ROW_BYTES = 256  # the least that a row takes once it is keyed


@dataclass(frozen=True)
class ReadTask:
    collection: str
    part: Part
    run: str = ""  # set for a live source, which is read anew by every run
    confined: bool = False  # the input has web URLs, so it may name only files in its own folder


@dataclass(eq=False)
class ReadRows(Stage):
    """Reads a part of an input into keyed rows. Tasks are `ReadTask`s.

    A row that brings its own vector or picture gets its outcome here.
    """

    reading: ReadSettings
    fetching: FetchSettings
    pictures: PictureSettings
    title = "Reading rows"

    def perform(self, task: ReadTask, tally: Tally) -> Output:
        pieces: dict[str, list[Piece]] = {"rows": [], "ids": [], "logins": [], "vectors": [], "pictures": []}
        tagged, damaged, lengths, kinds = 0, 0, set(), set()
        batches = read_part(task.part, self.reading, self.fetching, self.work.at("searches"))
        for held in constrained_batches(batches, scaled(PIECE_BYTES), get_len=_weight, strict=False):
            rows = pa.Table.from_batches([hide_logins(batch) for batch in held])
            pieces["logins"] += self._logins(rows["uri"], pa.chunked_array(batch["uri"] for batch in held))
            if "embedding" not in rows.column_names:
                kinds |= {
                    kind for kind, form in _URIS.items() if pc.any(pc.match_substring_regex(rows["uri"], form)).as_py()
                }
                rows = confine(rows, task.part.root, *task.part.folders) if task.confined else rows
            outcome = {name: pa.nulls(len(rows), RECORDS.field(name).type) for name in OUTCOME}
            outcome |= {"status": rows["status"], "error": rows["error"]}
            if "embedding" in rows.column_names:
                outcome |= self._embeddings(rows, task.part.location, lengths, pieces)
            elif "data" in rows.column_names:
                outcome |= self._pictures(rows, outcome, pieces)
            table = _keyed_rows(rows, outcome, task.collection)
            pieces["rows"].append(self.work.put_keyed("rows", table))
            if len(ids := _ids(table, rows)):
                pieces["ids"].append(self.work.put_keyed("ids", ids))
            has_words = pc.or_(pc.greater(pc.list_value_length(rows["tags"]), 0), rows["caption"].is_valid())
            tagged += pc.sum(has_words).as_py()
            if task.part.format == "images" and METADATA_ERROR in rows.column_names:
                damaged += len(rows[METADATA_ERROR].drop_null())
            tally.add(len(rows))
        facts = {"tagged": tagged, "metadata_errors": damaged, "lengths": sorted(lengths), "kinds": sorted(kinds)}
        return Output(pieces, facts)

    def _logins(self, uris: pa.ChunkedArray, typed: pa.ChunkedArray) -> list[Piece]:
        """Stores the URLs that have a login, for this run's fetcher alone. So every run reads a part that has any."""
        table = pa.table({"uri": uris, "url": typed}).filter(pc.field("uri") != pc.field("url"))
        if not len(table):
            return []
        table = table.append_column("key", pa.array(keys_of(table["uri"].to_pylist())))
        return [self.work.put_keyed(self.work.scratch("logins"), table)]

    def _embeddings(self, rows: pa.Table, source: str, lengths: set[int], pieces: dict[str, list[Piece]]) -> dict:
        sizes = pc.list_value_length(rows["embedding"]).fill_null(0).to_numpy()
        usable = (sizes > 0) & rows["status"].is_null().to_numpy()
        lengths.update(np.unique(sizes[usable]).tolist())
        check_lengths(lengths, source)
        sha256 = np.full(len(rows), None, object)
        if usable.any():
            given = rows if usable.all() else rows.filter(usable)
            vectors = pc.list_flatten(given["embedding"]).to_numpy().reshape(len(given), -1)
            if not (finite := np.isfinite(vectors).all(axis=1)).all():
                row = int(np.argmin(finite))
                name = given["id"][row].as_py() or given["uri"][row].as_py() or "a row"
                raise InputError(f"{source}: the embedding of {name} holds NaN or an infinite value")
            usable[usable] = has_direction = vectors.any(axis=1)  # zeros are what a failed encoder leaves
            vectors = vectors if has_direction.all() else vectors[has_direction]
            sha256[usable] = list(map(vector_hash, vectors))
            table = pa.table({"key": content_keys(pa.array(sha256[usable], pa.string())), "vector": pack(vectors)})
            pieces["vectors"] += [self.work.put_keyed("embeddings", table)] if len(table) else []
        status = pc.coalesce(rows["status"], pa.array(np.where(usable, "ok", "no_embedding")))
        why = pa.array(np.where(sizes > 0, "the embedding is all zeros", "the embedding is blank"), mask=usable)
        return {"status": status, "error": pc.coalesce(rows["error"], why), "sha256": pa.array(sha256, pa.string())}

    def _pictures(self, rows: pa.Table, outcome: dict, pieces: dict[str, list[Piece]]) -> dict:
        present = pc.and_(rows["data"].is_valid(), rows["status"].is_null()).to_numpy()
        given = rows.filter(present)
        names = pc.coalesce(given["uri"], given["id"], "").to_pylist()
        loaded = [
            load_bytes(name, data, self.pictures) for name, data in zip(names, given["data"].to_pylist(), strict=True)
        ]
        records, packs = store_pictures(self.work, loaded)
        pieces["pictures"] += packs
        records = records.take(pa.array(np.cumsum(present) - 1, mask=~present))
        return {name: pc.coalesce(records[name], outcome[name]) for name in OUTCOME}


def check_lengths(lengths: Iterable[int], source: str) -> None:
    if len(found := sorted(set(lengths))) > 1:
        raise InputError(f"{source}: the embeddings have mixed lengths, {found[0]} and {found[-1]}")


def _weight(batch: pa.RecordBatch) -> int:
    return max(batch.nbytes, len(batch) * _ROW_BYTES)


def _keyed_rows(rows: pa.Table, outcome: dict, collection: str) -> pa.Table:
    keys, ids = name_rows(rows, outcome["sha256"])
    own = [name for name in rows.column_names if name not in (*ROWS.names, "embedding", "data")]
    return pa.table(
        {
            "key": keys,
            "image_id": ids,
            "collection": pa.repeat(collection, len(rows)),
            **{name: rows[name] for name in ROWS.names if name != "id"},
            **outcome,
            **{USER + name: rows[name] for name in own},
        }
    )


def _ids(table: pa.Table, rows: pa.Table) -> pa.Table:
    """Returns the image that each id stands for, so that clashes can be found.

    Ids that were derived from a URI are left out, since they cannot stand for two images.
    """
    embedded = "embedding" in rows.column_names
    image = table["sha256"] if embedded else pc.coalesce(table["uri"], table["sha256"])
    ids = pa.table({"image_id": table["image_id"], "image": image})
    ids = (ids if embedded else ids.filter(rows["id"].is_valid())).drop_null()
    return ids.append_column("key", pa.array(keys_of(ids["image_id"].to_pylist())))


@dataclass(frozen=True)
class Rows:
    pieces: list[Piece]
    ids: list[Piece]
    logins: list[Piece]
    schemas: list[Piece]  # one piece of each part: parts may differ in the user's columns
    vectors: list[Piece]  # from an `embedding` column
    length: int | None  # of those vectors
    has_files: bool
    tagged: int  # rows of the reference with a tag or a caption


def mixed_tasks(tasks: list[ReadTask], outputs: list[Output]) -> list[int]:
    """Returns the numbers of the tasks that name files, in an input that names web URLs anywhere.

    Web pages are left out, since they are confined as they are read.
    """
    kinds = [output.facts["kinds"] for output in outputs]
    from_web = {task.collection for task, own in zip(tasks, kinds, strict=True) if "web" in own}
    return [
        number
        for number, task in enumerate(tasks)
        if task.collection in from_web
        and "file" in kinds[number]
        and task.part.format not in ("page", "pages", "images")
    ]


def read_tasks(inputs: Inputs, run: str) -> list[ReadTask]:
    return [
        ReadTask(collection, part, "" if part.stamp else run)
        for collection, (_, parts) in inputs.items()
        for part in parts
    ]


def rows_of(inputs: Inputs, tasks: list[ReadTask], outputs: Outputs) -> Rows:
    """Gathers the tasks' outputs. Refuses an empty input, and vectors that do not match."""
    by_collection = {
        collection: Outputs(own for task, own in zip(tasks, outputs, strict=True) if task.collection == collection)
        for collection in inputs
    }
    for collection, (name, _) in inputs.items():
        if not total_rows(by_collection[collection].pieces("rows")):
            raise InputError(f"{name} is empty: it has no rows")
    lengths = [length for output in outputs for length in output.facts["lengths"]]
    check_lengths(lengths, " and ".join(name for name, _ in inputs.values()))
    for task, output in zip(tasks, outputs, strict=True):
        if lengths and output.pieces["rows"] and not output.facts["lengths"]:
            raise InputError(
                f"{task.part.location} has no embeddings, but other rows do: vectors from different encoders never mix"
            )
    return Rows(
        pieces=outputs.pieces("rows"),
        ids=outputs.pieces("ids"),
        logins=outputs.pieces("logins"),
        schemas=[output.pieces["rows"][0] for output in outputs if output.pieces["rows"]],
        vectors=outputs.pieces("vectors"),
        length=lengths[0] if lengths else None,
        has_files=any("file" in output.facts["kinds"] for output in outputs),
        tagged=by_collection.get("reference", Outputs()).total("tagged"),
    )
