"""Checks the ids, loads the files that are new or changed, and lists the URLs that must be requested."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....crawl.download import may_be_outage
from ....crawl.urls import host_of, login_name
from ....features.pictures.loading import file_stamp, is_file, load_file
from ....features.pictures.settings import PictureSettings
from ....features.pictures.verdicts import DOUBTFUL, RAW_URL, judged_stamp
from ....store.errors import InputError
from ....store.hashes import keys_of
from ....store.records import DAY, Loaded, look_up, newest_in, store_as_they_come
from ....store.shards import Piece
from ....store.spans import Span, read_span
from ...engine.stage import Output, Stage, Tally
from .edits import with_earlier

FAILURES_EXPIRE = 30 * DAY
_LOGINS = pa.schema({"key": pa.int64(), "uri": pa.string(), "url": pa.string()})


@dataclass(eq=False)
class PlanLoads(Stage):
    """Loads local files, and sorts URLs into three tables keyed by host. Tasks are `Span`s of the URIs' keys.

    `pending` is the URLs to ask now, and `failed` those whose failure may have been an outage of their host. `asked`
    counts each host's URLs by the run that first got their status.
    """

    rows: list[Piece]
    ids: list[Piece]
    logins: list[Piece]
    records: list[Piece]
    packs: frozenset[str]  # the packs that exist: a picture whose pack was deleted is fetched again
    fetch_stamp: str
    refetch: str | None
    now: int
    pictures: PictureSettings
    copies: bool  # store a small copy of each large file
    title = "Checking images"

    def perform(self, task: Span, tally: Tally) -> Iterator[Output]:
        for ids in read_span(self.ids, task) if self.ids else ():
            check_ids(ids)
        rows = read_span(self.rows, task, ["key", "uri", "status"])
        logins = read_span(self.logins, task, schema=_LOGINS)
        for tables in zip(rows, newest_in(self.records, task), logins, strict=True):
            yield self._plan(*tables, tally)

    def _plan(self, rows: pa.Table, records: pa.Table, logins: pa.Table, tally: Tally) -> Output:
        uris = rows.filter(rows["status"].is_null())["uri"].unique()
        is_lost = pc.field("pack").is_valid() & ~pc.field("pack").isin(pa.array(self.packs, pa.string()))
        known = look_up(records.filter(~is_lost), uris).drop_columns(["key", "uri"]).append_column("uri", uris)
        local = np.array([is_file(uri) for uri in uris.to_pylist()], bool)
        tally.add(len(rows) - int(local.sum()))
        replaced = store_as_they_come(self.work, self._load_files(known.filter(local), tally))
        return Output({"replaced": replaced, **({} if local.all() else self._sort_urls(known.filter(~local), logins))})

    def _load_files(self, known: pa.Table, tally: Tally) -> Iterator[Loaded]:
        columns = known.select(["uri", "status", "stamp"]).to_pydict().values()
        for row, (uri, status, stamp) in enumerate(zip(*columns, strict=True)):
            if not stamp or stamp != self._stamp_now(uri, status):
                loaded = load_file(uri, self.pictures, copies=self.copies)
                yield with_earlier(loaded, known.slice(row, 1)) if status == "ok" else loaded
            tally.add(1)

    def _stamp_now(self, uri: str, status: str) -> str | None:
        stamp = file_stamp(uri, self.pictures, copies=self.copies)
        return judged_stamp(stamp) if stamp and status not in ("ok", "too_large") else stamp

    def _sort_urls(self, known: pa.Table, logins: pa.Table) -> dict[str, list[Piece]]:
        urls = pending_table(known, _with_logins(known["uri"], logins))
        status, is_due = pc.field("status"), self._is_due()
        doubtful = [name for name in urls["status"].unique().drop_null().to_pylist() if may_be_outage(name)]
        tables = {
            "pending": urls.filter(is_due),
            "failed": urls.filter(~is_due & status.isin(pa.array(doubtful, pa.string()))),
            "asked": urls.filter(status.is_valid()).group_by(["key", "since"]).aggregate([([], "count_all")]),
        }
        put = self.work.put_keyed
        return {kind: [put(self.work.scratch(kind), table)] for kind, table in tables.items() if len(table)}

    def _is_due(self) -> pc.Expression:
        """Returns the filter for the URLs that must be requested in this run."""
        status, stamp, side = map(pc.field, ("status", "stamp", "side"))
        is_old = pc.field("time") < self.now - FAILURES_EXPIRE
        has_login = pc.field("url") != pc.field("uri")  # the login may have been corrected since it was refused
        is_raw = pc.match_substring_regex(pc.field("uri"), RAW_URL)
        is_doubtful = status.isin(DOUBTFUL) | ((status == "not_an_image") & is_raw)
        is_judged = stamp.isin([judged_stamp(self.fetch_stamp)])
        reasons = [
            status.is_null() | pc.scalar(self.refetch == "all"),
            (is_doubtful & ~is_judged) | (~is_doubtful & stamp.is_valid() & (stamp != self.fetch_stamp)),
            side.is_valid() & (side < self.pictures.stored_side),
            (status != "ok") & (is_old | pc.scalar(self.refetch == "failed")),
            status.isin(["http_401", "http_403"]) & has_login,
        ]
        return reasons[0] | reasons[1] | reasons[2] | reasons[3] | reasons[4]


def _with_logins(uris: pa.ChunkedArray, logins: pa.Table) -> list[str]:
    """Returns each URL as it was typed, with any `user:password@` put back."""
    typed: dict[str, str] = {}
    for row in logins.to_pylist():
        if login_name(typed.setdefault(row["uri"], row["url"])) != login_name(row["url"]):
            raise InputError(f"{row['uri']} is listed with two user names, and could be two pictures: keep one")
    return [typed.get(uri) or uri for uri in uris.to_pylist()]


def pending_table(known: pa.Table, urls: list[str], redirects: list[int] | None = None) -> pa.Table:
    """Returns the records, each with the `url` to request next.

    They are keyed by host, so that one task has all of a host's URLs and alone decides how hard it is pressed.
    """
    hosts = pa.array([host_of(url) for url in urls]).dictionary_encode()
    keys = keys_of(hosts.dictionary.to_pylist())[hosts.indices.to_numpy()]
    columns = {"key": keys, "url": urls, "redirects": np.array(redirects or np.zeros(len(urls)), np.int64)}
    return pa.table({**columns, **{name: known[name] for name in known.column_names if name not in columns}})


def check_ids(ids: pa.Table) -> None:
    images = ids.group_by("image_id", use_threads=False).aggregate([("image", "min"), ("image", "max")])
    for clash in images.filter(pc.field("image_min") != pc.field("image_max")).slice(0, 1).to_pylist():
        which = f": {clash['image_min']} and {clash['image_max']}" if "/" in clash["image_min"] else ""
        raise InputError(f"the id {clash['image_id']!r} is on two different images{which}")
