"""Lays a job out as one Beam pipeline, for runners whose workers are other processes.

Each step is a plan, its tasks, and a barrier. Beam's elements are only the names of files and the numbers of tasks:
the job itself, the orders and the results go through the output folder. A runner that loses a worker may run any part
again, even from the start. So a plan or a result that is already stored is used as it is, and never made twice.
"""

import hashlib
import hmac
import pickle
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import apache_beam as beam

from ...store import files
from ...store.errors import RunError
from ...store.process import open_once
from ...store.work import Work
from .executor import Order, Result
from .progress import announce
from .steps import Stepped, count_job, count_task

_NO_TASK = -1  # passes a step that has nothing to do on to the next


@dataclass(frozen=True)
class Mailbox:
    """Stores Python objects among a run's scratch files.

    Unpickling runs code, and more people may be able to write to the folder than to the cluster. So every file is
    signed with a secret that only the pipeline holds.
    """

    work: Work
    secret: bytes = field(default_factory=secrets.token_bytes, repr=False)

    def put(self, kind: str, name: str, value: Any) -> None:
        data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        files.write_bytes(location := self._at(kind, name), self._signature(location, data) + data)

    def has(self, kind: str, name: str) -> bool:
        return files.exists(self._at(kind, name))

    def get(self, kind: str, name: str) -> Any:
        try:
            signed = files.read_bytes(location := self._at(kind, name))
        except FileNotFoundError:
            raise RunError(f"a file of this run is missing from {self.work.out}: do all workers share it?") from None
        signature, data = signed[:32], signed[32:]
        if not hmac.compare_digest(signature, self._signature(location, data)):
            raise RunError(f"{location} was changed during the run: run again")
        return pickle.loads(data)

    def _at(self, kind: str, name: str) -> str:
        return self.work.at(f"{self.work.scratch(kind)}/{name}.pickle")

    def _signature(self, location: str, data: bytes) -> bytes:
        return hmac.digest(self.secret + location.encode(), data, hashlib.sha256)


class _Plan(NamedTuple):
    name: str  # of the job as a step left it, and of its order. It is random, so that two attempts never mix
    tasks: int


@dataclass(frozen=True)
class Steps:
    """Runs the steps of the job that `start` stored."""

    mailbox: Mailbox

    def start(
        self, job: Stepped, pipeline: beam.Pipeline, spread: Callable[[], Any], gather: Callable[[], Any]
    ) -> None:
        """Adds the job to a pipeline. `spread` deals elements out to the workers, and `gather` makes the barrier."""
        names = pipeline | "Start" >> beam.Create([self._store(-1, job, None).name], reshuffle=False)
        for number, step in enumerate(job.steps):
            label = f"{number + 1:02} {step.__name__.replace('_', ' ').capitalize()}"
            names = (
                names
                | f"{label}/Plan" >> beam.FlatMap(self._plan, number)
                | f"{label}/Spread" >> spread()
                | f"{label}/Perform" >> beam.MapTuple(self._perform)
                | f"{label}/Wait" >> gather()
            )
        _ = names | "Count" >> beam.Map(lambda name: count_job(self.mailbox.get("jobs", name)))

    def finished(self, job: Stepped) -> Any:
        """Returns the job as its last step left it."""
        return self.mailbox.get("jobs", self.mailbox.get("plans", _numbered(len(job.steps) - 1)).name)

    def _plan(self, earlier: str, step: int) -> list[tuple[str, int]]:
        if self.mailbox.has("plans", _numbered(step)):
            plan = self.mailbox.get("plans", _numbered(step))
        else:
            job: Stepped = self.mailbox.get("jobs", earlier)
            tasks = range(len(job.executor.order.tasks) if job.executor.order else 0)
            job.executor.conclude(self.mailbox.get("results", f"{earlier}-{_numbered(task)}").value for task in tasks)
            plan = self._store(step, job, job.take_step(step))
        return [(plan.name, task) for task in range(plan.tasks) or [_NO_TASK]]

    def _store(self, step: int, job: Stepped, order: Order | None) -> _Plan:
        plan = _Plan(secrets.token_hex(16), len(order.tasks) if order else 0)
        self.mailbox.put("jobs", plan.name, job)
        if order:
            self.mailbox.put("orders", plan.name, order)
            announce(self.mailbox.work, step, order)
        if step >= 0:
            self.mailbox.put("plans", _numbered(step), plan)
        return plan

    def _perform(self, plan: str, task: int) -> str:
        if task != _NO_TASK and not self.mailbox.has("results", name := f"{plan}-{_numbered(task)}"):
            order: Order = open_once("order", plan, lambda: self.mailbox.get("orders", plan))
            result: Result = order.perform(task)
            self.mailbox.put("results", name, result)
            count_task(order, result)
        return plan


def _numbered(number: int) -> str:
    return f"{number:032x}"
