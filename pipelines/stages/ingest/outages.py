"""Tells a host's passing outage from dead URLs, by requesting a few of its failed URLs again."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....mining.ranking import places
from ....store.records import DAY
from ....store.shards import Piece, read_shard
from ....store.spans import Span, covering, read_span
from ...engine.stage import Output, Stage, Tally

PROBES = 3  # the failed URLs that each run requests again from each host
LONGEST_OUTAGE = 7 * DAY  # a failure that has been seen to last longer is believed, until it expires


@dataclass(eq=False)
class ReconsiderFailures(Stage):
    """Lists failed URLs to request again. Tasks are `Span`s of the hosts' keys.

    Without `recovered` it lists a few probes for each host. Given the probes that recovered, it lists the other URLs
    that failed together on their hosts.
    """

    failed: list[Piece]
    asked: list[Piece]
    recovered: list[Piece]
    title = "Reconsidering failures"

    def perform(self, task: Span, tally: Tally) -> Iterator[Output]:
        good = read_shard(self.recovered, covering(task)) if self.recovered else None
        for failed, asked in zip(read_span(self.failed, task), read_span(self.asked, task), strict=True):
            yield self._reconsider(failed_together(failed, asked), good)

    def _reconsider(self, urls: pa.Table, good: pa.Table | None) -> Output:
        if good is not None:
            urls = urls.filter(pc.field("key").isin(good["key"]) & ~pc.field("uri").isin(good["uri"]))
            # Those that fail again are judged among this run's answers, and so are not probed any more.
            urls = urls.set_column(urls.schema.get_field_index("since"), "since", pa.nulls(len(urls), pa.int64()))
        else:  # the longest unasked first, so that a few URLs that really are dead cannot hide a recovery
            urls = urls.sort_by([("key", "ascending"), ("time", "ascending"), ("uri", "ascending")])
            urls = urls.filter(places(urls["key"].to_numpy()) < PROBES)
        return Output({"pending": [self.work.put_keyed(self.work.scratch("pending"), urls)]} if len(urls) else {})


def failed_together(failed: pa.Table, asked: pa.Table) -> pa.Table:
    """Returns the failures that may be a recent outage: most URLs that one run asked of their host got that status."""
    alike = ["key", "since", "status"]
    groups = failed.group_by(alike).aggregate([([], "count_all"), ("time", "max")])
    groups = groups.join(asked.group_by(alike[:2]).aggregate([("count_all", "sum")]), alike[:2])
    is_most = 2 * groups["count_all"].to_numpy() > groups["count_all_sum"].to_numpy()
    is_young = np.subtract(groups["time_max"], groups["since"]) < LONGEST_OUTAGE
    return failed.join(groups.filter(is_most & is_young).select(alike), alike, join_type="left semi")
