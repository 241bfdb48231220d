"""Settings of the reference's index."""

from dataclasses import dataclass

from ..store.options import option


@dataclass(frozen=True)
class IndexSettings:
    memory_gb: float = option(
        2.0,
        "memory that a worker process may give to the reference; a larger one is searched shard by shard",
        metavar="GB",
        least=0,
    )
    exact_up_to: int = option(30_000, "search a reference of up to this many images exactly", metavar="N", least=0)
