"""All the settings of a job. Importing this loads neither Beam nor a model."""

from dataclasses import dataclass, field

from ..crawl.read_settings import ReadSettings
from ..crawl.settings import FetchSettings
from ..features.picture_settings import PictureSettings
from ..features.settings import EncoderSettings
from ..index.settings import IndexSettings
from ..mining.settings import MiningSettings
from ..store.options import option


@dataclass(frozen=True)
class RunnerSettings:
    runner: str = option("DirectRunner", "the Beam runner; any other Beam option may be given too", metavar="NAME")
    workers: int | None = option(
        None,
        "how many tasks can run at once (default: a Dask cluster's threads, or else this machine's cores)",
        metavar="N",
        least=1,
    )
    keep_snapshots: int = option(2, "how many snapshots stay in OUT, the new one included", metavar="N", least=1)


@dataclass(frozen=True)
class Settings:
    mining: MiningSettings = field(default_factory=MiningSettings)
    encoding: EncoderSettings = field(default_factory=EncoderSettings)
    reading: ReadSettings = field(default_factory=ReadSettings)
    fetching: FetchSettings = field(default_factory=FetchSettings)
    pictures: PictureSettings = field(default_factory=PictureSettings)
    indexing: IndexSettings = field(default_factory=IndexSettings)
    running: RunnerSettings = field(default_factory=RunnerSettings)
