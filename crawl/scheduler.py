"""Decides which request goes next. Each host has its own queue, so that a slow host delays only its own URLs."""

import asyncio
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable
from time import monotonic

from .backlog import POLL_SECONDS, Backlog
from .client import Answer, Client
from .download import Download, Failure, Request, is_temporary
from .environment import allow_open_files
from .hosts import Host, QueuedRequest
from .robots import load_robots
from .settings import FetchSettings
from .urls import host_of, is_placeholder, parse

MAX_OPEN_REQUESTS = 512
MAX_REDIRECTS = 10
_OPEN_FILES = 16_384  # the limit that is asked of the operating system
_MAX_ATTEMPTS = 3
_RETRY_SECONDS = 0.25
_MAX_IDLE_HOSTS = 10_000
_QUICK_SECONDS = 2.0  # a host that answers within this goes to the front of the ready queue


class Scheduler:
    """Runs requests on one event loop, taking the hosts in turn, and calls `deliver` once for each request."""

    def __init__(
        self,
        settings: FetchSettings,
        backlog: Backlog,
        owns: Callable[[str], bool],
        deliver: Callable[[Download], object],
    ) -> None:
        self._settings = settings
        self._backlog = backlog
        self._owns = owns
        self._deliver = deliver
        self._hosts: dict[str, Host] = {}
        self._idle: OrderedDict[str, None] = OrderedDict()
        self._ready: deque[Host] = deque()
        self._changed = asyncio.Event()
        self._free = min(MAX_OPEN_REQUESTS, allow_open_files(_OPEN_FILES) // 4)  # Idle connections need the rest.

    def add(self, requests: Iterable[Request]) -> None:
        for request in requests:
            self._enqueue(QueuedRequest(request.uri, request.url or request.uri, request.redirects, request.validators))

    async def run(self) -> None:
        """Starts requests as hosts and connections become free, until it is cancelled."""
        client = Client(self._settings, self._backlog)
        try:
            async with asyncio.TaskGroup() as tasks:
                while True:
                    await self._changed.wait()
                    self._changed.clear()
                    while self._ready and self._free:
                        if self._backlog.is_full:
                            await asyncio.sleep(POLL_SECONDS)
                        elif turn := self._next():
                            tasks.create_task(self._take_turn(client, *turn))
        finally:
            await client.close()

    def _enqueue(self, queued: QueuedRequest) -> None:
        name = host_of(queued.url)
        host = self._hosts.get(name) or self._hosts.setdefault(name, Host(name, self._settings))
        self._idle.pop(name, None)
        host.queue.append(queued)
        self._schedule(host)

    def _schedule(self, host: Host, *, first: bool = False) -> None:
        """Puts a host in the ready queue, if it can start a request and is not there already."""
        if host.has_work and not host.is_scheduled:
            host.is_scheduled = True
            (self._ready.appendleft if first else self._ready.append)(host)
        self._changed.set()

    def _wake(self, host: Host) -> None:
        host.is_scheduled = False
        self._schedule(host, first=True)

    def _next(self) -> tuple[Host, QueuedRequest] | None:
        host = self._ready.popleft()
        now = monotonic()
        if host.given_up_until <= now < host.paused_until:
            # At most a second at a time, since the host may be given up meanwhile.
            asyncio.get_running_loop().call_later(min(1.0, host.paused_until - now), self._wake, host)
            return None
        host.is_scheduled = False
        if not host.has_work:
            return None
        host.active += 1
        self._free -= 1
        queued = host.queue.popleft()
        self._schedule(host)
        return host, queued

    async def _take_turn(self, client: Client, host: Host, queued: QueuedRequest) -> None:
        started = monotonic()
        try:
            await self._step(client, host, queued)
        except Failure as failure:
            self._finish(queued, failure.status, str(failure))
        host.active -= 1
        self._free += 1
        # A quick host keeps its place, and so its warm connections. Slow ones take turns with the rest.
        self._schedule(host, first=monotonic() - started < _QUICK_SECONDS)
        if not host.queue and not host.active:
            self._retire(host)

    async def _step(self, client: Client, host: Host, queued: QueuedRequest) -> None:
        """Makes at most one HTTP request, and then finishes `queued`, queues it again or raises its final failure."""
        url = parse(queued.url)
        started = monotonic()
        if started < host.given_up_until:
            raise queued.failure or Failure("host_unavailable", host.given_up_reason)
        if host.is_loading_robots or started < host.paused_until:
            return host.queue.appendleft(queued)
        robots = host.robots.get(url.scheme)
        if robots is None or robots.expires < started:
            host.is_loading_robots = True
            try:
                host.robots[url.scheme] = await load_robots(client, url, self._settings.deadline)
                host.queue.appendleft(queued)
            except Failure as failure:
                self._retry(host, queued, failure, started)
            finally:
                host.is_loading_robots = False
            return None
        robots.check(url)
        try:
            answer = await client.get(url, self._settings.deadline - queued.seconds, validators=queued.validators)
        except Failure as failure:
            if is_temporary(failure.status):
                return self._retry(host, queued, failure, started)
            host.answered()
            raise
        host.answered()
        if answer.is_unchanged:
            return self._finish(queued, "unchanged")
        if answer.location is None:
            return self._finish(queued, "ok", answer=answer)
        queued.url, queued.redirects = str(answer.location), queued.redirects + 1
        queued.seconds += monotonic() - started
        if is_placeholder(url, answer.location):
            raise Failure("placeholder", f"redirected to the stock picture {answer.location.raw_name}")
        self._follow(host, queued)

    def _follow(self, host: Host, queued: QueuedRequest) -> None:
        if queued.redirects > MAX_REDIRECTS:
            raise Failure("too_many_redirects", f"over {MAX_REDIRECTS} redirects")
        name = host_of(queued.url)
        if name == host.name:
            host.queue.appendleft(queued)  # It goes first, because signed links expire.
        elif self._owns(name):
            self._enqueue(queued)
        else:
            self._finish(queued, "handed_over")

    def _retry(self, host: Host, queued: QueuedRequest, failure: Failure, started: float) -> None:
        host.failed(failure, started, monotonic())
        # A host that serves others between its refusals is rate limiting, so this attempt does not count.
        is_rate_limited = failure.is_push_back and host.answers > queued.answers_seen
        queued.attempts += not is_rate_limited
        queued.answers_seen = host.answers
        if not failure.may_pass_soon or queued.attempts >= _MAX_ATTEMPTS:
            raise failure
        queued.failure = Failure(failure.status, str(failure))  # Without the traceback, which holds the response.
        if failure.retry_after:
            host.queue.appendleft(queued)  # The whole host waits, and this is the request that it said to repeat.
        else:
            asyncio.get_running_loop().call_later(_RETRY_SECONDS * queued.attempts**2, self._enqueue, queued)

    def _retire(self, host: Host) -> None:
        """Marks a host as idle, and forgets the longest idle ones unless they asked for a wait.

        A list may name millions of hosts, so they cannot all be kept.
        """
        self._idle[host.name] = None
        for _ in range(min(2, len(self._idle) - _MAX_IDLE_HOSTS)):
            name, _ = self._idle.popitem(last=False)
            if self._hosts[name].paused_until > monotonic():
                self._idle[name] = None
            else:
                del self._hosts[name]

    def _finish(
        self, queued: QueuedRequest, status: str, error: str | None = None, answer: Answer | None = None
    ) -> None:
        body, content_type, validators = (answer.body, answer.content_type, answer.validators) if answer else [None] * 3
        self._backlog.add(len(body or b""))
        self._deliver(Download(queued.uri, queued.url, status, error, body, content_type, queued.redirects, validators))
