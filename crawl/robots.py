"""Loads and applies robots.txt, following RFC 9309."""

import asyncio
import time
from dataclasses import dataclass

from protego import Protego
from yarl import URL

from .client import Client
from .download import Failure, is_unanswered
from .headers import AGENT

_MAX_REDIRECTS = 5
_RULES_SECONDS = 24 * 3600
_FAILURE_SECONDS = 60
_RETRY_WAITS = (0.25, 0.75)


@dataclass(frozen=True, slots=True)
class Robots:
    """Holds what one scheme, host and port allows."""

    expires: float
    rules: Protego | None = None
    failure: tuple[str, str] | None = None  # status and message, if the site allows nothing for now

    def check(self, url: URL) -> None:
        if self.failure:
            raise Failure(*self.failure)
        if self.rules is not None and not self.rules.can_fetch(str(url), AGENT):
            raise Failure("robots_disallowed", "robots.txt disallows it")


async def load_robots(client: Client, url: URL, seconds: float) -> Robots:
    """Fetches the rules of a URL's site. Raises Failure only if the host asks us to wait; others are in the result."""
    waits = list(_RETRY_WAITS)
    while True:
        try:
            text = await _download(client, url.with_path("/robots.txt"), seconds)
            rules = await asyncio.to_thread(Protego.parse, text) if text else None
            return Robots(time.monotonic() + _RULES_SECONDS, rules)
        except Failure as failure:
            if failure.status == "http_429" or failure.retry_after is not None:
                raise
            if not (failure.may_pass_soon and waits):
                # A host that cannot be reached at all is reported as that, which says more to the user.
                status = "robots_unavailable" if failure.status.startswith("http_") else failure.status
                message = f"robots.txt: {failure}" if is_unanswered(status) else str(failure)
                return Robots(time.monotonic() + _FAILURE_SECONDS, failure=(status, message))
        await asyncio.sleep(waits.pop(0))


async def _download(client: Client, url: URL, seconds: float) -> str:
    """Returns the text of a robots.txt, or "" if the site has none."""
    end = time.monotonic() + seconds
    for redirects in range(_MAX_REDIRECTS + 1):
        try:
            answer = await client.get(url, end - time.monotonic(), is_robots=True)
        except Failure as failure:
            if is_unanswered(failure.status) or (failure.status == "private_host" and not redirects):
                raise
            return ""
        if answer.location is None:
            return answer.body.decode("utf-8-sig", errors="replace")
        url = answer.location
    return ""
