"""Defines a job as the engine sees it: steps, each of which plans a stage from the outputs of those before it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from apache_beam.metrics.metric import Metrics

from ...store.errors import RunError
from .executor import Executor, Order, Result

METRICS = "tagmine"  # the namespace of the Beam counters


@dataclass
class Stepped:
    """Holds a job between its steps. On a cluster it is pickled, and each step may run on another worker.

    A step is a bound method that submits at most one stage. The steps are known beforehand, so they fit in a single
    Beam pipeline, while their tasks are planned only when the step before has finished.
    """

    executor: Executor
    steps: list[Callable[[], object]] = field(default_factory=list, init=False)
    counts: dict[str, Any] = field(default_factory=dict, init=False)
    taken: int = field(default=0, init=False)  # steps

    def take_step(self, number: int) -> Order | None:
        if number != self.taken:
            raise RunError(f"the runner started step {number + 1} after step {self.taken}: run again")
        self.steps[number]()
        self.taken += 1
        return self.executor.order


def count_task(order: Order, result: Result) -> None:
    """Adds a finished task to its stage's Beam counters."""
    name = type(order.stage).__name__
    Metrics.counter(METRICS, f"{name}.tasks").inc()
    Metrics.counter(METRICS, f"{name}.items").inc(result.items)


def count_job(job: Stepped) -> None:
    """Reports a finished job's counts as Beam counters. Those by keyword or by host are left out, as users' text."""
    counts = {name: value for name, value in job.counts.items() if name not in ("commonest", "failing_hosts")}
    for name, count in _flattened(counts):
        Metrics.counter(METRICS, name).inc(count)


def _flattened(counts: Mapping[str, Any]) -> Iterator[tuple[str, int]]:
    for name, value in counts.items():
        if isinstance(value, Mapping):
            yield from ((f"{name}.{inner}", count) for inner, count in _flattened(value))
        else:
            yield name, value
