"""Runs stages one after another, skipping the tasks that an earlier run finished."""

import functools
import hashlib
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ...store import files
from ...store.errors import RunError
from ...store.hashes import digest
from ...store.shards import Piece, Shard, even_shards, shard_count
from ...store.work import Work
from .runners import Runner
from .stage import Output, Reduction, Stage, stop_tasks

# Called with a stage's title, the items done, and the total if it is known.
Progress = Callable[[str, int, int | None], None]


class Executor:
    """Runs a job's stages, and tracks which work files they need. `found` lists those that earlier runs left."""

    def __init__(self, work: Work, runner: Runner, progress: Progress | None, found: Sequence[files.File] = ()) -> None:
        self.work, self.runner, self._progress, self.found = work, runner, progress, found
        self.seconds: dict[str, float] = defaultdict(float)  # by title
        self.needed: set[str] = set()  # the files that the next run could reuse
        self.superseded: set[str] = set()  # lasting files whose every row this run has written again
        self._sizes = {file.location: file.size for file in found if "/work/scratch/" not in file.location}

    def shards(self, amount: float, most: float) -> list[Shard]:
        """Divides hashed keys into shards that each have up to `most` of the work. Very little work gets one shard."""
        return even_shards(1 if amount < most / 64 else shard_count(amount, most, self.runner.workers))

    def run(self, stage: Stage, tasks: Sequence[Any], items: int | None = None) -> list[Output]:
        """Runs the unfinished tasks, and returns every task's output, or the single output of a `Reduction`.

        `items` is what the tasks' tallies add up to, for showing progress.
        """
        folder = self.work.at(f"done/{digest(_code(), stage)}")
        if isinstance(stage, Reduction):
            return self._run(stage, f"{folder}-{digest(tasks)}", {"": tasks}, items)
        return self._run(stage, folder, {digest(task): [task] for task in tasks}, items)

    def run_anew(self, stage: Stage, tasks: Sequence[Any], items: int | None = None) -> list[Output]:
        """Runs a stage that looks at the world outside. Nothing is reused, and the caller says what to `keep`."""
        needed = set(self.needed)
        folder = self.work.at(self.work.scratch(f"done/{digest(stage)}"))
        outputs = self._run(stage, folder, {digest(task): [task] for task in tasks}, items)
        self.needed = needed
        return outputs

    def remember(self, key: Any, compute: Callable[[], Output]) -> Output:
        """Returns what `compute` gave for this key in an earlier run if its files are still there, or else calls it."""
        marker = self.work.at(f"done/{digest(_code(), key)}.json")
        output = self._recall(marker)
        if output is None:
            files.write_json(marker, asdict(output := compute()))
        self._need(marker, output)
        return output

    def keep(self, pieces: Iterable[Piece]) -> None:
        """Marks files that the next run could reuse, so that they are not swept away."""
        self.needed.update(piece.location for piece in pieces)

    def _run(self, stage: Stage, folder: str, groups: dict[str, Sequence[Any]], items: int | None) -> list[Output]:
        markers = {name: _marker(folder, name) for name in groups}
        recalled = {name: self._recall(marker) for name, marker in markers.items()}
        if tasks := [task for name, group in groups.items() if recalled[name] is None for task in group]:
            started = time.monotonic()
            if items is not None:
                items = items * len(tasks) // sum(map(len, groups.values()))
            with self._watching(stage, items):
                try:
                    self.runner.run(tasks, stage, lambda output: _record(output, folder))
                except BaseException as error:
                    stop_tasks(self.work, wait=isinstance(error, Exception))
                    raise
            self.seconds[stage.title] += time.monotonic() - started
        try:
            outputs = [recalled[name] or _read(marker) for name, marker in markers.items()]
        except FileNotFoundError:
            raise RunError(f"the runner ended without results in {self.work.out}: do all workers share it?") from None
        for marker, output in zip(markers.values(), outputs, strict=True):
            self._need(marker, output)
        return outputs

    def _recall(self, marker: str) -> Output | None:
        if marker not in self._sizes:
            return None
        try:
            output = _read(marker)
        except ValueError:  # it is damaged
            return None
        whole = all(self._sizes.get(piece.location) == piece.size for kind in output.pieces.values() for piece in kind)
        return output if whole else None

    def _need(self, marker: str, output: Output) -> None:
        self.needed.add(marker)
        for pieces in output.pieces.values():
            self.keep(pieces)

    @contextmanager
    def _watching(self, stage: Stage, items: int | None) -> Iterator[None]:
        progress = self._progress or (lambda *_: None)
        stopped = threading.Event()
        read = functools.lru_cache(65_536)(lambda file: files.read_json(file.location))

        def done() -> int:
            return sum(
                read(file) for file in files.list_files(stage.progress_folder) if file.location.endswith(".json")
            )

        def watch() -> None:
            while not stopped.wait(0.5 if files.is_local(self.work.out) else 5):
                with suppress(OSError):  # a tally was replaced while it was listed
                    progress(stage.title, done(), items)

        progress(stage.title, 0, items)
        watcher = threading.Thread(target=watch, daemon=True)
        if self._progress:
            watcher.start()
        try:
            yield
        finally:
            stopped.set()
        if self._progress:
            watcher.join()
            count = done() if items is None else items
            progress(stage.title, count, count)


def _marker(folder: str, task: str) -> str:
    return f"{folder}-{task}.json"


def _record(output: Output, folder: str) -> None:
    """Writes a task's marker. It is written last, so it stands for a finished task."""
    files.write_json(_marker(folder, output.task), asdict(output))


def _read(marker: str) -> Output:
    stored = files.read_json(marker)
    pieces = {kind: [Piece(**piece) for piece in found] for kind, found in stored["pieces"].items()}
    return Output(pieces, stored["facts"], stored["task"])


@functools.cache
def _code() -> str:
    """Hashes the source code, so that results are redone after an upgrade. Pictures and vectors do not depend on it."""
    root = Path(__file__).parents[2]
    folders = ("crawl", "features", "index", "mining", "model", "pipelines", "scans", "sources", "store")
    sources = sorted(
        path for folder in folders for path in (root / folder).rglob("*") if path.suffix in (".py", ".txt")
    )
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
