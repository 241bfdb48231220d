"""Declares the options for fetching URLs."""

from dataclasses import dataclass

from ..store.errors import InputError
from ..store.options import option


@dataclass(frozen=True)
class FetchSettings:
    per_host: int = option(6, "most requests open to one host at a time, over all workers", metavar="N", least=1)
    allow_private_hosts: bool = option(False, "also fetch from private, loopback and link-local addresses")
    contact: str | None = option(None, "your e-mail address or web page, sent in the User-Agent", metavar="TEXT")
    deadline: float = option(30.0, "cut off a download that takes longer in all", metavar="SECONDS", least=0.01)
    max_bytes: int = option(32_000_000, "cut off a download that is larger", metavar="N", least=1)
    patience: float = option(
        120.0, "leave a host for the next run once it has wasted this much time", metavar="SECONDS", least=0
    )
    refetch: str | None = option(
        None,
        "ask again now for the URLs that failed, or for all of them, to find changed pictures",
        choices=("failed", "all"),
    )

    def __post_init__(self) -> None:
        if self.contact and not self.contact.isprintable():
            raise InputError(f"--contact must be one line of printable text, not {self.contact!r}")
