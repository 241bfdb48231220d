"""Decides how hard one host may be pressed, and when to stop trying. It does no I/O: the caller gives the time."""

import random
from collections import deque
from dataclasses import dataclass

from .download import Failure
from .policies import policy_of
from .robots import Robots
from .settings import FetchSettings

_FIRST_PAUSE = 0.5  # seconds
_FAILURES_PER_PAUSE = 16
_MAX_PAUSES = 5  # pauses in a row that the host did not ask for; each is twice as long as the last
_CREDIT_SECONDS = 2.0  # wasted time that each answer makes up for
_MIN_GIVE_UP_SECONDS = 60.0


@dataclass(slots=True)
class QueuedRequest:
    """Tracks one request through its redirects and retries."""

    uri: str
    url: str
    redirects: int
    validators: str | None = None
    seconds: float = 0.0  # how much of the deadline its redirects have used
    attempts: int = 0
    answers_seen: int = 0  # the host's count of answers when this request last failed
    failure: Failure | None = None


class Host:
    """Holds one host's queue, and a limit on open requests that halves on push-back and grows with each answer."""

    def __init__(self, name: str, settings: FetchSettings) -> None:
        self.name = name
        self.queue: deque[QueuedRequest] = deque()
        self.robots: dict[str, Robots] = {}  # by scheme
        self.is_loading_robots = False
        self.is_scheduled = False  # in the scheduler's queue of ready hosts, or due to join it after a pause
        self.active = 0
        self.answers = 0
        self.paused_until = 0.0
        self.given_up_until = 0.0  # until then its URLs fail without being requested
        self.given_up_reason = ""
        policy = policy_of(name)
        self._max_limit = min(settings.per_host, policy.open_requests) if policy else settings.per_host
        self._limit = float(self._max_limit)
        self._patience = settings.patience
        self._failures = self._pauses = 0  # since the last answer
        self._wasted = self._wasted_until = 0.0

    @property
    def has_work(self) -> bool:
        limit = int(self._limit) if self.robots else 1
        return bool(self.queue) and self.active < limit and not self.is_loading_robots

    def answered(self) -> None:
        """Records an answer, which ends a series of failures and raises the limit a little."""
        self.answers += 1
        self._failures = self._pauses = 0
        self._wasted = max(0.0, self._wasted - _CREDIT_SECONDS)
        self._limit = min(self._max_limit, self._limit + 0.25 / self._limit)

    def failed(self, failure: Failure, started: float, now: float) -> None:
        """Records a temporary failure of a request that began at `started`. It may pause the host, or give it up."""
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
            self.given_up_until = max(self.paused_until, now + _MIN_GIVE_UP_SECONDS)
            asked = f", Retry-After {failure.retry_after:g} s" if failure.retry_after else ""
            self.given_up_reason = f"left for the next run after: {failure}{asked}"
            self._wasted = 0.0
            self._pauses = 0
        else:
            # Bad URLs come in runs. Trying another part of the list keeps one run from condemning the host.
            self.queue.rotate(random.randint(0, len(self.queue)))
