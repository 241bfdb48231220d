"""What the threads of one process share: its cores, and the large things that it has opened."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

_opened: dict[str, tuple[Any, Any]] = {}
_opening = threading.RLock()


def cores() -> int:
    """In a container, no more than its CPU limit allows."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # no cgroup, or a quota of "max"
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        count = min(count, -(-quota // period))
    return count


def open_once(slot: str, key: Any, make: Callable[[], T]) -> T:
    """Some runners set a task up anew each time, so large things are held by process: the latest of each kind."""
    with _opening:
        if slot not in _opened or _opened[slot][0] != key:
            _opened.pop(slot, None)
            _opened[slot] = key, make()
        return _opened[slot][1]


def close_all() -> None:
    with _opening:
        _opened.clear()
