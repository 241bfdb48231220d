"""Progress on the error stream."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console
from rich.text import Text

_LOG_SECONDS = 30


class _Rate(bars.ProgressColumn):
    def render(self, task: bars.Task) -> Text:
        total = f" of {task.total:,.0f}" if task.total else ""
        rate = f" at {task.completed / task.elapsed:,.0f}/s" if task.completed and task.elapsed else ""
        return Text(f"{task.completed:,.0f}{total}{rate}")


@contextmanager
def show_progress() -> Iterator[Callable[[str, int, int | None], None]]:
    """Bars on a terminal, where only the slow stages stay. In a log, a line now and then for a long stage."""
    console = Console(stderr=True)
    columns = ("{task.description}", bars.BarColumn(), _Rate(), bars.TimeRemainingColumn(elapsed_when_finished=True))
    with bars.Progress(*columns, console=console, disable=not console.is_terminal, refresh_per_second=4) as shown:
        logged = 0

        def update(title: str, done: int, total: int | None) -> None:
            nonlocal logged
            if not shown.tasks or shown.tasks[-1].description != title:
                shown.add_task(title, total=total)
                logged = 0
            task = shown.tasks[-1]
            shown.update(task.id, completed=done, total=total)
            elapsed = task.elapsed or 0
            if task.finished and elapsed < 1:
                shown.remove_task(task.id)
            elif not console.is_terminal and elapsed // _LOG_SECONDS > logged:
                logged = elapsed // _LOG_SECONDS
                left = f" of {total:,}, {(total - done) * elapsed / done:,.0f} s left" if total and done else ""
                print(f"{title}: {done:,}{left}, {done / elapsed:,.0f}/s", file=sys.stderr, flush=True)

        yield update
