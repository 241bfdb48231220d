"""Lists the methods by name. A method's module is imported only when it is chosen, so `--help` stays quick."""

import importlib
from typing import TYPE_CHECKING

from ..store.errors import InputError
from ..store.options import flag
from .settings import MiningSettings

if TYPE_CHECKING:
    from .method import Method

METHODS = {
    "auto": "auto.method.Auto",
    "vote": "papers.search.Vote",
    "search-mine": "papers.search.SearchMine",
    "graph-patterns": "papers.search.GraphPatterns",
    "salient-phrases": "papers.salient_phrases.SalientPhrases",
    "seeded": "papers.search.Seeded",
    "random-walk": "papers.walks.RandomWalk",
    "compact-graph": "papers.compact_graph.CompactGraph",
    "mutual-knn": "papers.walks.MutualKnn",
    "reverse": "papers.reverse.Reverse",
    "cmrm": "papers.relevance.Cmrm",
    "crm": "papers.relevance.Crm",
    "mbrm": "papers.relevance.Mbrm",
    "clm": "papers.relevance.Clm",
    "clp": "papers.relevance.Clp",
    "graph-framework": "papers.relevance.GraphFramework",
}
SWITCHES = ("reinforce", "progressive", "word_relation", "exclusive")


def make_method(settings: MiningSettings) -> Method:
    """Returns the method that the settings name, and refuses any switch that it does not take.

    A class that lists `switches` is built from the settings. Any other takes no switch and no argument.
    """
    if settings.method not in METHODS:
        raise InputError(f"unknown method {settings.method!r}; choose one of {', '.join(METHODS)}")
    module, name = METHODS[settings.method].rsplit(".", 1)
    method = getattr(importlib.import_module(f".{module}", __package__), name)
    taken = getattr(method, "switches", ())
    for switch in SWITCHES:
        if getattr(settings, switch) and switch not in taken:
            raise InputError(f"--method {settings.method} does not take {flag(switch)}")
    return method(settings) if taken else method()
