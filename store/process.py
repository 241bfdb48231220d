"""Manages what the threads of one process share: its cores, its settings, and the large things that it has opened."""

import os
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

_opened: dict[str, tuple[Any, Any]] = {}
_opening = threading.RLock()
_borrowers: Counter[str] = Counter()
_undo: dict[str, Callable[[], object]] = {}
_borrowing = threading.Lock()


def cores() -> int:
    """Counts the cores that this process may use: in a container, no more than its CPU limit allows."""
    count = os.process_cpu_count() or 1
    with suppress(OSError, ValueError):  # no cgroup, or a quota of "max"
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        count = min(count, -(-quota // period))
    return count


def open_once[T](slot: str, key: Any, make: Callable[[], T]) -> T:
    """Returns the result of `make`, which is cached for the process, since some runners set each task up anew.

    Each `slot` holds one result, and a different `key` replaces it.
    """
    with _opening:
        if slot not in _opened or _opened[slot][0] != key:
            _opened.pop(slot, None)
            _opened[slot] = key, make()
        return _opened[slot][1]


def close_all() -> None:
    with _opening:
        _opened.clear()


@contextmanager
def borrowed(setting: str, change: Callable[[], Callable[[], object]]) -> Iterator[None]:
    """Changes a process-wide setting for the length of a block.

    `change` makes the change, and returns a function that undoes it. Threads may overlap: the first to come makes the
    change, and the last to leave undoes it.
    """
    with _borrowing:
        if not _borrowers[setting]:
            _undo[setting] = change()
        _borrowers[setting] += 1
    try:
        yield
    finally:
        with _borrowing:
            _borrowers[setting] -= 1
            if not _borrowers[setting]:
                _undo.pop(setting)()
