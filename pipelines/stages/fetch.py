"""Stage: fetch the pending URLs into packs."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from ...crawl.download import DEPENDS_ON_SETTINGS, Download, Request, is_temporary
from ...crawl.fetch import fetch
from ...crawl.settings import FetchSettings
from ...features.pictures.loading import load_bytes
from ...features.pictures.settings import PictureSettings
from ...store.hashes import digest, keys_of
from ...store.records import Loaded, store_as_they_come
from ...store.shards import Piece, Shard, even_shards, read_shard, shard_count, total_rows
from ..engine.executor import Executor
from ..engine.stage import Output, Stage, Tally, pieces_of
from ..settings import Settings
from .plan import SCALED, PlanLoads, pending_table
from .read import Rows


def settings_stamp(fetching: FetchSettings, pictures: PictureSettings) -> str:
    return digest(fetching.allow_private_hosts, fetching.max_bytes, fetching.contact, pictures.max_pixels)


@dataclass(eq=False)
class FetchImages(Stage):
    """Tasks are `Shard`s of the hosts' keys. A redirect to another task's host is handed over as pending."""

    pending: list[Piece]
    fetching: FetchSettings
    pictures: PictureSettings
    title = "Fetching"

    def perform(self, task: Shard, tally: Tally) -> Output:
        def owns(host: str) -> bool:
            return task.first <= int(keys_of([host])[0]) <= task.last

        handed: list[Download] = []

        def settled(results: Iterable[Loaded | Download]) -> Iterator[Loaded]:
            for result in results:
                tally.add(1)
                if isinstance(result, Download):
                    handed.append(result)
                else:
                    yield result

        with closing(fetch(self._requests(task), self.fetching, self._load, owns=owns)) as results:
            store_as_they_come(self.work, settled(results))
        if not handed:
            return Output()
        table = pending_table([d.uri for d in handed], [d.url for d in handed], [d.redirects for d in handed])
        return Output({"pending": [self.work.put_keyed("pending", table)]})

    def _requests(self, shard: Shard) -> Iterator[Request]:
        for piece in self.pending:
            table = read_shard([piece], shard)
            mixed = table.take(np.random.default_rng(0).permutation(len(table)))  # so that no host comes in one run
            yield from map(Request, *mixed.select(["uri", "url", "redirects"]).to_pydict().values())

    def _load(self, download: Download) -> Loaded | Download:
        if download.status == "handed_over":
            return download
        if download.body is None:
            loaded = Loaded(download.uri, download.status, download.error)
        else:
            loaded = load_bytes(download.uri, download.body, self.pictures)
        if is_temporary(loaded.status):
            return replace(loaded, stamp="temporary")
        if loaded.status in (*DEPENDS_ON_SETTINGS, "too_many_pixels"):
            return replace(loaded, stamp=settings_stamp(self.fetching, self.pictures))
        if max(loaded.width or 0, loaded.height or 0) > self.pictures.stored_side:
            return replace(loaded, stamp=f"{SCALED}{self.pictures.stored_side}")
        return loaded


def load_images(executor: Executor, rows: Rows, settings: Settings) -> int:
    """Bring the records of every URI up to date. Gives the number of URLs that were requested."""
    work, count = executor.work, total_rows(rows.pieces)
    packs = frozenset(work.name_of(piece.location) for piece in work.pieces("pictures"))
    stamp = settings_stamp(settings.fetching, settings.pictures)
    copies = not settings.encoding.needs_originals(settings.pictures.stored_side)
    plan = PlanLoads(work, rows.pieces, rows.ids, work.pieces("records"), packs, stamp, settings.pictures, copies)
    # Even a few rows get every worker, since each may be a large file.
    shards = even_shards(min(count, shard_count(count, 65_536, executor.runner.workers)))
    pending = pieces_of(executor.run_anew(plan, shards, count), "pending")
    requested = total_rows(pending)
    # A fetch task uses every core of its machine, so one process needs only one.
    shards = even_shards(1 if executor.runner.one_process else executor.runner.workers)
    while pending:
        stage = FetchImages(work, pending, settings.fetching, settings.pictures)
        pending = pieces_of(executor.run_anew(stage, shards, total_rows(pending)), "pending")
    return requested
