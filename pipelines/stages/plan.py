"""Stage: check the ids, load the files that are new or changed, and list the URLs that still need fetching."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from ...crawl.urls import host_of
from ...features.pictures.loading import file_stamp, is_file, load_file
from ...features.pictures.settings import PictureSettings
from ...store.errors import InputError
from ...store.hashes import keys_of
from ...store.records import Loaded, look_up, newest, store_as_they_come
from ...store.shards import Piece, Shard, read_shard
from ..engine.stage import Output, Stage, Tally

SCALED = "scaled to "  # and the longest side: the stamp of a fetched picture whose copy is smaller than it


@dataclass(eq=False)
class PlanLoads(Stage):
    """Tasks are `Shard`s of the URIs' keys."""

    rows: list[Piece]
    ids: list[Piece]
    records: list[Piece]
    packs: frozenset[str]  # the packs that exist: a picture whose pack was deleted is fetched again
    fetch_stamp: str
    pictures: PictureSettings
    copies: bool  # store a small copy of each large file
    title = "Checking images"

    def perform(self, task: Shard, tally: Tally) -> Output:
        if self.ids:
            check_ids(read_shard(self.ids, task))
        rows = read_shard(self.rows, task, ["key", "uri", "status"])
        uris = rows.filter(rows["status"].is_null())["uri"].unique()
        tally.add(len(rows) - len(uris))
        known = look_up(newest(self.records, task), uris).select(["status", "stamp", "pack"]).to_pydict()
        pending: list[str] = []

        def load() -> Iterator[Loaded]:
            for uri, status, stamp, pack in zip(uris.to_pylist(), *known.values(), strict=True):
                is_lost = status is None or (pack and pack not in self.packs)
                if not is_file(uri):
                    if is_lost or not self._still_holds(stamp):
                        pending.append(uri)
                elif is_lost or not stamp or stamp != file_stamp(uri, self.pictures, copies=self.copies):
                    yield load_file(uri, self.pictures, copies=self.copies)
                tally.add(1)

        store_as_they_come(self.work, load())
        if not pending:
            return Output()
        return Output(
            {"pending": [self.work.put_keyed("pending", pending_table(pending, pending, [0] * len(pending)))]}
        )

    def _still_holds(self, stamp: str | None) -> bool:
        """Of a URL's record."""
        if stamp and stamp.startswith(SCALED):
            return int(stamp.removeprefix(SCALED)) >= self.pictures.stored_side
        return stamp in (None, self.fetch_stamp)


def pending_table(uris: list[str], urls: list[str], redirects: list[int]) -> pa.Table:
    """Keyed by host, so that one task has all of a host's URLs and alone decides how hard it is pressed."""
    hosts = pa.array([host_of(url) for url in urls]).dictionary_encode()
    keys = keys_of(hosts.dictionary.to_pylist())[hosts.indices.to_numpy()]
    return pa.table({"key": keys, "uri": uris, "url": urls, "redirects": redirects})


def check_ids(ids: pa.Table) -> None:
    images = ids.group_by("image_id", use_threads=False).aggregate([("image", "min"), ("image", "max")])
    for clash in images.filter(pc.field("image_min") != pc.field("image_max")).slice(0, 1).to_pylist():
        which = f": {clash['image_min']} and {clash['image_max']}" if "/" in clash["image_min"] else ""
        raise InputError(f"the id {clash['image_id']!r} is on two different images{which}")
