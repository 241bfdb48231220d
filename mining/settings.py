"""Settings of the mining stages."""

from dataclasses import dataclass

from ..store.options import option


@dataclass(frozen=True)
class MiningSettings:
    method: str = option("auto", "how keywords are mined", metavar="NAME")
    vocabulary: str | None = option(None, "give only the keywords in this file, one a line", metavar="FILE")
    top_k: int = option(5, "the most keywords that an image gets", metavar="N", least=1)
    min_score: float | None = option(
        None,
        "drop less likely keywords; 0 gives exactly top-k and indexes every pair with any evidence "
        "(default: chosen on held-out reference images)",
        metavar="P",
        least=0,
        most=1,
    )
