"""Holds the limits that some sites publish for crawlers, and keeps to a limit on bandwidth."""

from functools import lru_cache
from typing import NamedTuple

_HEADROOM = 0.9  # Headers and what lies in the network's buffers are not counted.
_CREDIT_SECONDS = 0.5  # of idle time, such as a request's latency, that later bytes may use


class Policy(NamedTuple):
    open_requests: int
    bits_a_second: int


_POLICIES = {"wikimedia.org": Policy(2, 25_000_000)}


@lru_cache(maxsize=1024)
def policy_of(host: str) -> Policy | None:
    """Returns the policy of a host's domain. The host may have a port."""
    return _POLICIES.get(".".join(host.partition(":")[0].rstrip(".").split(".")[-2:]))


class Pace:
    """Spreads the bytes of any number of downloads over time. It does no I/O: the caller gives the time."""

    def __init__(self, policy: Policy, now: float) -> None:
        self._bytes_a_second = _HEADROOM * policy.bits_a_second / 8
        self._paid_until = now

    def wait_after(self, size: int, now: float) -> float:
        """Returns the seconds that a reader must wait, having read `size` bytes."""
        self._paid_until = max(self._paid_until, now - _CREDIT_SECONDS) + size / self._bytes_a_second
        return max(0.0, self._paid_until - now)
