"""Offers the fetcher as a plain generator: an event loop on one thread downloads, and a pool processes what arrives."""

import asyncio
import logging
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from queue import SimpleQueue
from threading import Thread

from ..store.process import cores
from .backlog import Backlog
from .download import Download, Request
from .scheduler import Scheduler
from .settings import FetchSettings

WINDOW = 300_000  # requests read ahead, so that a long run of one slow host's URLs does not starve the others
_BATCH = 1000
_DNS_THREADS = 64


def fetch[T](
    requests: Iterable[Request],
    settings: FetchSettings,
    process: Callable[[Download], T],
    *,
    owns: Callable[[str], bool] = lambda host: True,
) -> Generator[T]:
    """Downloads each request, and yields `process(download)` exactly once for each, in any order.

    A host's limits hold within one call, so a job gives each host to one call. A redirect to a host that this call
    does not own comes back as "handed_over", with the `url` and `redirects` of a Request for the owner.
    """
    results: SimpleQueue[tuple[T, int] | BaseException] = SimpleQueue()

    def work(download: Download) -> None:
        try:
            results.put((process(download), len(download.body or b"")))
        except BaseException as error:
            results.put(error)

    def serve() -> None:
        try:
            loop.run_until_complete(running)
        except BaseException as error:
            results.put(error)

    backlog = Backlog()
    pool = ThreadPoolExecutor(cores(), "tagmine-process")
    scheduler = Scheduler(settings, backlog, owns, lambda download: pool.submit(work, download))
    loop = _new_loop()
    running = loop.create_task(scheduler.run())
    thread = Thread(target=serve, name="tagmine-fetch", daemon=True)
    thread.start()
    try:
        unread, has_more, waiting = iter(requests), True, 0
        while has_more or waiting:
            if has_more and waiting + _BATCH <= WINDOW and results.empty():
                batch = list(islice(unread, _BATCH))
                has_more, waiting = len(batch) == _BATCH, waiting + len(batch)
                loop.call_soon_threadsafe(scheduler.add, batch)
                continue
            result = results.get()
            if isinstance(result, BaseException):
                raise result
            backlog.take(result[1])
            waiting -= 1
            yield result[0]
    finally:
        loop.call_soon_threadsafe(running.cancel)
        thread.join()
        loop.close()
        pool.shutdown(cancel_futures=True)


def _new_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    loop.set_default_executor(ThreadPoolExecutor(_DNS_THREADS, "tagmine-dns"))
    # asyncio would print every connection that a server ends rudely. Each of those already has a status.
    loop.set_exception_handler(lambda _, context: logging.getLogger(__name__).debug("%s", context))
    return loop
