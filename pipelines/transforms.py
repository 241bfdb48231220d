"""Defines Beam transforms for rows in your own pipeline. A row is a dict, and comes out as a copy with more fields.

A row that fails has a `status` other than "ok" and an `error`, and later transforms pass it on as it is.
"""

import functools
import os
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import apache_beam as beam

from ..crawl.download import Download, Request
from ..crawl.fetch import fetch
from ..crawl.settings import FetchSettings
from ..crawl.urls import host_of
from ..features.encoders.settings import EncoderSettings
from ..features.pictures.loading import load_bytes
from ..features.pictures.settings import PictureSettings
from ..model import encoders
from ..model.folder import ModelFiles
from ..model.row_encoder import RowEncoder
from ..model.rows import Row, has_vector, url_to_fetch
from ..model.tagger import Tagger, choose_model
from ..store.hashes import keys_of
from ..store.options import check_group
from ..store.records import Loaded

_BATCH = 64
_HOST_GROUPS = 32  # tasks that fetch; each has all the URLs of its hosts
_GIVEN, _RESUME = "tagmine:given", "tagmine:resume"  # fields that rows have only inside these transforms
_MODELS = 4  # the most models that a process holds at once

_loading = threading.Lock()


@dataclass(eq=False)
class FetchImages(beam.PTransform):
    """Downloads each row's `url` with the job's fetcher. Adds `status`, `error`, `data` and `sha256`.

    `data` is the picture or, if that is large, the small copy that the job would store. Other rows pass unchanged.
    """

    fetching: FetchSettings = field(default_factory=FetchSettings)
    pictures: PictureSettings = field(default_factory=PictureSettings)

    def __post_init__(self) -> None:
        super().__init__()
        check_group(self.fetching)
        check_group(self.pictures)

    def expand(self, input_or_inputs: Any) -> Any:
        rows = input_or_inputs
        # In the first round, a redirect to another task's host is handed over, so that this host's limits hold.
        for name, hands_over in (("Fetch", True), ("Follow redirects", False)):
            fetched = (
                rows
                | f"{name}: wanted" >> beam.Filter(url_to_fetch)
                | f"{name}: by host" >> beam.Map(_by_host)
                | f"{name}: group" >> beam.GroupByKey()
                | name >> beam.FlatMap(_fetch, self.fetching, self.pictures, hands_over)
            )
            others = rows | f"{name}: others" >> beam.Filter(lambda row: not url_to_fetch(row))
            rows = (fetched, others) | f"{name}: join" >> beam.Flatten()
        return rows


@dataclass(eq=False)
class EncodeImages(beam.PTransform):
    """Encodes each row's `path`, `url` or `data`. Adds `status`, `error`, `sha256`, `embedding` and `encoder`."""

    encoding: EncoderSettings = field(default_factory=EncoderSettings)
    fetching: FetchSettings = field(default_factory=FetchSettings)
    pictures: PictureSettings = field(default_factory=PictureSettings)

    def __post_init__(self) -> None:
        super().__init__()
        check_group(self.encoding)
        self.encoding = encoders.resolve(self.encoding)

    def expand(self, input_or_inputs: Any) -> Any:
        batches = _batches(input_or_inputs, self.fetching, self.pictures, takes_vectors=False)
        return batches | "Encode" >> beam.FlatMap(_encode, self.encoding, self.pictures)


class TagImages(beam.PTransform):
    """Tags each row's `path`, `url`, `data` or `embedding`. Adds `status`, `error`, `keywords` and `scores`.

    `model` and the options are as in `Tagger.load`. Every worker must be able to read the model.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        top_k: int | None = None,
        min_score: float | None = None,
        encoder: str | None = None,
        weights: str | None = None,
        device: str = "auto",
        fetching: FetchSettings | None = None,
    ) -> None:
        super().__init__()
        self._model = choose_model(model, top_k, min_score, encoder, weights, device)
        self._fetching = fetching or FetchSettings()

    def expand(self, input_or_inputs: Any) -> Any:
        batches = _batches(input_or_inputs, self._fetching, self._model.pictures, takes_vectors=True)
        return batches | "Tag" >> beam.FlatMap(_tag, _Named(repr(self._model), self._model))


@dataclass(frozen=True)
class _Named:
    """Wraps a model as a cache's key. Its files are named by their content, so its repr changes whenever it does."""

    name: str
    model: ModelFiles = field(compare=False)


def _host_group(host: str) -> int:
    return int(keys_of([host])[0]) % _HOST_GROUPS


def _by_host(row: Row) -> tuple[int, Row]:
    return _host_group(host_of(row[_RESUME][0] if _RESUME in row else url_to_fetch(row) or "")), row


def _fetch(
    group: tuple[int, Iterable[Row]], fetching: FetchSettings, pictures: PictureSettings, hands_over: bool
) -> Iterator[Row]:
    waiting: dict[str, list[Row]] = defaultdict(list)

    def requests() -> Iterator[Request]:
        for row in group[1]:
            waiting[url := url_to_fetch(row) or ""].append({name: row[name] for name in row if name != _RESUME})
            if len(waiting[url]) == 1:
                yield Request(url, *row.get(_RESUME, ()))

    def settle(download: Download) -> tuple[str, Row]:
        if download.status == "handed_over":
            return download.uri, {_RESUME: (download.url, download.redirects)}
        loaded = Loaded(download.uri, download.status, download.error or download.status)
        if download.body is not None:
            loaded = load_bytes(download.uri, download.body, pictures)
        return loaded.uri, {
            "status": loaded.status,
            "error": loaded.error,
            "data": loaded.data,
            "sha256": loaded.sha256,
        }

    def owns(host: str) -> bool:
        return not hands_over or _host_group(host) == group[0]

    with closing(fetch(requests(), fetching, settle, owns=owns)) as results:
        for url, fields in results:
            yield from ({**row, **fields} for row in waiting.pop(url))


def _batches(rows: Any, fetching: FetchSettings, pictures: PictureSettings, *, takes_vectors: bool) -> Any:
    """Fetches the rows' URLs, and groups the rows into lists.

    A fetched row keeps its original under `_GIVEN`, so that it can come out without the `data` that was added.
    """
    return (
        rows
        | "Remember" >> beam.Map(_remembered, takes_vectors)
        | FetchImages(fetching, pictures)
        | "Batch" >> beam.BatchElements(_BATCH, _BATCH, record_metrics=False)
    )


def _remembered(row: Row, takes_vectors: bool) -> Row:
    if not url_to_fetch(row):
        return row
    unneeded = dict.fromkeys(["url", "path", "data"]) if takes_vectors and has_vector(row) else {}
    return {**row, **unneeded, _GIVEN: row}


def _encode(rows: list[Row], encoding: EncoderSettings, pictures: PictureSettings) -> Iterator[Row]:
    outcomes, encoded = RowEncoder(encoding, pictures).encode(rows)
    vectors, identity = iter(encoded.vectors.tolist() if encoded else []), encoders.identity(encoding)
    for row, loaded in zip(rows, outcomes, strict=True):
        vector = {"embedding": next(vectors) if loaded.status == "ok" else None, "encoder": identity}
        yield {
            **row.get(_GIVEN, row),
            "status": loaded.status,
            "error": loaded.error,
            "sha256": loaded.sha256,
            **vector,
        }


def _tag(rows: list[Row], model: _Named) -> Iterator[Row]:
    with _loading:
        tagger = _tagger(model)
    for row in tagger.tag_rows(rows):
        yield {**row.get(_GIVEN, row), **{name: row[name] for name in ("status", "error", "keywords", "scores")}}


@functools.lru_cache(_MODELS)
def _tagger(named: _Named) -> Tagger:
    return Tagger.read(named.model)
