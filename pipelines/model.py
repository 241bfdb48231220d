"""What the job has learnt, as files, and opened once for each process that needs it. Does not import Beam."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ..features.encoders.settings import EncoderSettings
from ..index.reference import Effort, ReferenceFiles, ShardedReference
from ..mining.head import Head, Sums, head_words
from ..mining.method import Clusters, Context, Fitted, Words, WordVectors
from ..mining.registry import make_method
from ..mining.settings import MiningSettings
from ..model.encoders import as_stored
from ..model.wordnet import with_wordnet
from ..store.columns import images_of
from ..store.errors import InputError
from ..store.objects import read_object
from ..store.process import open_once
from ..store.shards import Piece, read_shard
from ..store.snapshot import Snapshot
from ..store.work import Work


def open_reference(stored: ReferenceFiles) -> ShardedReference:
    reference = open_once("reference", replace(stored, effort=Effort()), lambda: ShardedReference(stored))
    reference.stored = stored  # the same files, perhaps with their search now tuned
    return reference


def open_described(work: Work, words: Piece) -> Words:
    """The words before they are correlated."""
    return open_once("described", words, lambda: read_object(work, words, [Words, WordVectors, Head]))


def open_words(work: Work, words: Piece, correlations: list[Piece], settings: MiningSettings) -> Words:
    def make() -> Words:
        blocks = [read_object(work, piece) for piece in correlations]
        matrices = {name: sparse.vstack([block[name] for block in blocks], "csr") for name in blocks[0]}
        return with_wordnet(replace(open_described(work, words), **matrices), settings)

    return open_once("words", (words, correlations, settings), make)


@dataclass(frozen=True)
class Model:
    reference: ReferenceFiles
    words: Piece
    correlations: list[Piece]
    fitted: Piece  # the clusters, and what the method fitted
    settings: MiningSettings

    def context(self, work: Work) -> Context:
        words = open_words(work, self.words, self.correlations, self.settings)
        return Context(open_reference(self.reference), words, self._fitted(work)[0], self.settings)

    def open(
        self, work: Work, read: Callable[[Context], WordVectors | None] = lambda _: None
    ) -> tuple[Context, Fitted]:
        """An `auto` of format 1 has no head, so it is fitted anew in memory, with the words that `read` gives."""
        context = self.context(work)
        if context.words.head is not None or self.settings.method != "auto":
            return context, self._fitted(work)[1]
        words, fitted = open_once("refitted", self.fitted, lambda: self._refitted(context, read(context)))
        return replace(context, words=words), fitted

    def _fitted(self, work: Work) -> tuple[Clusters, Fitted]:
        return open_once("fitted", self.fitted, lambda: read_object(work, self.fitted, [Clusters, Fitted]))

    def _refitted(self, context: Context, text: WordVectors | None) -> tuple[Words, Fitted]:
        known = head_words(np.where(context.words.indexed, context.words.counts, 0), self.reference.words)
        shards = (images_of(read_shard([piece]), self.reference.words) for piece in self.reference.images)
        words = replace(
            context.words, head=Head.fit(Sums.total(Sums.of(own, known) for own in shards), known), text=text
        )
        return words, make_method(self.settings).fit(replace(context, words=words))


@dataclass(frozen=True)
class Searchable:
    """What is needed to treat one more image as the job treated its targets."""

    model: Model
    targets: list[Piece]
    trained: Piece  # holds the `mean` that vectors are centred on
    encoding: EncoderSettings | None  # None if the vectors came from an `embedding` column


def open_searchable(snapshot: Snapshot) -> tuple[Work, Searchable]:
    work = Work(snapshot.out)
    snapshot.locations("keyword_index")
    classes = [Searchable, Model, ReferenceFiles, Effort, MiningSettings, EncoderSettings]
    try:
        found: Searchable = read_object(work, Piece(work.at(snapshot.manifest["searchable"]), 0), classes)
    except FileNotFoundError:
        raise InputError(f"this needs {snapshot.out}/work, which is gone: run the job again") from None
    return work, replace(
        found, encoding=found.encoding and as_stored(found.encoding, snapshot.manifest["format_version"])
    )
