"""Decides which request goes next. Each host has its own queue, so that only a slow host waits for itself."""

import asyncio
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable
from time import monotonic

from .backlog import POLL_SECONDS, Backlog
from .client import Answer, Client
from .download import Download, Failure, Request, is_temporary
from .environment import allow_open_files
from .hosts import Host, Job
from .robots import load_robots
from .settings import FetchSettings
from .urls import host_of, is_placeholder, parse

MAX_OPEN_REQUESTS = 512
MAX_REDIRECTS = 10
_MAX_ATTEMPTS = 3
_RETRY_SECONDS = 0.25
_MAX_IDLE_HOSTS = 10_000
_QUICK_SECONDS = 2.0


class Scheduler:
    """Lives on one event loop, and calls `deliver` once for each request."""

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
        self._line: deque[Host] = deque()
        self._changed = asyncio.Event()
        self._free = min(MAX_OPEN_REQUESTS, allow_open_files(16_384) // 4)  # Idle connections need the rest.

    def add(self, requests: Iterable[Request]) -> None:
        for request in requests:
            self._queue(Job(request.uri, request.url or request.uri, request.redirects, request.validators))

    async def run(self) -> None:
        """Until it is cancelled."""
        client = Client(self._settings, self._backlog)
        try:
            async with asyncio.TaskGroup() as tasks:
                while True:
                    await self._changed.wait()
                    self._changed.clear()
                    while self._line and self._free:
                        if self._backlog.is_full:
                            await asyncio.sleep(POLL_SECONDS)
                        elif turn := self._next():
                            tasks.create_task(self._take_turn(client, *turn))
        finally:
            await client.close()

    def _queue(self, job: Job) -> None:
        name = host_of(job.url)
        host = self._hosts.get(name) or self._hosts.setdefault(name, Host(name, self._settings))
        self._idle.pop(name, None)
        host.jobs.append(job)
        self._list(host)

    def _list(self, host: Host, *, first: bool = False) -> None:
        if host.has_work and not host.is_listed:
            host.is_listed = True
            (self._line.appendleft if first else self._line.append)(host)
        self._changed.set()

    def _wake(self, host: Host) -> None:
        host.is_listed = False
        self._list(host, first=True)

    def _next(self) -> tuple[Host, Job] | None:
        host = self._line.popleft()
        now = monotonic()
        if host.absent_until <= now < host.paused_until:
            # At most a second at a time, since the host may be given up meanwhile.
            asyncio.get_running_loop().call_later(min(1.0, host.paused_until - now), self._wake, host)
            return None
        host.is_listed = False
        if not host.has_work:
            return None
        host.active += 1
        self._free -= 1
        job = host.jobs.popleft()
        self._list(host)
        return host, job

    async def _take_turn(self, client: Client, host: Host, job: Job) -> None:
        started = monotonic()
        try:
            await self._step(client, host, job)
        except Failure as failure:
            self._finish(job, failure.status, str(failure))
        host.active -= 1
        self._free += 1
        # A quick host keeps its place, and so its warm connections. Slow ones take turns with the rest.
        self._list(host, first=monotonic() - started < _QUICK_SECONDS)
        if not host.jobs and not host.active:
            self._retire(host)

    async def _step(self, client: Client, host: Host, job: Job) -> None:
        """Makes at most one request, and then finishes the job, queues it again or raises its final failure."""
        url = parse(job.url)
        started = monotonic()
        if started < host.absent_until:
            raise job.failure or Failure("host_unavailable", host.absence)
        if host.is_loading_robots or started < host.paused_until:
            return host.jobs.appendleft(job)
        robots = host.robots.get(url.scheme)
        if robots is None or robots.expires < started:
            host.is_loading_robots = True
            try:
                host.robots[url.scheme] = await load_robots(client, url, self._settings.deadline)
                host.jobs.appendleft(job)
            except Failure as failure:
                self._retry(host, job, failure, started)
            finally:
                host.is_loading_robots = False
            return None
        robots.check(url)
        try:
            answer = await client.get(url, self._settings.deadline - job.seconds, validators=job.validators)
        except Failure as failure:
            if is_temporary(failure.status):
                return self._retry(host, job, failure, started)
            host.answered()
            raise
        host.answered()
        if answer.is_unchanged:
            return self._finish(job, "unchanged")
        if answer.location is None:
            return self._finish(job, "ok", answer=answer)
        job.url, job.redirects = str(answer.location), job.redirects + 1
        job.seconds += monotonic() - started
        if is_placeholder(url, answer.location):
            raise Failure("placeholder", f"redirected to the stock picture {answer.location.raw_name}")
        self._follow(host, job)

    def _follow(self, host: Host, job: Job) -> None:
        if job.redirects > MAX_REDIRECTS:
            raise Failure("too_many_redirects", f"over {MAX_REDIRECTS} redirects")
        name = host_of(job.url)
        if name == host.name:
            host.jobs.appendleft(job)  # Signed links expire.
        elif self._owns(name):
            self._queue(job)
        else:
            self._finish(job, "handed_over")

    def _retry(self, host: Host, job: Job, failure: Failure, started: float) -> None:
        host.failed(failure, started, monotonic())
        # A host that serves others between its refusals is rationing, and this job's turn will come.
        is_rationed = failure.is_push_back and host.answers > job.answers_seen
        job.attempts += not is_rationed
        job.answers_seen = host.answers
        if not failure.may_pass_soon or job.attempts >= _MAX_ATTEMPTS:
            raise failure
        job.failure = Failure(failure.status, str(failure))  # Without the traceback, which holds the response.
        if failure.retry_after:
            host.jobs.appendleft(job)  # The whole host waits, and this is the request that it said to repeat.
        else:
            asyncio.get_running_loop().call_later(_RETRY_SECONDS * job.attempts**2, self._queue, job)

    def _retire(self, host: Host) -> None:
        """A list may name millions of hosts, so idle ones are forgotten, unless they asked for a wait."""
        self._idle[host.name] = None
        for _ in range(min(2, len(self._idle) - _MAX_IDLE_HOSTS)):
            name, _ = self._idle.popitem(last=False)
            if self._hosts[name].paused_until > monotonic():
                self._idle[name] = None
            else:
                del self._hosts[name]

    def _finish(self, job: Job, status: str, error: str | None = None, answer: Answer | None = None) -> None:
        body, content_type, validators = (answer.body, answer.content_type, answer.validators) if answer else [None] * 3
        self._backlog.add(len(body or b""))
        self._deliver(Download(job.uri, job.url, status, error, body, content_type, job.redirects, validators))
