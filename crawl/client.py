"""Makes single GET requests over kept-alive connections, within limits on time and bytes, and names each failure."""

import asyncio
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from urllib.request import getproxies_environment

import aiohttp
from aiohttp.http import HttpProcessingError
from yarl import URL

from .addresses import PublicResolver, refuse_private
from .backlog import POLL_SECONDS, Backlog
from .codings import ACCEPTED, codings_of, decompressed
from .connector import LenientConnector
from .download import Failure
from .environment import proxy_for, tls_context
from .headers import AGENT, conditions, opt_out, retry_after, validators_of
from .policies import Pace, Policy, policy_of
from .repair import MAX_HEAD_BYTES
from .settings import FetchSettings
from .urls import redirected

_ROBOTS_BYTES = 512 * 1024
_MAX_ROUTES = 10_000  # sites whose choice of proxy is cached
_ERROR_PAGE_BYTES = 65_536


@dataclass(frozen=True, slots=True)
class Answer:
    """Holds a successful response: a body, a redirect, or word that the resource has not changed."""

    body: bytes = b""
    content_type: str | None = None
    location: URL | None = None  # where a redirect leads
    validators: str | None = None
    is_unchanged: bool = False


class Client:
    """Makes GET requests. It sends no cookies, and no credentials but those in the URL itself."""

    def __init__(self, settings: FetchSettings, backlog: Backlog) -> None:
        self._settings = settings
        self._backlog = backlog
        self._proxies = getproxies_environment()
        self._routes: dict[tuple[str, str], str | None] = {}
        self._paces: dict[Policy, Pace] = {}
        self._decompressing = asyncio.Lock()
        self._tls = tls_context()
        self._resolver = aiohttp.ThreadedResolver() if settings.allow_private_hosts else PublicResolver()
        self._direct = self._session(self._resolver)
        self._proxied = self._session(aiohttp.ThreadedResolver())  # The user's own proxy may well be private.

    def _session(self, resolver: aiohttp.ThreadedResolver) -> aiohttp.ClientSession:
        about = "; ".join(filter(None, ["image indexing bot", self._settings.contact]))
        return aiohttp.ClientSession(
            connector=LenientConnector(
                ssl=self._tls, resolver=resolver, limit=0, ttl_dns_cache=300, keepalive_timeout=5
            ),
            headers={"User-Agent": f"{AGENT}/{version('tagmine')} ({about})", "Accept-Encoding": ACCEPTED},
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            read_bufsize=256 * 1024,
            auto_decompress=False,
            max_line_size=MAX_HEAD_BYTES,
            max_field_size=MAX_HEAD_BYTES,
            max_headers=MAX_HEAD_BYTES,
        )

    async def close(self) -> None:
        await self._direct.close()
        await self._proxied.close()

    async def get(self, url: URL, seconds: float, *, is_robots: bool = False, validators: str | None = None) -> Answer:
        """Requests a URL once, within `seconds`, and follows no redirect.

        Raises Failure unless the response is a body, a redirect, or a 304 that says the `validators` still hold.
        """
        asked = conditions(url, validators)
        try:
            async with asyncio.timeout(seconds) as deadline:
                proxy = await self._route(url)
                session = self._proxied if proxy else self._direct
                async with session.get(url, allow_redirects=False, proxy=proxy, headers=asked) as response:
                    if asked and response.status == 304:
                        self._check_opt_out(response)
                        return Answer(is_unchanged=True)
                    if not 200 <= response.status < 300:
                        return await self._redirect_or_failure(url, response, deadline)
                    if not is_robots:
                        self._check_opt_out(response)
                        self._check_size(response.content_length or 0)
                    body = await self._read(response, deadline, is_robots)
                    return Answer(
                        body, response.headers.get("Content-Type"), None, validators_of(url, response.headers)
                    )
        except TimeoutError:
            raise Failure("timeout", f"not done within --deadline {self._settings.deadline:g} s") from None
        except (aiohttp.ClientError, HttpProcessingError, OSError, ValueError) as error:
            raise _as_failure(error) from None

    async def _route(self, url: URL) -> str | None:
        """Returns the proxy to use, if any.

        Also refuses a private host in the cases where the resolver will not see it.
        """
        site = (url.scheme, url.raw_authority)
        if site in self._routes:
            return self._routes[site]
        host = url.raw_host or ""
        unchecked = not self._settings.allow_private_hosts and not refuse_private(host)
        proxy = proxy_for(url, self._proxies)
        if proxy and unchecked:
            try:
                await self._resolver.resolve(host)
            except OSError:
                advice = "--allow-private-hosts leaves it to the proxy"
                raise Failure("dns_error", f"cannot look up {host} to check that it is public; {advice}") from None
        if len(self._routes) > _MAX_ROUTES:
            self._routes.clear()
        self._routes[site] = proxy
        return proxy

    async def _redirect_or_failure(
        self, url: URL, response: aiohttp.ClientResponse, deadline: asyncio.Timeout
    ) -> Answer:
        status, headers = response.status, response.headers
        if status == 407:
            raise Failure("proxy_error", "the proxy wants credentials (HTTP 407)")
        message = f"HTTP {status} {response.reason}"
        if status in (429, 503):
            wait = retry_after(headers.get("Retry-After", ""), headers.get("Date", ""))
            raise Failure(f"http_{status}", message, wait)
        with suppress(EOFError, OSError, aiohttp.ClientError, HttpProcessingError, Failure):
            async with asyncio.timeout(0.2):  # The connection can be kept only if the error page is read.
                await response.content.readexactly(_ERROR_PAGE_BYTES)
        await self._keep_pace(url, response.content.total_bytes, deadline)
        if 300 <= status < 400 and status != 304 and headers.get("Location"):
            return Answer(location=redirected(url, headers["Location"]))
        if status == 403 and not self._settings.contact:
            message += "; some hosts want --contact"
        raise Failure(f"http_{status}", message)

    def _check_opt_out(self, response: aiohttp.ClientResponse) -> None:
        if directive := opt_out(response.headers.getall("X-Robots-Tag", ())):
            raise Failure("opted_out", f"X-Robots-Tag: {directive}")

    def _check_size(self, size: int) -> None:
        if size > self._settings.max_bytes:
            raise Failure("too_large", f"over --max-bytes {self._settings.max_bytes}")

    async def _read(self, response: aiohttp.ClientResponse, deadline: asyncio.Timeout, is_robots: bool) -> bytes:
        codings = codings_of(response.headers.getall("Content-Encoding", ()))
        limit = _ROBOTS_BYTES if is_robots else self._settings.max_bytes
        chunks, size = [], 0
        try:
            while size <= limit and (chunk := await response.content.readany()):
                chunks.append(chunk)
                size += len(chunk)
                await self._keep_pace(response.url, len(chunk), deadline)
                await self._hold(response, len(chunk), deadline)
            if not is_robots:
                self._check_size(size)
            body = b"".join(chunks)
            if codings and body:
                with _suspended(deadline):
                    body = await self._decompressed(response, body, codings, limit)
        finally:
            self._backlog.leave(response)
        if not is_robots:
            self._check_size(len(body))
        return body if max(size, len(body)) <= limit else body.rpartition(b"\n")[0]  # Half a rule would be another.

    async def _decompressed(self, reader: object, body: bytes, codings: list[str], limit: int) -> bytes:
        """Small bodies can grow to the limit, so one at a time is decompressed, and only while the backlog has room."""
        while True:
            await self._room_for(reader)
            async with self._decompressing:
                if not self._backlog.must_wait(reader):
                    plain = await asyncio.to_thread(decompressed, body, codings, limit)
                    self._backlog.arrive(reader, len(plain))
                    return plain

    async def _keep_pace(self, url: URL, size: int, deadline: asyncio.Timeout) -> None:
        if policy := policy_of(url.raw_host or ""):
            now = asyncio.get_running_loop().time()
            pace = self._paces.setdefault(policy, Pace(policy, now))
            with _suspended(deadline):
                await asyncio.sleep(pace.wait_after(size, now))

    async def _hold(self, reader: object, size: int, deadline: asyncio.Timeout) -> None:
        """Adds bytes to the backlog, and waits if that fills it."""
        self._backlog.arrive(reader, size)
        if self._backlog.must_wait(reader):
            with _suspended(deadline):
                await self._room_for(reader)

    async def _room_for(self, reader: object) -> None:
        while self._backlog.must_wait(reader):
            await asyncio.sleep(POLL_SECONDS)


@contextmanager
def _suspended(deadline: asyncio.Timeout) -> Iterator[None]:
    """Stops the deadline's clock for a delay that is not the server's."""
    now = asyncio.get_running_loop().time
    left = (deadline.when() or 0) - now()
    deadline.reschedule(None)
    yield
    deadline.reschedule(now() + left)


def _as_failure(error: Exception) -> Failure:
    if isinstance(error, aiohttp.ClientHttpProxyError):  # Its own text may hold the proxy's password.
        return Failure("proxy_error", f"the proxy answered HTTP {error.status}")
    if isinstance(error, aiohttp.ClientProxyConnectionError):
        return Failure("proxy_error", f"cannot connect to the proxy {error.host}:{error.port}")
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return Failure("tls_error", str(error.certificate_error))
    if isinstance(error, aiohttp.ClientSSLError):
        is_cut_off = isinstance(error.os_error, ssl.SSLEOFError | ssl.SSLSyscallError | ssl.SSLZeroReturnError)
        return Failure("connection_error" if is_cut_off else "tls_error", str(error.os_error))
    if isinstance(error, aiohttp.ClientConnectorError):
        status = "dns_error" if isinstance(error.os_error, socket.gaierror) else "connection_error"
        return Failure(status, f"cannot connect to {error.host}:{error.port}: {error.strerror or error.os_error}")
    if isinstance(error, aiohttp.ClientResponseError):
        return Failure("bad_response", f"the answer is not HTTP: {error.message}")
    return Failure("bad_url" if isinstance(error, ValueError) else "connection_error", str(error) or repr(error))
