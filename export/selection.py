"""Chooses the images to export, and joins each with its credit and keywords.

The joins run in a temporary SQLite database, which spills to disk, so they need little memory at any size.
"""

import json
import sqlite3
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from more_itertools import chunked

from ..index.keywords import KeywordIndex, lowest_score
from ..store import files
from ..store.hashes import content_keys
from ..store.snapshot import Snapshot

_DETAILS = ("uri", "sha256", "width", "height", "caption", "owner", "licence", "page_url")
_BATCH = 16_384


class Target(NamedTuple):
    image_id: str
    score: float | None  # in the query, if there was one
    keywords: dict[str, float]  # best first
    uri: str | None
    sha256: str
    width: int | None  # None if the row brought a vector, so that its picture was never read
    height: int | None
    caption: str | None
    owner: str | None
    licence: str | None
    page_url: str | None
    file: str | None  # the name of its picture in the export, once that has been found
    picture: str | None  # "original" or "scaled copy"


class Selection:
    """Holds the hits of a query or, without words, every target."""

    def __init__(self, snapshot: Snapshot, words: Sequence[str], min_score: float | None, dedupe: bool) -> None:
        self._snapshot, self._least = snapshot, lowest_score(min_score)
        self._database = sqlite3.connect("")
        self._database.executescript(f"""
            PRAGMA journal_mode = OFF;
            PRAGMA cache_size = -100000;
            CREATE TABLE hits (image_id TEXT PRIMARY KEY, score REAL) WITHOUT ROWID;
            CREATE TABLE images (image_id TEXT PRIMARY KEY, duplicate_of, {", ".join(_DETAILS)});
            CREATE TABLE keywords (image_id TEXT, rank, keyword, score);
            CREATE TABLE pictures (image_id TEXT PRIMARY KEY, file, picture) WITHOUT ROWID;
        """)
        self._ids = self._add_hits(words) if words else None
        self._add_images()
        if dedupe:
            self._keep_one_for_each("sha256")
            self._keep_one_for_each("coalesce(duplicate_of, image_id)")
        self._add_keywords()

    def close(self) -> None:
        self._database.close()

    def __iter__(self) -> Iterator[Target]:
        """Yields the images, best first, or without a query in the order of their ids."""
        return self._targets("ORDER BY image_id" if self._ids is None else "ORDER BY hits.score DESC, image_id")

    def note_picture(self, target: Target) -> None:
        self._database.execute("INSERT INTO pictures VALUES (?, ?, ?)", (target.image_id, target.file, target.picture))

    def without_picture(self, sha256: str | None = None) -> Iterator[Target]:
        """Yields the images for which no picture has been noted: all, or those with this content."""
        if sha256 is None:
            return self._targets("WHERE file IS NULL ORDER BY image_id")
        self._database.execute("CREATE INDEX IF NOT EXISTS by_content ON images (sha256)")
        return self._targets("WHERE sha256 = ? AND file IS NULL", sha256)

    def keys_without_picture(self) -> np.ndarray:
        """Returns the content keys of the images that the run saw, and for which no picture has been noted."""
        rows = self._database.execute(
            "SELECT sha256 FROM images LEFT JOIN pictures USING (image_id) WHERE file IS NULL AND width"
        )
        keys = (content_keys(pa.array([sha256 for (sha256,) in batch])) for batch in chunked(rows, _BATCH))
        return np.concatenate([np.empty(0, np.int64), *keys])

    def _targets(self, clause: str, *values: str) -> Iterator[Target]:
        found = self._database.execute(
            f"""SELECT image_id, hits.score, {", ".join(_DETAILS)}, file, picture, (
                    SELECT json_group_array(json_array(rank, keyword, round(score, 4)))
                    FROM keywords WHERE keywords.image_id = images.image_id
                ) FROM images LEFT JOIN hits USING (image_id) LEFT JOIN pictures USING (image_id) {clause}""",
            values,
        )
        for image_id, score, *details, keywords in found:
            ranked = {keyword: own for _, keyword, own in sorted(json.loads(keywords))}
            yield Target(image_id, score and round(score, 4), ranked, *details)

    def _add_hits(self, words: Sequence[str]) -> pa.Array:
        hits = KeywordIndex(self._snapshot).search(words, top=sys.maxsize, min_score=self._least)
        self._insert("INSERT INTO hits VALUES (?, ?)", hits.select(["image_id", "score"]))
        return hits["image_id"].combine_chunks()

    def _add_images(self) -> None:
        """Adds each id once. If it is on several rows, each detail comes from the first that has it."""
        merged = ", ".join(f"{name} = coalesce({name}, excluded.{name})" for name in _DETAILS)
        statement = f"INSERT INTO images VALUES (?, ?{', ?' * len(_DETAILS)}) ON CONFLICT DO UPDATE SET {merged}"
        for rows in target_rows(self._snapshot, ["image_id", "duplicate_of", *_DETAILS]):
            self._insert(statement, self._chosen(rows))

    def _keep_one_for_each(self, group: str) -> None:
        """Keeps the image that stands for its group if that was selected, and otherwise the best."""
        self._database.execute(f"""
            DELETE FROM images WHERE image_id IN (SELECT image_id FROM (
                SELECT image_id, row_number() OVER (
                    PARTITION BY {group} ORDER BY duplicate_of IS NOT NULL, score DESC, image_id
                ) AS place FROM images LEFT JOIN hits USING (image_id)
            ) WHERE place > 1)
        """)

    def _add_keywords(self) -> None:
        for rows in _parts(self._snapshot, "annotations", ["image_id", "rank", "keyword", "score"]):
            likely = rows.filter(pc.greater_equal(rows["score"], self._least))
            self._insert("INSERT INTO keywords VALUES (?, ?, ?, ?)", self._chosen(likely))
        self._database.execute("CREATE INDEX by_image ON keywords (image_id, rank, keyword, score)")

    def _chosen(self, rows: pa.Table) -> pa.Table:
        if self._ids is None:
            return rows
        own = self._ids.filter(pc.is_in(self._ids, rows["image_id"].combine_chunks()))  # hashes the smaller side
        return rows.filter(pc.is_in(rows["image_id"], own))

    def _insert(self, statement: str, rows: pa.Table) -> None:
        for batch in rows.to_batches(_BATCH):
            self._database.executemany(statement, zip(*(column.to_pylist() for column in batch.columns), strict=True))


def target_rows(snapshot: Snapshot, columns: Sequence[str]) -> Iterator[pa.Table]:
    """Yields some columns of the targets that the run could read, a file of `images/` at a time."""
    for rows in _parts(snapshot, "images", [*columns, "collection", "status"]):
        is_good = pc.and_(pc.equal(rows["collection"], snapshot.targets), pc.equal(rows["status"], "ok"))
        yield rows.filter(is_good).select(columns)


def _parts(snapshot: Snapshot, table: str, columns: Sequence[str]) -> Iterator[pa.Table]:
    """Yields each file of a published table. A column that an older snapshot lacks is null."""
    for location in snapshot.locations(table):
        try:
            with files.open_input(location) as stream:
                file = pq.ParquetFile(stream)
                rows = file.read([name for name in columns if name in file.schema_arrow.names])
        except FileNotFoundError:
            raise snapshot.gone() from None
        yield pa.table({name: rows[name] if name in rows.column_names else pa.nulls(len(rows)) for name in columns})
