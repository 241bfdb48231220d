"""Gathers all the settings of a job. Importing this loads neither Beam nor a model."""

from dataclasses import dataclass, field, replace

from ..crawl.settings import FetchSettings
from ..features.encoders.settings import EncoderSettings
from ..features.pictures.settings import WHOLE, PictureSettings
from ..index.settings import IndexSettings
from ..mining.settings import MiningSettings
from ..sources.settings import ReadSettings
from ..store import files
from ..store.corrections import CORRECTIONS, Correction, read_corrections
from ..store.errors import InputError
from ..store.options import option


@dataclass(frozen=True)
class RunnerSettings:
    runner: str = option("DirectRunner", "the Beam runner; any other Beam option may be given too", metavar="NAME")
    workers: int | None = option(
        None,
        "how many tasks can run at once (default: what a Flink or Dask cluster has, or else this machine's cores)",
        metavar="N",
        least=1,
    )
    keep_snapshots: int = option(2, "how many snapshots stay in OUT, the new one included", metavar="N", least=1)
    allow_shrink: bool = option(False, "publish even if the same input now gives over a fifth fewer readable images")


@dataclass(frozen=True)
class ReviewSettings:
    corrections: str | None = option(
        None, "obey and learn from the corrections in this file (default: OUT/corrections.csv)", metavar="FILE"
    )


@dataclass(frozen=True)
class Settings:
    mining: MiningSettings = field(default_factory=MiningSettings)
    encoding: EncoderSettings = field(default_factory=EncoderSettings)
    reading: ReadSettings = field(default_factory=ReadSettings)
    fetching: FetchSettings = field(default_factory=FetchSettings)
    pictures: PictureSettings = field(default_factory=PictureSettings)
    indexing: IndexSettings = field(default_factory=IndexSettings)
    running: RunnerSettings = field(default_factory=RunnerSettings)
    reviewing: ReviewSettings = field(default_factory=ReviewSettings)


def with_corrections(settings: Settings, out: str) -> tuple[Settings, list[Correction]]:
    """Returns the settings as they are recorded, and the corrections that they or else the output folder hold."""
    if (typed := settings.reviewing.corrections) is None:
        return settings, read_corrections(f"{out}/{CORRECTIONS}") if files.is_folder(out) else []
    if not files.exists(location := files.absolute(typed)):
        raise InputError(f"--corrections {typed} does not exist")
    return replace(settings, reviewing=ReviewSettings(location)), read_corrections(location)


def for_scans(settings: Settings) -> Settings:
    """Returns the settings with all that `--encoder words` implies. Any other encoder's are returned as they are."""
    encoding, mining = settings.encoding, settings.mining
    if not encoding.finds_words:
        if encoding.font or encoding.boxes:
            raise InputError("--font and --boxes need --encoder words")
        return settings
    if mining.method not in ("auto", "reverse"):
        raise InputError(f"--encoder words works with --method reverse only, not {mining.method}")
    boxes = encoding.boxes and (files.absolute(encoding.boxes) if files.exists(encoding.boxes) else encoding.boxes)
    return replace(
        settings,
        mining=replace(mining, method="reverse"),
        encoding=replace(encoding, font=tuple(map(files.absolute, encoding.font)), boxes=boxes),
        pictures=replace(settings.pictures, stored_side=WHOLE),  # A scaled-down page is illegible.
    )
