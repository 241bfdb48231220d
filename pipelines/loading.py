"""Holds the steps that every job starts with: they read the rows, load or fetch the images, and list the outcomes."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from ..sources.formats.image_folders import count_subfolders
from ..store.shards import Piece, even_shards, shard_count, total_rows
from ..store.spans import spans
from .engine.stage import Outputs
from .lifecycle import Job
from .shrinkage import check_shrinkage
from .stages.ingest.catalog import Catalog, CatalogImages, catalog_of, one_schema
from .stages.ingest.compact import CompactPacks, compaction_tasks, small_packs
from .stages.ingest.fetch import FetchUrls, settings_stamp
from .stages.ingest.outages import ReconsiderFailures
from .stages.ingest.plan import PlanLoads
from .stages.ingest.read import ReadRows, Rows, mixed_tasks, read_tasks, rows_of

_LEAST_FILES = 4  # for a task. Each may be a large file, so even a few get several workers


class Loading:
    """Brings the record of every URI up to date. `catalog` has the result."""

    def __init__(self, job: Job) -> None:
        self.job, self.executor, self.settings = job, job.executor, job.settings
        self._now, self._tasks = time.time_ns(), read_tasks(job.inputs, job.executor.work.run)
        self._confined, self._mixed = Outputs(), list[int]()
        self._unasked = list[Outputs]()  # those whose `pending` URLs are yet to be requested
        self._fetched = list[Outputs]()
        self._compacted, self._small_packs, self._requested = Outputs(), list[Piece](), 0

    def steps(self) -> list[Callable[[], object]]:
        fetching = [self.fetch_urls, self.follow_redirects, self.follow_last_redirects]
        return [
            *(self.read_rows, self.confine_files, self.check_images, self.probe_hosts, *fetching),
            *(self.retry_recovered_hosts, *fetching, self.compact_pictures, self.list_outcomes),
        ]

    def before_fetching(self) -> None:
        """Is called if any URL will be requested."""

    def read_rows(self) -> None:
        settings = self.settings
        fetching = replace(settings.fetching, refetch=None)
        self._reading = ReadRows(self.executor.work, settings.reading, fetching, settings.pictures)
        self._read = self.executor.submit(self._reading, self._tasks)

    def confine_files(self) -> None:
        """Reads the parts again that name files in an input with web URLs, and allows only the input's own folder."""
        if not self.settings.reading.allow_local_paths:
            self._mixed = mixed_tasks(self._tasks, self._read)
            tasks = [replace(self._tasks[number], confined=True) for number in self._mixed]
            self._confined = self.executor.submit(self._reading, tasks)

    @cached_property
    def rows(self) -> Rows:
        again = dict(zip(self._mixed, self._confined, strict=True))
        outputs = Outputs(again.get(number, output) for number, output in enumerate(self._read))
        return rows_of(self.job.inputs, self._tasks, outputs)

    def check_images(self) -> None:
        executor, work, settings, rows = self.executor, self.executor.work, self.settings, self.rows
        stage = PlanLoads(
            work,
            rows.pieces,
            rows.ids,
            rows.logins,
            records := executor.stored("records"),
            packs=frozenset(work.name_of(piece.location) for piece in executor.stored("pictures")),
            fetch_stamp=settings_stamp(settings.fetching, settings.pictures),
            refetch=settings.fetching.refetch,
            now=self._now,
            pictures=settings.pictures,
            copies=not settings.encoding.needs_originals(settings.pictures.stored_side),
        )
        count, workers = total_rows(rows.pieces), executor.workers
        amount = max(count, sum(piece.size for piece in records) // 256)
        tasks = executor.spans(amount, 65_536)
        if rows.has_files:
            tasks = spans(even_shards(shard_count(amount, 65_536, workers, _LEAST_FILES)), workers, most=workers)
        self._planned = executor.submit(stage, tasks, count, anew=True)
        self._unasked.append(self._planned)

    def probe_hosts(self) -> None:
        self._reconsider([])

    def retry_recovered_hosts(self) -> None:
        if recovered := [piece for outputs in self._fetched for piece in outputs.pieces("recovered")]:
            self._reconsider(recovered)

    def _reconsider(self, recovered: list[Piece]) -> None:
        if failed := self._planned.pieces("failed"):
            stage = ReconsiderFailures(self.executor.work, failed, self._planned.pieces("asked"), recovered)
            tasks = self.executor.spans(total_rows(failed), 131_072)
            self._unasked.append(self.executor.submit(stage, tasks, anew=True))

    def fetch_urls(self) -> None:
        self._requested += self._fetch(self.executor.workers)

    def follow_redirects(self) -> None:
        """Requests the URLs that were redirected to another task's host."""
        self._fetch(self.executor.workers)

    def follow_last_redirects(self) -> None:
        """Gives the few URLs that were handed over twice to one task, which has every host and so hands none over."""
        self._fetch(1)

    def _fetch(self, tasks: int) -> int:
        pending = [piece for outputs in self._unasked for piece in outputs.pieces("pending")]
        if count := total_rows(pending):
            self.before_fetching()
            stage = FetchUrls(self.executor.work, pending, self.settings.fetching, self.settings.pictures, self._now)
            # A fetch task uses every core of its machine, so one process needs only one.
            shards = even_shards(1 if self.job.one_process else min(tasks, count))
            self._fetched.append(self.executor.submit(stage, shards, count, anew=True))
        self._unasked = self._fetched[-1:] if count else []
        return count

    def compact_pictures(self) -> None:
        executor = self.executor
        if packs := small_packs(executor):
            stage = CompactPacks(executor.work, packs, executor.stored("records"))
            self._compacted = executor.submit(stage, compaction_tasks(packs, executor.workers), anew=True)
            self._small_packs = packs

    def list_outcomes(self) -> None:
        executor, rows = self.executor, self.rows
        written = {piece.location for piece in self._compacted.pieces("packs")}  # it may have had that name before
        executor.superseded.update({piece.location for piece in self._small_packs} - written)
        stage = CatalogImages(executor.work, rows.pieces, one_schema(rows.schemas), executor.stored("records"))
        count = total_rows(rows.pieces)
        size = max(sum(piece.size for piece in pieces) for pieces in (rows.pieces, stage.records))
        self._listed = executor.submit(stage, executor.spans(max(count / 131_072, size / 2**25), 1), count)
        executor.superseded.update(piece.location for piece in stage.records)

    @cached_property
    def catalog(self) -> Catalog:
        job, catalog = self.job, catalog_of(self._listed)
        if job.earlier and not self.settings.running.allow_shrink:
            check_shrinkage(job.command, job.names, catalog.statuses, job.earlier)
        job.counts |= {"rows": catalog.statuses, "failing_hosts": catalog.failing_hosts, "requested": self._requested}
        job.counts |= {
            "passed_over": {collection: parts[0].passed_over for collection, (_, parts) in job.inputs.items()},
            "subfolders": count_subfolders(next(iter(job.inputs.values()))[1]),
            "metadata_errors": self._read.total("metadata_errors"),
        }
        return catalog
