"""Opens a snapshot's model and its targets' vectors, for `search`, `why`, `query --image` and the report."""

from dataclasses import dataclass

from ..index.targets import TargetIndex
from ..mining.method import Context
from ..store.errors import InputError
from ..store.process import open_once
from ..store.shards import Piece, named_piece
from ..store.snapshot import Snapshot
from ..store.work import Work, read_data
from . import format_1
from .folder import ModelFiles, model_of
from .matching import on_device
from .model import Model, open_model


@dataclass(frozen=True)
class Published:
    files: ModelFiles
    targets: list[Piece]  # as the method saw them, with their ids
    is_format_1: bool
    indexes: list[Piece]  # the shards of the targets' index; older snapshots have none

    def target_index(self) -> TargetIndex:
        return TargetIndex(self.targets, self.indexes, self.files.reference.memory_gb)

    def model(self) -> Model:
        if self.is_format_1:
            return open_once("model", self.files, lambda: format_1.read_model(self.files))
        return open_model(self.files)

    def context(self) -> Context:
        """Returns the model's context, without the refit that format 1 needs for tagging."""
        return format_1.read_context(self.files) if self.is_format_1 else self.model().context


def open_published(snapshot: Snapshot) -> Published:
    work = Work(snapshot.out)
    snapshot.locations("keyword_index")  # refuses a crawl, which has no such table
    try:
        searchable = read_data(Piece(work.at(snapshot.manifest["searchable"]), 0))
    except FileNotFoundError:
        raise InputError(f"this needs {snapshot.out}/work, which is gone: run the job again") from None
    is_format_1 = snapshot.manifest["format_version"] == 1
    stored = format_1.model_files(snapshot, searchable) if is_format_1 else model_of(snapshot)
    targets, indexes = (
        [named_piece(name, work.folder) for name in searchable.get(kind, [])] for kind in ("targets", "target_index")
    )
    # For one picture or text, a GPU takes longer to start than a CPU takes to finish.
    return Published(on_device(stored, "cpu"), targets, is_format_1, indexes)
