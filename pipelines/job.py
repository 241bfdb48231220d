"""Implements `run`, which ingests the images, fits a model, tags the targets, and publishes a snapshot."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

from ..features.encoders.settings import EncoderSettings
from ..mining.registry import make_method
from ..mining.vocabulary.words import Wishes
from ..model import encoders
from ..scans.checks import check_scans
from ..sources.formats.image_folders import count_subfolders
from ..sources.inputs import read_word_list, read_word_options
from ..sources.wordnet import check_wordnet
from ..store import files
from ..store.corrections import Correction
from ..store.errors import InputError
from ..store.options import check
from ..store.shards import total_rows
from ..store.snapshot import Snapshot, find_snapshot
from .engine.progress import Progress
from .fitting import Fitting
from .ingest import Ingest
from .lifecycle import DEFAULTS, Job, Location, find_inputs, run_job
from .settings import Settings, for_scans, with_corrections
from .shrinkage import check_tags_remain
from .stages.ingest.read import Rows
from .tagging import Tagging


def run(
    reference: Location,
    *,
    out: Location,
    targets: Location | None = None,
    settings: Settings = DEFAULTS,
    beam_args: Sequence[str] = (),
    progress: Progress | None = None,
) -> Snapshot:
    """Fits a model to `reference`, and publishes keywords for `targets` or else for the reference itself.

    Raises `InputError` or `RunError`.
    """
    check(settings)
    earlier = find_snapshot(files.absolute(out))
    last_run = earlier.last_run().manifest if earlier else {}
    settings = for_scans(replace(settings, encoding=encoders.inherit(settings.encoding, last_run)))
    mining, encoding = settings.mining, encoders.resolve_after(settings.encoding, last_run)
    settings = replace(settings, encoding=replace(encoding, precision=settings.encoding.precision))  # as it is recorded
    make_method(mining)
    if mining.word_relation == "wordnet":
        check_wordnet(mining.wordnet)
    settings, corrections = with_corrections(settings, files.absolute(out))
    wishes = Wishes(
        listed=None if mining.vocabulary is None else read_word_list(mining.vocabulary, settings.reading.encoding),
        keep=read_word_options(mining.keep, settings.reading.encoding),
        drop=read_word_options(mining.drop, settings.reading.encoding),
        confirmed=sorted({correction.keyword for correction in corrections if correction.is_right}),
        literal=encoding.finds_words,
    )
    inputs = find_inputs({"reference": reference, "targets": targets}, settings)
    return run_job(
        "run", out, inputs, settings, beam_args, progress, lambda job: _Run(job, wishes, encoding, corrections).steps()
    )


class _Run:
    def __init__(self, job: Job, wishes: Wishes, encoding: EncoderSettings, corrections: list[Correction]) -> None:
        check_rows = functools.partial(_check_rows, job, wishes=wishes, encoding=encoding)
        self._job, self._ingest = job, Ingest(job, encoding, check_rows)
        self._fitting = Fitting(self._ingest, wishes)
        self._tagging = Tagging(self._ingest, self._fitting, corrections)

    def steps(self) -> list[Callable[[], object]]:
        return [*self._ingest.steps(), *self._fitting.steps(), *self._tagging.steps(), self.draft]

    def draft(self) -> None:
        audit, tagged = self._fitting.audit, total_rows(self._ingest.result.pooled.tagged)
        self._job.counts |= {"tagged_images": tagged, "tags": dict(audit.summed("verdicts"))}
        tables = {"tag_audit": audit.pieces("tag_audit")}
        self._job.draft = self._tagging.draft(tables, {"index": self._fitting.index.facts})


def _check_rows(job: Job, rows: Rows, wishes: Wishes, encoding: EncoderSettings) -> None:
    """Refuses rows that leave nothing to learn from, or that have lost their tags since the last run."""
    (name, parts), mining = job.inputs["reference"], job.settings.mining
    if encoding.finds_words:
        facts = {"has_vectors": rows.length, "has_tags": rows.tagged, "has_exemplars": mining.exemplars}
        check_scans(wishes.listed, encoding, **{key: bool(fact) for key, fact in facts.items()})
    if rows.tagged or encoding.finds_words:
        return
    if rows.length or not encoders.reads_words(encoding) or (wishes.listed is None and mining.method != "auto"):
        ways = ["--folder-tags, to use the names of its subfolders"] if count_subfolders(parts) else []
        ways.append("a manifest that has some as the reference, and these images as --targets")
        ways += [] if rows.length else ["--encoder siglip and --method auto, which need none"]
        raise InputError(f"{name} has no tags or captions: give {'; or give '.join(ways)}")
    if job.earlier and not job.settings.running.allow_shrink:
        check_tags_remain(name, job.earlier.last_run())
