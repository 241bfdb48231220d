"""What the job has learnt, as files, and opened once for each process that needs it. Does not import Beam."""

from dataclasses import dataclass, replace

from scipy import sparse

from ..features.encoders.settings import EncoderSettings
from ..index.reference import Effort, ReferenceFiles, ShardedReference
from ..mining.method import Clusters, Context, Fitted, TextVectors, Words
from ..mining.settings import MiningSettings
from ..model.wordnet import with_wordnet
from ..store.errors import InputError
from ..store.objects import read_object
from ..store.process import open_once
from ..store.shards import Piece
from ..store.snapshot import Snapshot
from ..store.work import Work


def open_reference(stored: ReferenceFiles) -> ShardedReference:
    reference = open_once("reference", replace(stored, effort=Effort()), lambda: ShardedReference(stored))
    reference.stored = stored  # the same files, perhaps with their search now tuned
    return reference


def open_described(work: Work, words: Piece) -> Words:
    """The words before they are correlated."""
    return open_once("described", words, lambda: read_object(work, words, [Words, TextVectors]))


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

    def open(self, work: Work) -> tuple[Context, Fitted]:
        clusters, fitted = open_once("fitted", self.fitted, lambda: read_object(work, self.fitted, [Clusters, Fitted]))
        words = open_words(work, self.words, self.correlations, self.settings)
        return Context(open_reference(self.reference), words, clusters, self.settings), fitted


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
        return work, read_object(work, Piece(work.at(snapshot.manifest["searchable"]), 0), classes)
    except FileNotFoundError:
        raise InputError(f"this needs {snapshot.out}/work, which is gone: run the job again") from None
