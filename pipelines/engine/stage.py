"""Defines the stages' base classes. A stage maps small task descriptors to `Output`s; the data moves through files."""

import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import apache_beam as beam
import pyarrow.acero  # noqa: F401  (now, or the first tasks to group or filter rows would race to import it)
from threadpoolctl import ThreadpoolController

from ...store import files
from ...store.errors import RunError
from ...store.hashes import digest
from ...store.process import borrowed, cores, open_once
from ...store.shards import Piece
from ...store.work import Work

_STOPPING_SECONDS = 60
_changed = threading.Condition()
_running: Counter[str] = Counter()  # this process's tasks, by run
_stopped: set[str] = set()


def stop_tasks(work: Work, *, wait: bool) -> None:
    """Ends a run's tasks at their next step of progress. When one task fails, Beam leaves the others running."""
    with _changed:
        _stopped.add(work.run)
        _changed.wait_for(lambda: not _running[work.run], _STOPPING_SECONDS if wait else 0)


@dataclass(frozen=True)
class Output:
    """Holds the files that a task wrote, by kind, and its counts, which must be JSON."""

    pieces: dict[str, list[Piece]] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)
    task: str = ""  # a digest of the task, set by the stage


def pieces_of(outputs: Iterable[Output], kind: str) -> list[Piece]:
    return [piece for output in outputs for piece in output.pieces.get(kind, [])]


def summed(outputs: Iterable[Output], fact: str) -> Counter[str]:
    total: Counter[str] = Counter()
    for output in outputs:
        total.update(output.facts[fact])
    return total


class Tally:
    """Counts a task's progress in a file, where the driver can see it on any runner."""

    def __init__(self, location: str, run: str) -> None:
        self._location, self._run, self._count = location, run, 0
        self._seconds = 0.5 if files.is_local(location) else 5.0
        self._due = time.monotonic() + self._seconds

    def add(self, count: int) -> None:
        if self._run in _stopped:
            raise RunError("the run has been stopped")
        self._count += count
        if time.monotonic() >= self._due:
            self.write()

    def write(self) -> None:
        self._due = time.monotonic() + self._seconds
        if self._count:
            files.write_json(self._location, self._count)


@dataclass(eq=False)
class Stage(beam.PTransform):
    """Performs one step of a job. Its repr names all that its results depend on, so equal tasks need not run twice."""

    work: Work
    title: ClassVar[str]  # what the progress bar says
    threads: ClassVar[int | None] = 1  # for BLAS and OpenMP. None is every core, for a stage with a single task

    def expand(self, input_or_inputs: Any) -> Any:
        return input_or_inputs | "Perform" >> beam.Map(self.output_of)

    def perform(self, task: Any, tally: Tally) -> Any:
        raise NotImplementedError

    def output_of(self, task: Any) -> Output:
        """Performs a task, and returns what the stage gives if that is its only one."""
        with self._running(task) as tally:
            return replace(self.perform(task, tally), task=digest(task))

    @contextmanager
    def _running(self, task: Any) -> Iterator[Tally]:
        tally = Tally(f"{self.progress_folder}/{digest(task)}.json", self.work.run)
        with _changed:
            tally.add(0)
            _running[self.work.run] += 1
        try:
            with self._limited_threads(self.threads or cores()):
                yield tally
            tally.write()
        finally:
            with _changed:
                _running[self.work.run] -= 1
                _changed.notify_all()

    @contextmanager
    def _limited_threads(self, count: int) -> Iterator[None]:
        """Limits the numerical libraries' threads. OpenMP's limit is each thread's own, and BLAS's is the process's.

        The libraries are listed once a stage, while its other tasks wait: listing them deadlocks with a thread that
        is importing one, as each holds one of the GIL and the loader's lock.
        """
        libraries = open_once("libraries", self.progress_folder, ThreadpoolController)
        blas = libraries.select(user_api="blas")
        with (
            libraries.select(user_api="openmp").limit(limits=count),
            borrowed("blas", lambda: blas.limit(limits=count).restore_original_limits),
        ):
            yield

    @property
    def progress_folder(self) -> str:
        return self.work.at(self.work.scratch(type(self).__name__))


class Reduction(Stage):
    """Merges the small partial results of its tasks, and finishes them into a single `Output`."""

    def expand(self, input_or_inputs: Any) -> Any:
        return (
            input_or_inputs
            | "Perform" >> beam.Map(self._partial)
            | "Merge" >> beam.CombineGlobally(lambda partials: self.merge(list(partials))).without_defaults()
            | "Finish" >> beam.Map(self._finished)
        )

    def merge(self, partials: list[Any]) -> Any:
        raise NotImplementedError

    def finish(self, merged: Any) -> Output:
        raise NotImplementedError

    def output_of(self, task: Any) -> Output:
        return self._finished(self.merge([self._partial(task)]))

    def _partial(self, task: Any) -> Any:
        with self._running(task) as tally:
            return self.perform(task, tally)

    def _finished(self, merged: Any) -> Output:
        with self._limited_threads(cores()):
            return self.finish(merged)
