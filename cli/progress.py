"""Shows a job's progress: as bars on a terminal, as lines in a log, or as events for a program."""

import json
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from rich import progress as bars
from rich.console import Console

from ..features.encoders import downloads
from .terminal import note

Progress = Callable[[str, int, int | None], None]
_LINE_SECONDS, _QUIET_SECONDS = 10, 5


@dataclass(eq=False)
class _Stage:
    title: str
    started: float
    done: int = 0
    total: int | None = None
    seconds: float = 0  # stops growing once all the items are done
    counting_seconds: float = 0  # until `done` last changed: a stage may count in batches, and go on after the last

    @property
    def is_done(self) -> bool:
        return self.total is not None and self.done >= self.total

    @property
    def rate(self) -> str:
        rate = self.done / self.counting_seconds if self.counting_seconds else 0
        return f" at {rate:,.{0 if rate >= 10 else 1}f}/s" if rate else ""


@dataclass
class _Stages:
    """Times the stages, and shows each until it is done. One that comes again, as fetching does, is timed anew."""

    show: Callable[[_Stage], None]
    _by_title: dict[str, _Stage] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def update(self, title: str, done: int, total: int | None) -> None:
        with self._lock:
            now, stage = time.monotonic(), self._by_title.get(title)
            if stage and stage.is_done and total is not None and done >= total:
                return
            if stage is None or stage.is_done:
                stage = self._by_title[title] = _Stage(title, now)
            done, stage.total, stage.seconds = min(done, total or done), total, now - stage.started
            if done != stage.done:
                stage.done, stage.counting_seconds = done, stage.seconds
            self.show(stage)


@contextmanager
def show_progress(*, as_json: bool = False) -> Iterator[Progress]:
    with _display(as_json) as (show, say):
        stages = _Stages(show)
        with downloads.reported_to(say, stages.update):
            yield stages.update


def print_event(event: str, fields: dict[str, Any]) -> None:
    print(json.dumps({"event": event, **fields}), flush=True)


@contextmanager
def _display(as_json: bool) -> Iterator[tuple[Callable[[_Stage], None], Callable[[str], None]]]:
    """Yields a function that shows a stage, and one that announces a download."""
    console = Console(stderr=True)
    if as_json:
        yield _Lines(_print_json).show, lambda message: print_event("download", {"message": message})
    elif not sys.stderr.isatty() or console.is_dumb_terminal:
        yield _Lines((log := _Log()).report).show, log.say
        log.flush()
    else:
        left = bars.TimeRemainingColumn(elapsed_when_finished=True)
        columns = ("{task.description}", bars.BarColumn(), "{task.fields[count]}", left)
        with bars.Progress(*columns, console=console, refresh_per_second=4) as shown:
            yield _Bars(shown).show, note


@dataclass
class _Bars:
    """Gives each stage a bar. Only those of the slow stages stay."""

    shown: bars.Progress
    _tasks: dict[_Stage, bars.TaskID] = field(default_factory=dict)

    def show(self, stage: _Stage) -> None:
        count = f"{stage.done:,}" + (f" of {stage.total:,}" if stage.total else "") + stage.rate
        if stage not in self._tasks:
            self._tasks[stage] = self.shown.add_task(stage.title, total=stage.total, count=count)
        self.shown.update(self._tasks[stage], completed=stage.done, total=stage.total, count=count)
        if stage.is_done and stage.seconds < 1:
            self.shown.remove_task(self._tasks.pop(stage))


@dataclass
class _Lines:
    """Reports a stage as it starts, now and then, and when all its items are done."""

    report: Callable[[_Stage], None]
    _due: dict[_Stage, float] = field(default_factory=dict)  # in the stage's own seconds

    def show(self, stage: _Stage) -> None:
        if stage.is_done or stage.seconds >= self._due.get(stage, 0):
            self._due[stage] = stage.seconds + _LINE_SECONDS
            self.report(stage)


def _print_json(stage: _Stage) -> None:
    fields = {"stage": stage.title, "done": stage.done, "total": stage.total, "seconds": round(stage.seconds, 2)}
    print_event("progress", fields)


class _Log:
    """Holds back the first seconds' lines, so that a job which is refused at once prints nothing but the cause."""

    def __init__(self) -> None:
        self._quiet_until, self._held = time.monotonic() + _QUIET_SECONDS, list[str]()

    def report(self, stage: _Stage) -> None:
        title, done, total, seconds = stage.title, stage.done, stage.total, stage.seconds
        if stage.is_done:
            self._held.append(f"{title}: {f'{done:,}' if done else 'done'} in {seconds:.1f} s")
        elif done and total and seconds:
            left = (total - done) * seconds / done
            self._held.append(f"{title}: {done:,} of {total:,}{stage.rate}, {left:,.0f} s left")
        elif seconds:  # most stages are over at once, and get no line as they start
            self._held.append(f"{title}: {f'{done:,} after' if done else 'running for'} {seconds:,.0f} s")
        if time.monotonic() >= self._quiet_until:
            self.flush()

    def say(self, line: str) -> None:
        self._held.append(line)
        self.flush()

    def flush(self) -> None:
        while self._held:
            note(self._held.pop(0))
