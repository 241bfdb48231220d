"""Defines the stages' base classes. A stage maps small task descriptors to `Output`s; the data moves through files."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar

import pyarrow.acero  # noqa: F401  (now, or the first tasks to group or filter rows would race to import it)
from more_itertools import always_iterable
from threadpoolctl import ThreadpoolController

from ...store import files
from ...store.errors import RunError
from ...store.process import borrowed, cores, open_once
from ...store.shards import Piece
from ...store.work import Work

_stopped: set[str] = set()


def stop_tasks(work: Work) -> None:
    """Ends a run's tasks in this process at their next step of progress."""
    _stopped.add(work.run)


def check_running(work: Work) -> None:
    if work.run in _stopped:
        raise RunError("the run has been stopped")


@dataclass(frozen=True)
class Output:
    """Holds the files that were written for a task or one of its shards, by kind, and counts, which must be JSON."""

    pieces: dict[str, list[Piece]] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)


class Outputs(list[Output]):
    """Holds a stage's outputs, in the order of its tasks."""

    def pieces(self, kind: str) -> list[Piece]:
        return [piece for output in self for piece in output.pieces.get(kind, [])]

    def piece(self, kind: str) -> Piece:
        [piece] = self.pieces(kind)
        return piece

    @property
    def facts(self) -> dict[str, Any]:
        """Returns the facts of a stage that has a single output."""
        [output] = self
        return output.facts

    def total(self, fact: str) -> int:
        return sum(output.facts.get(fact, 0) for output in self)

    def summed(self, fact: str) -> Counter[str]:
        total: Counter[str] = Counter()
        for output in self:
            total.update(output.facts[fact])
        return total


class Tally:
    """Counts a task's progress in a file, where the driver can see it on any runner."""

    def __init__(self, work: Work, location: str) -> None:
        self._work, self._location, self.count = work, location, 0
        self._seconds = 0.5 if files.is_local(location) else 5.0
        self._due = time.monotonic() + self._seconds

    def add(self, count: int) -> None:
        check_running(self._work)
        self.count += count
        if time.monotonic() >= self._due:
            self.write()

    def write(self) -> None:
        self._due = time.monotonic() + self._seconds
        if self.count:
            files.write_json(self._location, self.count)


@dataclass(eq=False)
class Stage:
    """Performs one step of a job. Its repr names all that its results depend on, so equal tasks need not run twice."""

    work: Work
    title: ClassVar[str]  # what the progress bar says
    threads: ClassVar[int | None] = 1  # for BLAS and OpenMP. None is every core, for a stage with a single task

    def perform(self, task: Any, tally: Tally) -> Any:
        """Returns an `Output`, or yields one for each shard of a span."""
        raise NotImplementedError

    def result_of(self, task: Any, tally: Tally) -> Any:
        with self._limited_threads(self.threads or cores()):
            return list(always_iterable(self.perform(task, tally)))

    @contextmanager
    def _limited_threads(self, count: int) -> Iterator[None]:
        """Limits the numerical libraries' threads. OpenMP's limit is each thread's own, and BLAS's is the process's.

        The libraries are listed once a stage, while its other tasks wait: listing them deadlocks with a thread that
        is importing one, as each holds one of the GIL and the loader's lock.
        """
        libraries = open_once("libraries", (self.work.run, self.title), ThreadpoolController)

        def limit_blas() -> Callable[[], object]:
            limits = _on_a_passing_thread(lambda: libraries.select(user_api="blas").limit(limits=count))
            return lambda: _on_a_passing_thread(limits.restore_original_limits)

        with libraries.select(user_api="openmp").limit(limits=count), borrowed("blas", limit_blas):
            yield


def _on_a_passing_thread(change: Callable[[], Any]) -> Any:
    """Changes BLAS's limit. While a thread that has done so lives, threadpoolctl ignores every other thread."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(change).result()


class Reduction(Stage):
    """Merges the small partial results that its tasks return, and finishes them into a single `Output`."""

    def merge(self, partials: list[Any]) -> Any:
        raise NotImplementedError

    def finish(self, merged: Any) -> Output:
        raise NotImplementedError

    def result_of(self, task: Any, tally: Tally) -> Any:
        with self._limited_threads(self.threads or cores()):
            return self.perform(task, tally)

    def output_of(self, partials: Iterable[Any]) -> Output:
        with self._limited_threads(cores()):
            merged = []
            for partial in partials:  # one at a time, since there may be thousands
                merged = [self.merge([*merged, partial])]
            return self.finish(*merged)
