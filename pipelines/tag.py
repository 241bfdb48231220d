"""Implements `tag`, which gives images keywords with an earlier model, and publishes them in a folder of their own."""

import functools
import os
from collections.abc import Callable, Sequence
from dataclasses import replace

import pyarrow.compute as pc

from ..features.encoders.settings import EncoderSettings
from ..model.folder import ModelFiles, damaged_model
from ..model.matching import check_vectors, encoding_for_pictures
from ..model.preparing import Centring
from ..model.tagger import choose_model
from ..store import files
from ..store.corrections import Correction
from ..store.errors import InputError, RunError, damaged_file
from ..store.options import check
from ..store.shards import read_shard, schema_of
from ..store.snapshot import Snapshot, find_snapshot
from .engine.progress import Progress
from .engine.stage import Outputs
from .ingest import Ingest
from .lifecycle import DEFAULTS, Job, Location, find_inputs, run_job
from .settings import Settings, with_corrections
from .stages.ingest.read import USER, Rows
from .stages.tag.prepare import prepare_targets
from .tagging import Tagging


def tag(
    model: Location,
    source: Location,
    *,
    out: Location,
    top_k: int | None = None,
    min_score: float | None = None,
    encoder: str | None = None,
    weights: str | None = None,
    device: str = "auto",
    settings: Settings = DEFAULTS,
    beam_args: Sequence[str] = (),
    progress: Progress | None = None,
) -> Snapshot:
    """Publishes keywords for the images of `source`. `model` and the next five options are as in `Tagger.load`.

    Of the `settings`, those for reading, fetching and running count; the model has the others. Raises `InputError` or
    `RunError`.
    """
    check(settings)
    stored = choose_model(model, top_k, min_score, encoder, weights, device)
    if (earlier := find_snapshot(files.absolute(out))) and earlier.last_run().manifest["command"] == "run":
        raise InputError(
            f"{os.fspath(out)} holds the results of `tagmine run`, which this would replace: give another --out"
        )
    encoding = stored.encoding or EncoderSettings("classic")  # a stand-in that needs no download and is never run
    settings = replace(settings, mining=stored.settings, encoding=encoding, pictures=stored.pictures)
    settings, corrections = with_corrections(settings, files.absolute(out))
    inputs = find_inputs({"targets": source}, settings)
    try:
        return run_job(
            "tag", out, inputs, settings, beam_args, progress, lambda job: _Tag(job, stored, corrections).steps()
        )
    except RunError as error:
        if (location := damaged_file(error)) and location in [piece.location for piece in stored.pieces]:
            raise damaged_model(location) from None
        raise


class _Tag:
    def __init__(self, job: Job, model: ModelFiles, corrections: list[Correction]) -> None:
        self._job, self.model, self.targets = job, model, Outputs()
        self._ingest = Ingest(job, job.settings.encoding, functools.partial(_check_rows, model))
        self._tagging = Tagging(self._ingest, self, corrections)

    def steps(self) -> list[Callable[[], object]]:
        return [*self._ingest.steps(), self.prepare_targets, *self._tagging.steps(), self.draft]

    def prepare_targets(self) -> None:
        model, images = self.model, self._ingest.result
        assert model.vocabulary
        self.targets = prepare_targets(
            self._job.executor, images.pooled.targets, images.vectors, model.vocabulary, model.trained
        )

    def draft(self) -> None:
        self._job.draft = self._tagging.draft({}, {})


def _check_rows(model: ModelFiles, rows: Rows) -> None:
    if not rows.length:
        encoding_for_pictures(model)
        return
    made_by: set[str | None] = set()
    for piece in rows.pieces if model.encoding else []:
        if USER + "encoder" not in schema_of(piece).names:
            made_by.add(None)
            continue
        named = read_shard([piece], columns=["key", "status", USER + "encoder"]).filter(pc.field("status") == "ok")
        made_by.update(named[USER + "encoder"].unique().to_pylist())
    check_vectors(model, len(Centring.read(model.trained).mean), [rows.length], made_by)
