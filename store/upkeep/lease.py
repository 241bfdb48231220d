"""Keeps two runs on one output folder from harming each other. A crashed run holds nothing."""

import fcntl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from .. import files
from ..errors import RunError
from ..work import Work

HEARTBEAT_SECONDS = 4
EXPIRY_SECONDS = 20


@contextmanager
def lease(work: Work) -> Iterator[Callable[[], bool]]:
    """Holds the output folder for a run. It yields a function that asks whether this run may now delete files."""
    with _lock(work) if files.is_local(work.out) else _announce(work) as may_prune:
        yield may_prune


@contextmanager
def _lock(work: Work) -> Iterator[Callable[[], bool]]:
    with open(work.at("lock"), "a") as handle:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RunError(f"another run is writing to {work.out}") from None
        yield lambda: True


@contextmanager
def _announce(work: Work) -> Iterator[Callable[[], bool]]:
    """Holds a folder on an object store, which has no locks, by keeping a lease file fresh.

    Runs only add files, so they may overlap, but only a run that is alone deletes. Each side announces itself before it
    looks for the other, so of a run that starts and one that wants to delete, at least one sees the other and gives
    way.
    """
    running, pruning = work.at(f"leases/{work.run}.running"), work.at(f"leases/{work.run}.pruning")
    held = [running]
    stopped = threading.Event()

    def heartbeat() -> None:
        while not stopped.wait(HEARTBEAT_SECONDS):
            with suppress(OSError):  # the next beat may get through
                for location in held:
                    files.write_bytes(location, b"1")

    def others() -> list[str]:
        found = files.list_files(work.at("leases"))
        expired = max(file.modified for file in found) - EXPIRY_SECONDS * 10**9  # by the store's clock, not ours
        for file in found:
            if file.modified < expired:
                files.remove(file.location)
        return [file.location for file in found if file.modified >= expired and file.location not in held]

    def may_prune() -> bool:
        held.append(pruning)
        files.write_bytes(pruning, b"1")
        return not others()

    files.write_bytes(running, b"1")
    beating = threading.Thread(target=heartbeat, daemon=True)
    beating.start()
    try:
        while any(location.endswith(".pruning") for location in others()):
            time.sleep(1)
        yield may_prune
    finally:
        stopped.set()
        beating.join()
        for location in held:
            files.remove(location)
