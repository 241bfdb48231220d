"""What all stages have in common. A stage maps small task descriptors to `Output`s; the data moves through files."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import apache_beam as beam
from threadpoolctl import ThreadpoolController

from ...store import files
from ...store.hashes import digest
from ...store.process import cores, open_once
from ...store.shards import Piece
from ...store.work import Work


@dataclass(frozen=True)
class Output:
    """The files that a task wrote, by kind, and its counts, which must be JSON."""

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
    """A task's progress, written where the driver can see it on any runner."""

    def __init__(self, location: str) -> None:
        self._location, self._count = location, 0
        self._seconds = 0.5 if files.is_local(location) else 5.0
        self._due = time.monotonic() + self._seconds

    def add(self, count: int) -> None:
        self._count += count
        if time.monotonic() >= self._due:
            self.write()

    def write(self) -> None:
        self._due = time.monotonic() + self._seconds
        if self._count:
            files.write_json(self._location, self._count)


@dataclass(eq=False)
class Stage(beam.PTransform):
    """A stage's repr names all that its results depend on, so equal stages and tasks need not run twice."""

    work: Work
    title: ClassVar[str]  # what the progress bar says
    threads: ClassVar[int | None] = 1  # for BLAS and OpenMP. None is every core, for a stage with a single task

    def expand(self, input_or_inputs: Any) -> Any:
        return input_or_inputs | "Perform" >> beam.Map(self._labelled)

    def perform(self, task: Any, tally: Tally) -> Any:
        raise NotImplementedError

    def _labelled(self, task: Any) -> Output:
        with self._running(task) as tally:
            return replace(self.perform(task, tally), task=digest(task))

    @contextmanager
    def _running(self, task: Any) -> Iterator[Tally]:
        self._limit_threads(self.threads or cores())
        tally = Tally(f"{self.progress_folder}/{digest(task)}.json")
        yield tally
        tally.write()

    def _limit_threads(self, count: int) -> None:
        """Never restored, since other tasks may still be running.

        The libraries are listed once a stage, while its other tasks wait: listing them deadlocks with a thread that
        is importing one, as each holds one of the GIL and the loader's lock.
        """
        open_once("libraries", self.progress_folder, ThreadpoolController).limit(limits=count)

    @property
    def progress_folder(self) -> str:
        return self.work.at(f"progress/{self.work.run}/{type(self).__name__}")


class Reduction(Stage):
    """A stage whose tasks give small partial results, which are merged and finished into a single `Output`."""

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

    def _partial(self, task: Any) -> Any:
        with self._running(task) as tally:
            return self.perform(task, tally)

    def _finished(self, merged: Any) -> Output:
        self._limit_threads(cores())
        return self.finish(merged)
