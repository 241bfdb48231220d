"""Turns the stage that a step of a job submits into tasks, and leaves out those that an earlier run finished."""

import functools
import hashlib
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ...store import files
from ...store.hashes import digest
from ...store.shards import Piece, Shard, even_shards, shard_count
from ...store.spans import Span, spans
from ...store.work import Work
from .stage import Output, Outputs, Reduction, Stage, Tally, check_running


class Result(NamedTuple):
    value: Any  # a list of `Output`s, or the partial result of a `Reduction`
    items: int  # what the task's tally came to


@dataclass(frozen=True)
class Order:
    """Holds all that a worker needs to perform any unfinished task of a stage."""

    stage: Stage
    tasks: list[Any]
    markers: list[str | None]  # for each task, the file that tells later runs of its outputs
    items: int | None  # what the tasks' tallies will add up to, if that is known
    tallies: str  # the folder in which they count

    def perform(self, number: int) -> Result:
        check_running(self.stage.work)
        tally = Tally(self.stage.work, f"{self.tallies}/{number:032x}.json")
        value = self.stage.result_of(self.tasks[number], tally)
        if marker := self.markers[number]:
            _record(marker, value)
        if self.items is None or len(self.tasks) > 1:
            tally.write()
        return Result(value, tally.count)


@dataclass(frozen=True)
class _Submitted:
    order: Order
    markers: list[str | None]  # one for each task, or one for all of a `Reduction`'s
    recalled: list[list[Output] | None]  # for each marker, the outputs that an earlier run left
    outputs: Outputs
    started: float


class Executor:
    """Takes a job's stages one at a time, and tracks which work files they need. It travels with the job.

    `found` lists the work files that earlier runs left.
    """

    def __init__(self, work: Work, workers: int, found: Sequence[files.File] = ()) -> None:
        self.work, self.workers = work, workers
        self.seconds: dict[str, float] = defaultdict(float)  # by title
        self.needed: set[str] = set()  # the files that the next run could reuse
        self.superseded: set[str] = set()  # lasting files whose every row this run has written again
        self._sizes = {file.location: file.size for file in found if "/work/scratch/" not in file.location}
        self._submitted: _Submitted | None = None
        self._stages = 0

    def shards(self, amount: float, most: float) -> list[Shard]:
        """Divides hashed keys into shards that each have up to `most` of the work."""
        return even_shards(shard_count(amount, most, self.workers))

    def spans(self, amount: float, most: float) -> list[Span]:
        """Deals those shards into the tasks of a stage whose input was divided by another key."""
        return spans(self.shards(amount, most), self.workers)

    def stored(self, kind: str) -> list[Piece]:
        """Lists the lasting files of one kind, other than those that this run has replaced."""
        return [piece for piece in self.work.pieces(kind) if piece.location not in self.superseded]

    def submit(self, stage: Stage, tasks: Sequence[Any], items: int | None = None, *, anew: bool = False) -> Outputs:
        """Orders a step's one stage. The outputs that it returns are filled in before the next step.

        `items` is what the tasks' tallies add up to, for showing progress. A stage that looks at the world outside is
        run `anew`: nothing is reused, and the job says what to `keep`.
        """
        assert self._submitted is None
        name, is_joint = digest(_code(), stage), isinstance(stage, Reduction)
        groups = [list(tasks)] if is_joint else [[task] for task in tasks]
        markers = [None if anew else self.work.at(f"done/{name}-{digest(group)}.json") for group in groups]
        with ThreadPoolExecutor(16) as pool:
            recalled = list((pool.map if len(markers) > 16 else map)(self._recall, markers))
        due = [
            (task, None if is_joint else marker)
            for group, marker, found in zip(groups, markers, recalled, strict=True)
            for task in (group if found is None else ())
        ]
        self._stages += 1
        order = Order(
            stage,
            tasks=[task for task, _ in due],
            markers=[marker for _, marker in due],
            items=None if items is None else items * len(due) // len(tasks),
            tallies=self.work.at(self.work.scratch(f"tallies_{self._stages}")),
        )
        self._submitted = _Submitted(order, markers, recalled, outputs := Outputs(), time.time())
        return outputs

    @property
    def order(self) -> Order | None:
        """Returns the submitted tasks that must be performed, if there are any."""
        return self._submitted.order if self._submitted and self._submitted.order.tasks else None

    def conclude(self, values: Iterable[Any]) -> None:
        """Fills in the submitted stage's outputs, given the values of its order's results."""
        submitted, self._submitted, values = self._submitted, None, iter(values)
        if submitted is None:
            return
        stage = submitted.order.stage
        for marker, found in zip(submitted.markers, submitted.recalled, strict=True):
            if found is None and isinstance(stage, Reduction):
                found = [stage.output_of(values)]
                if marker:
                    _record(marker, found)
            submitted.outputs.extend(outputs := next(values) if found is None else found)
            if marker:
                self._need(marker, outputs)
        self.superseded.update(piece.location for piece in submitted.outputs.pieces("replaced"))
        if submitted.order.tasks:
            self.seconds[stage.title] += time.time() - submitted.started

    def recall(self, key: Any) -> Outputs | None:
        """Returns what an earlier run was told to `remember` under this key, if its files are still there."""
        if (found := self._recall(marker := self._marker(key))) is None:
            return None
        self._need(marker, found)
        return Outputs(found)

    def remember(self, key: Any, output: Output) -> None:
        _record(marker := self._marker(key), [output])
        self._need(marker, [output])

    def keep(self, pieces: Iterable[Piece]) -> None:
        """Marks files that the next run could reuse, so that they are not swept away."""
        self.needed.update(piece.location for piece in pieces)

    def _marker(self, key: Any) -> str:
        return self.work.at(f"done/{digest(_code(), key)}.json")

    def _recall(self, marker: str | None) -> list[Output] | None:
        if marker is None or marker not in self._sizes:
            return None
        try:
            outputs = _read(marker)
        except ValueError:  # it is damaged
            return None
        return outputs if all(self._sizes.get(piece.location) == piece.size for piece in _pieces(outputs)) else None

    def _need(self, marker: str, outputs: list[Output]) -> None:
        self.needed.add(marker)
        self.keep(_pieces(outputs))


def _pieces(outputs: list[Output]) -> list[Piece]:
    return [piece for output in outputs for pieces in output.pieces.values() for piece in pieces]


def _record(marker: str, outputs: list[Output]) -> None:
    """Writes a task's marker. It is written last, so it stands for a finished task."""
    files.write_json(marker, list(map(asdict, outputs)))


def _read(marker: str) -> list[Output]:
    return [
        Output({kind: [Piece(**piece) for piece in own] for kind, own in output["pieces"].items()}, output["facts"])
        for output in files.read_json(marker)
    ]


@functools.cache
def _code() -> str:
    """Hashes the source code, so that results are redone after an upgrade. Pictures and vectors do not depend on it."""
    root = Path(__file__).parents[2]
    folders = ("crawl", "features", "index", "mining", "model", "pipelines", "scans", "sources", "store")
    sources = sorted(
        path for folder in folders for path in (root / folder).rglob("*") if path.suffix in (".py", ".txt")
    )
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
