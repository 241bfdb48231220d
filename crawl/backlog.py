"""Applies back-pressure, to bound the memory of bodies that are arriving or that the caller has yet to take."""

MAX_BYTES = 256_000_000
MAX_DOWNLOADS = 512
POLL_SECONDS = 0.02


class Backlog:
    """Counts the bodies that are being read, and the finished downloads that wait for the caller.

    Only the event loop adds and only the caller takes, so no counter has two writers and none needs a lock.
    """

    def __init__(self) -> None:
        self._arriving: dict[object, int] = {}  # the bytes that each reader holds so far, oldest first
        self._arriving_bytes = self._added = self._added_bytes = self._taken = self._taken_bytes = 0

    def arrive(self, reader: object, size: int) -> None:
        self._arriving[reader] = self._arriving.get(reader, 0) + size
        self._arriving_bytes += size

    def leave(self, reader: object) -> None:
        self._arriving_bytes -= self._arriving.pop(reader, 0)

    def add(self, size: int) -> None:
        self._added += 1
        self._added_bytes += size

    def take(self, size: int) -> None:
        self._taken += 1
        self._taken_bytes += size

    @property
    def is_full(self) -> bool:
        return self._added - self._taken >= MAX_DOWNLOADS or self._bytes >= MAX_BYTES

    def must_wait(self, reader: object) -> bool:
        """Tells whether a reader must pause until memory is freed.

        When half-read bodies fill the whole allowance, the oldest reads on, or none would ever finish.
        """
        return self._bytes >= MAX_BYTES and (self._added > self._taken or reader is not next(iter(self._arriving)))

    @property
    def _bytes(self) -> int:
        return self._arriving_bytes + self._added_bytes - self._taken_bytes
