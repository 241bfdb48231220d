"""Defines the fetcher's requests, results and failures."""

from dataclasses import dataclass

from ..store.logins import without_logins

_TEMPORARY = frozenset(
    {
        "timeout",
        "connection_error",
        "dns_error",
        "proxy_error",
        "robots_unavailable",
        "host_unavailable",
        "http_408",
        "http_425",
        "http_429",
    }
)

# These will recur until someone mends the server. Like temporary failures, they say nothing about the URL itself.
_SERVER_FAULTS = frozenset({"tls_error", "bad_response", "http_501", "http_505", "http_506", "http_510"})

# A URL that failed with one of these statuses may succeed under other FetchSettings.
DEPENDS_ON_SETTINGS = frozenset({"private_host", "too_large", "http_403"})


@dataclass(frozen=True, slots=True)
class Request:
    uri: str
    url: str | None = None  # where to resume, after a redirect was handed over
    redirects: int = 0
    validators: str | None = None  # those of an earlier Download; if given, the status may be "unchanged"


@dataclass(frozen=True, slots=True)
class Download:
    uri: str
    url: str  # the last URL that was requested or, for "handed_over", the next one to request
    status: str  # "ok" or a named reason
    error: str | None = None
    body: bytes | None = None
    content_type: str | None = None  # the whole header, with any charset
    redirects: int = 0
    validators: str | None = None


class Failure(Exception):
    """Says why a request failed. `status` names the reason, and `retry_after` is the wait that the host asked for."""

    def __init__(self, status: str, message: str, retry_after: float | None = None) -> None:
        # Servers' bytes get into messages, and Parquet takes only valid UTF-8.
        super().__init__(" ".join(without_logins(message).split())[:300].encode(errors="replace").decode())
        self.status = status
        self.retry_after = retry_after

    @property
    def is_push_back(self) -> bool:
        return self.status in ("http_429", "http_503")

    @property
    def may_pass_soon(self) -> bool:
        return self.status == "connection_error" or (self.status.startswith("http_") and is_temporary(self.status))


def is_temporary(status: str) -> bool:
    return status in _TEMPORARY or (status.startswith("http_5") and status not in _SERVER_FAULTS)


def is_unanswered(status: str) -> bool:
    """Tells whether a failure leaves it open what the URL holds."""
    return is_temporary(status) or status in _SERVER_FAULTS


def may_be_outage(status: str) -> bool:
    """Tells whether a host could give this status for a while to URLs that are good."""
    return status not in ("ok", "bad_url", "unsupported_scheme", "private_host", "too_large", "too_many_pixels")
