"""Exports the documented Python names. Each is imported on first use, so only the jobs and transforms load Beam."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..crawl.settings import FetchSettings
    from ..export.exporting import export
    from ..features.encoders.settings import EncoderSettings
    from ..features.pictures.settings import PictureSettings
    from ..index.changes import diff
    from ..index.keywords import UnknownWord, open_index
    from ..index.settings import IndexSettings
    from ..mining.settings import MiningSettings
    from ..model.tagger import Tagger
    from ..pipelines.crawl import crawl
    from ..pipelines.job import run
    from ..pipelines.search import Searcher, open_searcher, search
    from ..pipelines.settings import ReviewSettings, RunnerSettings, Settings
    from ..pipelines.similar import search_image
    from ..pipelines.tag import tag
    from ..pipelines.transforms import EncodeImages, FetchImages, TagImages
    from ..pipelines.why import why
    from ..sources.settings import ReadSettings
    from ..store.errors import InputError, RunError

_HOMES = {
    "EncodeImages": "pipelines.transforms",
    "EncoderSettings": "features.encoders.settings",
    "FetchImages": "pipelines.transforms",
    "FetchSettings": "crawl.settings",
    "IndexSettings": "index.settings",
    "InputError": "store.errors",
    "MiningSettings": "mining.settings",
    "PictureSettings": "features.pictures.settings",
    "ReadSettings": "sources.settings",
    "RunError": "store.errors",
    "ReviewSettings": "pipelines.settings",
    "RunnerSettings": "pipelines.settings",
    "Searcher": "pipelines.search",
    "Settings": "pipelines.settings",
    "TagImages": "pipelines.transforms",
    "Tagger": "model.tagger",
    "UnknownWord": "index.keywords",
    "crawl": "pipelines.crawl",
    "diff": "index.changes",
    "export": "export.exporting",
    "open_index": "index.keywords",
    "open_searcher": "pipelines.search",
    "run": "pipelines.job",
    "search": "pipelines.search",
    "search_image": "pipelines.similar",
    "tag": "pipelines.tag",
    "why": "pipelines.why",
}
__all__ = [
    "EncodeImages",
    "EncoderSettings",
    "FetchImages",
    "FetchSettings",
    "IndexSettings",
    "InputError",
    "MiningSettings",
    "PictureSettings",
    "ReadSettings",
    "ReviewSettings",
    "RunError",
    "RunnerSettings",
    "Searcher",
    "Settings",
    "TagImages",
    "Tagger",
    "UnknownWord",
    "crawl",
    "diff",
    "export",
    "open_index",
    "open_searcher",
    "run",
    "search",
    "search_image",
    "tag",
    "why",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"..{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return list(__all__)
