"""Holds the steps that fit a model to the reference's vectors and tags."""

import math
from collections.abc import Callable
from dataclasses import replace

from ..mining.reverse import SAMPLE_REGIONS
from ..mining.vocabulary.words import Wishes
from ..model import encoders
from ..model.folder import ModelFiles
from ..store.errors import InputError
from ..store.shards import LAST_KEY, Piece, Shard, shard_count, total_rows
from .engine.stage import Outputs
from .indexing import Indexing
from .ingest import Ingest
from .stages.fit.audit import AuditTags
from .stages.fit.exemplars import replace_exemplars
from .stages.fit.head import FitHead
from .stages.fit.method import FitMethod, TrainCentres
from .stages.fit.reference_rows import choose_reference
from .stages.fit.render import render_keywords
from .stages.fit.vocabulary import ChooseVocabulary
from .stages.fit.words import CorrelateWords, SurveyWords
from .stages.tag.prepare import prepare_targets

_HEAD_TASK_BYTES = 256 << 20
_STRAY_IMAGES, _STRAY_SHARE = 100, 0.5  # a folder with fewer tagged photos than both gets the everyday words


class Fitting:
    """Fits a `model` to the reference, prepares the `targets` for it, and audits the reference's tags with it.

    Only the method `reverse`, which clusters the targets, is fitted to those too.
    """

    def __init__(self, ingest: Ingest, wishes: Wishes) -> None:
        self._ingest, self._wishes, self._executor, self._settings = ingest, wishes, ingest.executor, ingest.settings
        self.index = Indexing(self._executor, self._settings.indexing, not self._settings.encoding.finds_words)
        self.targets, self.audit = Outputs(), Outputs()

    def steps(self) -> list[Callable[[], object]]:
        return [
            *(self.count_words, self.train_index, self.index.fill_index, self.index.measure_recall),
            *(self.fit_head, self.survey_words),
            *([self.replace_exemplars] if self._settings.mining.exemplars else []),
            *([self.render_keywords] if self._settings.encoding.finds_words else []),
            *(self.correlate_words, self.prepare_targets, self.cluster, self.fit_method, self.audit_tags),
        ]

    def count_words(self) -> None:
        executor, settings, images = self._executor, self._settings, self._ingest.result
        is_untagged = (not images.has_tags or self._has_stray_tags()) and not settings.encoding.finds_words
        self._wishes = replace(self._wishes, built_in=is_untagged and self._wishes.listed is None)
        self._encoding = images.encoding
        self._rows = choose_reference(
            executor.work, images.pooled, images.vectors, images.identity, settings.mining.method
        )
        reader = images.encoding if images.encoding and encoders.reads_words(images.encoding) else None
        stage = ChooseVocabulary(executor.work, self._rows, self._wishes, reader)
        self._chosen = executor.submit(stage, executor.spans(self._rows.size, 500_000))

    def _has_stray_tags(self) -> bool:
        """Tells whether a folder's only tags are those that a few photos happen to carry, in a run that needs none.

        Their words would be the whole vocabulary, and every other photo would get them.
        """
        ingest, encoding = self._ingest, self._ingest.result.encoding
        is_folder = all(part.format == "images" for part in ingest.job.inputs["reference"][1])
        needs_none = encoding is not None and encoders.reads_words(encoding) and self._settings.mining.method == "auto"
        few = min(_STRAY_IMAGES, _STRAY_SHARE * ingest.catalog.statuses["reference"]["ok"])
        return is_folder and needs_none and total_rows(ingest.result.pooled.tagged) < few

    def train_index(self) -> None:
        if not (words := self._chosen.facts["words"]):
            raise InputError(
                "the reference's readable images have no usable tags in common: there is nothing to learn from"
            )
        self._vocabulary = self._chosen.piece("vocabulary")
        self.index.train(self._rows, self._vocabulary, words)

    def fit_head(self) -> None:
        executor, pieces = self._executor, self.index.reference.images
        tasks = min(len(pieces), shard_count(sum(piece.size for piece in pieces), _HEAD_TASK_BYTES, executor.workers))
        stage = FitHead(executor.work, self.index.reference, self._vocabulary, self.index.counts)
        self._head = executor.submit(stage, [tuple(pieces[first::tasks]) for first in range(tasks)], self._rows.size)

    def survey_words(self) -> None:
        executor, index, size = self._executor, self.index, self._rows.size
        stage = SurveyWords(
            executor.work, index.reference, self._vocabulary, index.counts, self._head.piece("head"), self._encoding
        )
        self._surveyed = self._described = executor.submit(stage, executor.shards(size, 32_768), size)

    @property
    def _words(self) -> Piece:
        """Returns the words with their head, text and exemplars, as the last step to change them left them."""
        return self._described.piece("words")

    def replace_exemplars(self) -> None:
        trained = self.index.reference.trained
        self._described = replace_exemplars(self._executor, self._words, trained, self._encoding, self._settings)

    def render_keywords(self) -> None:
        assert self._encoding
        self._described = render_keywords(self._executor, self._words, self._encoding, self._wishes.listed is not None)

    def correlate_words(self) -> None:
        if self._wishes.listed and len(self._unseen) == self._surveyed.facts["indexed"]:
            listed = self._settings.mining.vocabulary
            reader = "siglip" if self._chosen.facts["english"] else "siglip2"
            raise InputError(f"no reference image carries a word of {listed}; --encoder {reader} can do without")
        executor, words = self._executor, self.index.reference.words
        # Each block reads all of the reference's tags, so their number must not grow with the reference.
        step = math.ceil(words / shard_count(words, 4000, executor.workers, least=1000))
        blocks = [range(first, min(first + step, words)) for first in range(0, words, step)]
        stage = CorrelateWords(executor.work, self.index.reference, self._words)
        self._correlated = executor.submit(stage, blocks, words)

    @property
    def _unseen(self) -> list[str]:
        return [] if self._wishes.literal or self._settings.mining.exemplars else self._surveyed.facts["unseen"]

    def prepare_targets(self) -> None:
        self.targets = prepare_targets(
            self._executor,
            self._ingest.result.pooled.targets,
            self._ingest.result.vectors,
            self._vocabulary,
            self.index.reference.trained,
        )

    def cluster(self) -> None:
        executor, reference, self._clustered = self._executor, self.index.reference, self.targets.pieces("targets")
        self._cluster_shards = executor.shards(sum(piece.size for piece in self._clustered), 32 << 20)
        if self._settings.mining.method != "reverse":  # the others only ask which clusters are empty: a sample tells
            self._clustered = list(reference.images)
            self._cluster_shards = [Shard(0, LAST_KEY // math.ceil(self._rows.size / SAMPLE_REGIONS))]
        self._centres = executor.submit(TrainCentres(executor.work, self._clustered), [reference.words])

    def fit_method(self) -> None:
        stage = FitMethod(
            self._executor.work,
            self._clustered,
            self._centres.piece("centres"),
            self.index.reference,
            self._words,
            self._correlated.pieces("correlations"),
            self._settings.mining,
        )
        self._fitted = self._executor.submit(stage, self._cluster_shards)

    @property
    def model(self) -> ModelFiles:
        settings, encoding, wishes, surveyed = self._settings, self._encoding, self._wishes, self._surveyed.facts
        dropped = {} if wishes.literal else surveyed["dropped"]
        vocabulary = {
            "words": self.index.reference.words,
            "indexed": surveyed["indexed"],
            "listed": None if wishes.listed is None else surveyed["asked"],
            "built_in": wishes.built_in,
            **{name: self._chosen.facts[name] for name in ("languages", "english")},
            "unseen": self._unseen,
            "dropped": list(dropped),
            "reasons": dropped,
        }
        return ModelFiles(
            reference=self.index.reference,
            vocabulary=self._vocabulary,
            words=self._words,
            correlations=self._correlated.pieces("correlations"),
            correlation_table=self._correlated.pieces("word_correlations"),
            fitted=self._fitted.piece("fitted"),
            settings=settings.mining,
            encoder=encoders.identity(encoding) if encoding else self._ingest.result.identity,
            encoding=encoding and replace(encoding, font=(), boxes=None),
            pictures=settings.pictures,
            facts={"method": {"name": settings.mining.method, **self._fitted.facts}, "vocabulary": vocabulary},
        )

    def audit_tags(self) -> None:
        executor, tagged = self._executor, self._ingest.result.pooled.tagged
        count = total_rows(tagged)
        self.audit = executor.submit(
            AuditTags(executor.work, tagged, self.model), executor.shards(count, 32_768), count
        )
