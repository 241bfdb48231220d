"""Follows a job's progress from the driver, through the files in which stages and tasks report."""

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from ...store import files
from ...store.work import Work
from .executor import Order

# Called with a stage's title, the items done, and the total if it is known.
Progress = Callable[[str, int, int | None], None]


class Underway(NamedTuple):
    title: str
    items: int | None
    tallies: str

    @classmethod
    def of(cls, order: Order) -> Underway:
        return cls(order.stage.title, order.items, order.tallies)


def announce(work: Work, step: int, order: Order) -> None:
    """Tells a driver in another process that a stage is starting."""
    files.write_json(f"{_announcements(work)}/{step:032x}.json", Underway.of(order))


def _announcements(work: Work) -> str:
    return work.at(work.scratch("announcements"))


class Watcher:
    """Reports every stage as it starts, now and then, and as it ends."""

    def __init__(self, work: Work, progress: Progress | None) -> None:
        self._work, self._progress, self._lock = work, progress, threading.RLock()
        self._underway: Underway | None = None
        self._announced = 0
        self._read = functools.lru_cache(65_536)(lambda file: files.read_json(file.location))

    def show(self, underway: Underway | None) -> None:
        """Ends the stage that is shown, and starts the next if there is one."""
        if self._progress is None:
            return
        with self._lock:
            if ended := self._underway:
                count = self._done(ended) if ended.items is None else ended.items
                self._progress(ended.title, count, count)
            self._underway = underway
            if underway:
                self._progress(underway.title, 0, underway.items)

    @contextmanager
    def watching(self) -> Iterator[None]:
        stopped = threading.Event()

        def watch() -> None:
            while not stopped.wait(0.5 if files.is_local(self._work.out) else 2):
                with suppress(OSError):  # a tally was replaced while it was listed
                    self._look()

        if self._progress:
            threading.Thread(target=watch, daemon=True).start()
        try:
            yield
            self._look()
            self.show(None)
        finally:
            stopped.set()
            with self._lock:
                self._progress = None

    def _look(self) -> None:
        with self._lock:
            if self._progress is None:
                return
            for file in _reports(_announcements(self._work))[self._announced :]:
                self.show(Underway(*self._read(file)))
                self._announced += 1
            if underway := self._underway:
                self._progress(underway.title, self._done(underway), underway.items)

    def _done(self, underway: Underway) -> int:
        return sum(map(self._read, _reports(underway.tallies)))


def _reports(folder: str) -> list[files.File]:
    return [file for file in files.list_files(folder) if file.location.endswith(".json")]
