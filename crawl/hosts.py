"""How hard one host may be pressed, and when to stop trying. No I/O: the caller gives the time."""

import random
from collections import deque
from dataclasses import dataclass

from .download import Failure
from .robots import Robots
from .settings import FetchSettings

_PUBLISHED_LIMITS = {"wikimedia.org": 2}
_FIRST_PAUSE = 0.5
_FAILURES_PER_PAUSE = 16
_MAX_PAUSES = 5  # of our own choosing and in a row; each is twice as long as the last
_CREDIT_SECONDS = 2.0  # wasted time that each answer makes up for
_MIN_ABSENCE = 60.0


@dataclass(slots=True)
class Job:
    uri: str
    url: str
    redirects: int
    validators: str | None = None
    seconds: float = 0.0  # of the deadline, spent on redirects
    attempts: int = 0
    answers_seen: int = 0  # the host's count of answers when this job last failed
    failure: Failure | None = None


class Host:
    def __init__(self, name: str, settings: FetchSettings) -> None:
        self.name = name
        self.jobs: deque[Job] = deque()
        self.robots: dict[str, Robots] = {}  # by scheme
        self.is_loading_robots = False
        self.is_listed = False  # in the scheduler's line, or due to join it after a pause
        self.active = 0
        self.answers = 0
        self.paused_until = 0.0
        self.absent_until = 0.0  # until then its URLs fail unasked
        self.absence = ""
        self._most = min(settings.per_host, _PUBLISHED_LIMITS.get(".".join(name.split(".")[-2:]), settings.per_host))
        self._limit = float(self._most)
        self._patience = settings.patience
        self._failures = self._pauses = 0  # since the last answer
        self._wasted = self._wasted_until = 0.0

    @property
    def has_work(self) -> bool:
        limit = int(self._limit) if self.robots else 1
        return bool(self.jobs) and self.active < limit and not self.is_loading_robots

    def answered(self) -> None:
        self.answers += 1
        self._failures = self._pauses = 0
        self._wasted = max(0.0, self._wasted - _CREDIT_SECONDS)
        self._limit = min(self._most, self._limit + 0.25 / self._limit)

    def failed(self, failure: Failure, started: float, now: float) -> None:
        """A request that began at `started` met a temporary failure."""
        self._failures += 1
        pause = failure.retry_after or 0.0
        # Requests that were already under way when a pause began tell us nothing new.
        if started >= self.paused_until and (failure.is_push_back or self._failures >= _FAILURES_PER_PAUSE):
            self._limit = max(1.0, self._limit / 2)
            self._failures = 0
            if not pause:
                pause = _FIRST_PAUSE * 2**self._pauses
                self._pauses += 1
        if pause:
            self.paused_until = max(self.paused_until, now + pause)
        self._wasted += max(0.0, now + pause - max(started, self._wasted_until))
        self._wasted_until = max(self._wasted_until, now + pause)
        if self._wasted > self._patience or self._pauses > _MAX_PAUSES:
            self.absent_until = max(self.paused_until, now + _MIN_ABSENCE)
            asked = f", Retry-After {failure.retry_after:g} s" if failure.retry_after else ""
            self.absence = f"left for the next run after: {failure}{asked}"
            self._wasted = 0.0
            self._pauses = 0
        else:
            # Bad URLs come in runs. Trying another part of the list keeps one run from condemning the host.
            self.jobs.rotate(random.randint(0, len(self.jobs)))
