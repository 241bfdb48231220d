"""Declares the settings of the mining stages."""

from dataclasses import dataclass

from ..store.options import option


@dataclass(frozen=True)
class MiningSettings:
    method: str = option("auto", "how keywords are mined; docs/methods.md has the others", metavar="NAME")
    vocabulary: str | None = option(None, "give only the keywords in this file, one a line", metavar="FILE")
    keep: tuple[str, ...] = option((), "make this word a keyword, or the words in @FILE", metavar="WORD")
    drop: tuple[str, ...] = option((), "never make this word a keyword, or the words in @FILE", metavar="WORD")
    top_k: int = option(5, "the most keywords that an image gets", metavar="N", least=1)
    min_score: float | None = option(
        None,
        "drop less likely keywords; 0 gives exactly top-k and indexes every pair with any evidence "
        "(default: a cut for each word, chosen on held-out reference images)",
        metavar="P",
        least=0,
        most=1,
    )
    reinforce: bool | None = option(None, "reinforce the image relations (default: only in graph-framework)")
    progressive: bool | None = option(None, "choose keywords one after another (default: only in graph-framework)")
    word_relation: str | None = option(
        None,
        "refine scores by co-occurrence (sc), by content (ccs), by both or by WordNet "
        "(default: both in graph-framework, else none)",
        choices=("none", "sc", "ccs", "both", "wordnet"),
    )
    wordnet: str = option("/usr/share/wordnet", "the folder of WordNet's database files", metavar="FOLDER")
    exclusive: tuple[str, ...] = option((), "for random-walk: keywords that exclude each other", metavar="WORD,WORD")
    exemplars: str | None = option(
        None,
        "take each keyword's top images from FOLDER/<keyword>/, or from a Flickr search if this is `flickr`",
        metavar="FOLDER",
    )
    verify: bool = option(True, "for reverse: check a cluster's members against the exemplars; else score p1 * p2")
    yes_above: float | None = option(
        None, "for reverse: answer yes (1) above this score, and otherwise no", metavar="P", least=0, most=1
    )
