"""Shows a job's progress: as bars on a terminal, as lines in a log, or as events for a program."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from rich import progress as bars
from rich.console import Console
from rich.text import Text

Progress = Callable[[str, int, int | None], None]
_LINE_SECONDS, _QUIET_SECONDS = 10, 5


@contextmanager
def show_progress(*, as_json: bool = False) -> Iterator[Progress]:
    console = Console(stderr=True)
    if as_json:
        yield _Lines(_print_json).update
        return
    if not sys.stderr.isatty() or console.is_dumb_terminal:
        yield _Lines((log := _Log()).report).update
        log.flush()
        return
    columns = ("{task.description}", bars.BarColumn(), _Rate(), bars.TimeRemainingColumn(elapsed_when_finished=True))
    with bars.Progress(*columns, console=console, refresh_per_second=4) as shown:

        def update(title: str, done: int, total: int | None) -> None:
            if not shown.tasks or shown.tasks[-1].description != title:
                shown.add_task(title, total=total)
            task = shown.tasks[-1]
            shown.update(task.id, completed=done, total=total)
            if task.finished and (task.elapsed or 0) < 1:  # only the slow stages stay
                shown.remove_task(task.id)

        yield update


def print_event(event: str, fields: dict[str, Any]) -> None:
    print(json.dumps({"event": event, **fields}), flush=True)


class _Rate(bars.ProgressColumn):
    def render(self, task: bars.Task) -> Text:
        total = f" of {task.total:,.0f}" if task.total else ""
        seconds = task.finished_time or task.elapsed
        rate = f" at {task.completed / seconds:,.0f}/s" if task.completed and seconds else ""
        return Text(f"{task.completed:,.0f}{total}{rate}")


@dataclass
class _Lines:
    """Reports a stage as it starts, now and then, and when all its items are done."""

    report: Callable[[str, int, int | None, float], None]
    title: str = ""
    started: float = 0
    reported: float = 0
    is_done: bool = False

    def update(self, title: str, done: int, total: int | None) -> None:
        now, is_done = time.monotonic(), done == total
        if is_new := title != self.title or (self.is_done and not is_done):
            self.title, self.started = title, now
        if is_new or is_done != self.is_done or now - self.reported >= _LINE_SECONDS:
            self.reported, self.is_done = now, is_done
            self.report(title, done, total, now - self.started)


def _print_json(title: str, done: int, total: int | None, seconds: float) -> None:
    print_event("progress", {"stage": title, "done": done, "total": total, "seconds": round(seconds, 2)})


class _Log:
    """Holds back the first seconds' lines, so that a job which is refused at once prints nothing but the cause."""

    def __init__(self) -> None:
        self._quiet_until, self._held = time.monotonic() + _QUIET_SECONDS, list[str]()

    def report(self, title: str, done: int, total: int | None, seconds: float) -> None:
        if done == total:
            self._held.append(f"{title}: {f'{done:,}' if done else 'done'} in {seconds:.1f} s")
        elif done and total and seconds:
            left = (total - done) * seconds / done
            self._held.append(f"{title}: {done:,} of {total:,} at {done / seconds:,.0f}/s, {left:,.0f} s left")
        elif seconds:  # most stages are over at once, and get no line as they start
            self._held.append(f"{title}: {f'{done:,} after' if done else 'running for'} {seconds:,.0f} s")
        if time.monotonic() >= self._quiet_until:
            self.flush()

    def flush(self) -> None:
        while self._held:
            print(self._held.pop(0), file=sys.stderr, flush=True)
