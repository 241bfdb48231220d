"""Fetches the pending URLs into packs."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pyarrow as pa

from ....crawl.download import DEPENDS_ON_SETTINGS, Download, Request, is_temporary, is_unanswered
from ....crawl.fetch import fetch
from ....crawl.settings import FetchSettings
from ....crawl.urls import host_of
from ....features.pictures.loading import load_bytes
from ....features.pictures.settings import PictureSettings
from ....features.pictures.verdicts import is_doubtful, judged_stamp
from ....store.hashes import digest, keys_of
from ....store.records import RECORDS, Loaded, store_as_they_come
from ....store.shards import Piece, Shard, read_shard
from ...engine.stage import Output, Stage, Tally
from .plan import pending_table

Record = dict[str, Any]
_KEPT = [field.name for field in fields(Loaded) if field.name in RECORDS.names]


def settings_stamp(fetching: FetchSettings, pictures: PictureSettings) -> str:
    """Returns a hash of the settings that can make a URL fail, so that it is tried again when they change."""
    return digest(fetching.allow_private_hosts, fetching.max_bytes, fetching.contact, pictures.max_pixels)


@dataclass(eq=False)
class FetchUrls(Stage):
    """Requests the pending URLs, and stores their records and pictures.

    Tasks are `Shard`s of the hosts' keys. A redirect to another task's host is handed over as pending.
    """

    pending: list[Piece]
    fetching: FetchSettings
    pictures: PictureSettings
    now: int  # when the run started
    title = "Fetching"

    def perform(self, task: Shard, tally: Tally) -> Output:
        def owns(host: str) -> bool:
            return task.first <= int(keys_of([host])[0]) <= task.last

        known: dict[str, Record] = {}  # by URI, the earlier records of the requests that are under way
        handed: list[tuple[Record, str, int]] = []
        recovered: list[str] = []

        def settle(download: Download) -> Loaded | None:
            before = known.pop(download.uri, {})
            if download.status == "handed_over":
                return handed.append(({**before, "uri": download.uri}, download.url, download.redirects))
            loaded = self._record(download, before)
            if loaded and loaded.status == "ok" and before.get("status", "ok") != "ok":
                recovered.append(loaded.uri)
            return loaded

        def counted(results: Iterable[Loaded | None]) -> Iterator[Loaded]:
            for result in results:
                tally.add(1)
                yield from [result] if result else []

        with closing(fetch(self._requests(task, known), self.fetching, settle, owns=owns)) as results:
            replaced = store_as_they_come(self.work, counted(results))
        tables = {}
        if handed:
            records, urls, redirects = map(list, zip(*handed, strict=True))
            tables["pending"] = pending_table(pa.Table.from_pylist(records, RECORDS), urls, redirects)
        if recovered:
            tables["recovered"] = pa.table({"key": keys_of(map(host_of, recovered)), "uri": recovered})
        pieces = {kind: [self.work.put_keyed(self.work.scratch(kind), table)] for kind, table in tables.items()}
        return Output({"replaced": replaced, **pieces})

    def _requests(self, shard: Shard, known: dict[str, Record]) -> Iterator[Request]:
        for piece in self.pending:
            table = read_shard([piece], shard)
            mixed = table.take(np.random.default_rng(0).permutation(len(table)))  # so that no host comes in one run
            for batch in mixed.to_batches(4096):
                known |= {row["uri"]: row for row in batch.filter(batch["status"].is_valid()).select(_KEPT).to_pylist()}
                for uri, url, redirects in zip(
                    *batch.select(["uri", "url", "redirects"]).to_pydict().values(), strict=True
                ):
                    before = known.get(uri, {})
                    yield Request(uri, url, redirects, before["validators"] if self._has_picture(before) else None)

    def _has_picture(self, record: Record) -> bool:
        """Checks whether a record has a stored picture that is large enough."""
        return record.get("status") == "ok" and (record["side"] or np.inf) >= self.pictures.stored_side

    def _record(self, download: Download, before: Record) -> Loaded | None:
        """Returns a download's record, or None if the earlier record stands.

        That is so if the picture is unchanged, or cannot be had just now.
        """
        if download.status == "unchanged" or (is_unanswered(download.status) and before.get("status") == "ok"):
            return None
        if download.body is None:
            loaded = Loaded(download.uri, download.status, download.error)
        elif self._has_picture(before) and hashlib.sha256(download.body).hexdigest() == before["sha256"]:
            loaded = Loaded(**before)
        else:
            loaded = load_bytes(download.uri, download.body, self.pictures)
        stamp = None
        if is_temporary(loaded.status):
            stamp = "temporary"
        elif is_doubtful(loaded.uri, loaded.status):
            stamp = judged_stamp(settings_stamp(self.fetching, self.pictures))
        elif loaded.status in DEPENDS_ON_SETTINGS:
            stamp = settings_stamp(self.fetching, self.pictures)
        since = before["since"] if loaded.status == before.get("status") != "ok" else None
        return replace(loaded, stamp=stamp, validators=download.validators, since=since or self.now)
