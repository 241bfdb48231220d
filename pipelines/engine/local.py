"""Runs a job on the threads of this process, as a Beam pipeline with a single transform.

Beam's own engine would start every worker for every step, and deal the tasks out in advance. Fused, the steps cost
nothing when they have nothing to do, and a thread takes the next task when it is free.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager

import apache_beam as beam

from .executor import Order
from .progress import Underway, Watcher
from .stage import check_running, stop_tasks
from .steps import Stepped, count_job, count_task

_jobs: dict[str, tuple[Stepped, Watcher]] = {}  # by run: Beam would pickle whatever its transform held


@contextmanager
def fused(job: Stepped, watcher: Watcher, pipeline: beam.Pipeline) -> Iterator[None]:
    """Adds a job to a pipeline, which must be run within the block."""
    work = job.executor.work
    _jobs[work.run] = job, watcher
    try:
        _ = pipeline | "Start" >> beam.Create([work.run], reshuffle=False) | "Steps" >> beam.Map(_take_steps)
        yield
    except BaseException:
        stop_tasks(work)
        raise
    finally:
        del _jobs[work.run]


def _take_steps(run: str) -> None:
    job, watcher = _jobs[run]
    with ThreadPoolExecutor(job.executor.workers) as pool:
        for number in range(len(job.steps)):
            check_running(job.executor.work)
            order = job.take_step(number)
            watcher.show(order and Underway.of(order))
            job.executor.conclude(_perform(order, pool) if order else [])
            watcher.show(None)
    count_job(job)


def _perform(order: Order, pool: ThreadPoolExecutor) -> list[object]:
    futures = [pool.submit(order.perform, number) for number in range(len(order.tasks))]
    try:
        for future in as_completed(futures):
            count_task(order, future.result())
    except BaseException:
        stop_tasks(order.stage.work)
        raise
    return [future.result().value for future in futures]
