"""Serves the page and its API on loopback, from whichever snapshot is the newest. It does not import Beam."""

import asyncio
import contextlib
import json
import logging
import os
import re
import socket
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor

from aiohttp import web

from ..index.keywords import UnknownWord
from ..store import files
from ..store.errors import InputError, RunError
from ..store.snapshot import open_snapshot
from .api import READS, Answer, Question, correct
from .library import Library, NotFound
from .marks import Marks
from .page import make_page

PORT = 8765
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")  # on any port, since a tunnel may change it
_THREADS = 16
_REMOTE_SECONDS = 2  # how long an object store's manifest is taken to stay the same
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


class _Follower:
    """Keeps the library of an output folder's newest snapshot. Threads may share it."""

    def __init__(self, out: str) -> None:
        self._out, self._lock, self._checked = out, threading.Lock(), time.monotonic()
        self._library = self._warming(Library(open_snapshot(out).last_run()))

    def library(self, *, must_check: bool = False) -> Library:
        with self._lock:
            if must_check or files.is_local(self._out) or time.monotonic() > self._checked + _REMOTE_SECONDS:
                self._checked = time.monotonic()
                with contextlib.suppress(InputError, OSError):  # it is being replaced; the next request looks again
                    if (snapshot := open_snapshot(self._out).last_run()).name != self._library.snapshot.name:
                        self._library = self._warming(Library(snapshot))
            return self._library

    @staticmethod
    def _warming(library: Library) -> Library:
        def warm() -> None:
            with contextlib.suppress(Exception):  # the request that needs the part reports it
                library.warm()

        threading.Thread(target=warm, daemon=True).start()
        return library


def _answer(answer: Answer, fields: dict[str, list[str]], follower: _Follower, marks: Marks) -> web.Response:
    """Answers from one snapshot. If that fails and a run has replaced it meanwhile, the new one is asked."""
    library = follower.library()
    while True:
        try:
            found = answer(Question(fields, library, marks))
        except Exception as error:
            if (newest := follower.library(must_check=True)) is library:
                return _failure(error)
            library = newest
            continue
        if isinstance(found, bytes):
            return web.Response(body=found, content_type="image/webp")
        return web.json_response({"snapshot": library.snapshot.name, **found})


def _failure(error: Exception) -> web.Response:
    if isinstance(error, UnknownWord):
        return _refusal(400, str(error), word=error.word, suggestions=error.suggestions)
    if isinstance(error, InputError):
        return _refusal(404 if isinstance(error, NotFound) else 400, str(error))
    logging.getLogger(__name__).error("a request failed", exc_info=error)
    return _refusal(500, str(error) if isinstance(error, RunError) else f"{type(error).__name__}: {error}")


def _refusal(status: int, message: str, **more: object) -> web.Response:
    return web.json_response({"error": message, **more}, status=status)


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Refuses other sites' pages, also those whose name has been pointed at this machine. A link may open the page."""
    host, headers = request.headers.get("Host", ""), request.headers
    if not _OWN_HOST.fullmatch(host):
        return _refusal(403, "the Host must be 127.0.0.1 or localhost")
    is_foreign = request.path != "/" and headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
    if is_foreign or headers.get("Origin", f"http://{host}") != f"http://{host}":
        return _refusal(403, "another site's page may not use this server")
    try:
        return await handler(request)
    except web.HTTPClientError as error:
        return _refusal(error.status, error.reason)


def make_app(out: str, corrections: str | None) -> web.Application:
    follower, page, pool = _Follower(out), make_page(None), ThreadPoolExecutor(_THREADS)
    marks = Marks(follower.library().snapshot, corrections)
    marks.standing(follower.library(), [])  # a file that cannot be read is reported now

    def in_a_thread(answer: Answer, fields: dict[str, list[str]]) -> Awaitable[web.Response]:
        return asyncio.wrap_future(pool.submit(_answer, answer, fields, follower, marks))

    async def show(_: web.Request) -> web.Response:
        return web.Response(text=page.html, content_type="text/html")

    async def read(request: web.Request) -> web.Response:
        if (name := request.match_info["name"]) not in READS:
            raise web.HTTPNotFound
        return await in_a_thread(READS[name], {field: request.query.getall(field) for field in request.query})

    async def write(request: web.Request) -> web.Response:
        if request.content_type != "application/json":  # another site's form cannot send this type
            return _refusal(415, "the Content-Type must be application/json")
        try:
            fields = json.loads(await request.read())
            fields = {name: [value.encode().decode()] for name, value in fields.items()}
        except ValueError, AttributeError, RecursionError:
            return _refusal(400, "the body must be a JSON object whose values are strings")
        return await in_a_thread(correct, fields)

    async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_HEADERS | {"Content-Security-Policy": f"{page.policy}; frame-ancestors 'none'"})

    app = web.Application(middlewares=[_guard], client_max_size=1 << 16)
    app.add_routes([web.get("/", show), web.get("/api/{name}", read), web.post("/api/corrections", write)])
    app.on_response_prepare.append(add_headers)
    return app


def serve(out: str, port: int | None, corrections: str | None, announce: Callable[[str], None]) -> None:
    """Serves until it is interrupted, having announced its URL. With no `port` it takes `PORT`, or else a free one."""
    app = make_app(files.absolute(out), corrections)
    with _listen(port) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        web.run_app(app, sock=listener, print=lambda _: announce(url), access_log=None, shutdown_timeout=2)


def _listen(port: int | None) -> socket.socket:
    if not 0 <= (port or 0) < 2**16:
        raise InputError(f"--port must be from 0 to 65535, not {port}")
    try:
        return socket.create_server(("127.0.0.1", PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        raise InputError(
            f"cannot listen on port {port}: {os.strerror(error.errno or 0)}; give another --port"
        ) from None
