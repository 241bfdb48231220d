"""Finds a network's files: its publisher's at a pinned revision, or those in a folder that the user names."""

import functools
import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from ...store.errors import InputError
from ...store.files import stamp
from .graphs import runtime
from .graphs.transformer import Graph, Node
from .hub import download
from .settings import EncoderSettings

WEIGHTS = "model.safetensors"
TABLES = Path(__file__).with_name("tables")  # what scripts/tables/ measured of the published weights


def file_hash(path: Path) -> str:
    try:
        return _hash(path, stamp(str(path)))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


@functools.cache
def _hash(path: Path, _stamp: str) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def ranges_file(tower: str) -> Path:
    return TABLES / f"{tower}-ranges.npz"


class Weights(Mapping[str, np.ndarray]):
    """Maps names to the tensors of a safetensors file.

    It reads a tensor when it is asked for, so that a whole network is never in memory as floats.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        with safe_open(path, "numpy") as file:
            self._names = list(file.keys())

    def __getitem__(self, name: str) -> np.ndarray:
        with safe_open(self._path, "numpy") as file:
            return file.get_tensor(name).astype(np.float32, copy=False)

    def rows(self, name: str, numbers: Sequence[int]) -> np.ndarray:
        """Returns some rows of a tensor, without reading the others."""
        with safe_open(self._path, "numpy") as file:
            table = file.get_slice(name)
            read = {number: table[number : number + 1] for number in set(numbers)}
        return np.concatenate([read[number] for number in numbers])

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def layers(self, stem: str) -> list[str]:
        """Returns the names of the numbered layers under `stem`, in order."""
        numbers = {int(name[len(stem) + 1 :].partition(".")[0]) for name in self if name.startswith(f"{stem}.")}
        return [f"{stem}.{number}" for number in sorted(numbers)]


@dataclass(frozen=True)
class Checkpoint:
    """Identifies a published network at a pinned revision, and compiles it."""

    name: str
    repository: str
    revision: str
    sha256: str  # of the weights at that revision

    def weights_hash(self, settings: EncoderSettings) -> str:
        return file_hash(self.file(settings)) if settings.weights else self.sha256

    def is_published(self, settings: EncoderSettings) -> bool:
        return self.weights_hash(settings) == self.sha256

    def precision(self, settings: EncoderSettings) -> str:
        """Returns the precision to run at.

        The ranges that int8 needs are known only for the published weights, so others fall back to fp32.
        """
        unmeasured = settings.precision == "int8" and not self.is_published(settings)
        return "fp32" if unmeasured else settings.precision

    def identity(self, settings: EncoderSettings, tower: str) -> str:
        precision = self.precision(settings)
        ranges = f" ranges={file_hash(ranges_file(tower))[:6]}" if precision == "int8" else ""
        return f"{tower} weights={self.weights_hash(settings)[:12]} {precision}{ranges}"

    def network(
        self,
        settings: EncoderSettings,
        tower: str,
        identity: str,
        build: Callable[[Graph, Weights], Node],
        batch: int = 1,
    ) -> runtime.Network:
        precision = self.precision(settings)
        if precision == "int8" and not runtime.has_int8():
            precision = "fp32"  # whose vectors mix with those of 8 bits, as a GPU's do

        def model() -> object:
            path = self.checked_file(settings)
            graph = Graph(dict(np.load(ranges_file(tower))) if precision == "int8" else {}, batch)
            try:
                return graph.model(build(graph, Weights(path)))
            except (SafetensorError, ValueError, TypeError, RuntimeError) as error:
                raise InputError(f"{path} is not a {self.name} network: {runtime.cause(error)}") from error

        return runtime.compile_once(f"{identity} batch={batch}", model, precision)

    def checked_file(self, settings: EncoderSettings) -> Path:
        path = self.file(settings)
        if file_hash(path) != self.weights_hash(settings):
            raise InputError(f"{path.resolve()} is damaged: delete it and run again")
        return path

    def file(self, settings: EncoderSettings, name: str = WEIGHTS) -> Path:
        if not settings.weights:
            return download(self.repository, self.revision, name)
        for folder in (Path(settings.weights, self.name), Path(settings.weights)):
            if (folder / name).is_file():
                return folder / name
        raise InputError(f"no {name} for {self.name} in {settings.weights}")
