"""A network's files: its publisher's at a pinned revision, or those in a folder that the user names."""

import functools
import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from ..store.errors import InputError
from ..store.files import stamp
from .settings import EncoderSettings

WEIGHTS = "model.safetensors"


def file_hash(path: Path) -> str:
    try:
        return _hash(path, stamp(str(path)))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


@functools.cache
def _hash(path: Path, _stamp: str) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@dataclass(frozen=True)
class Checkpoint:
    name: str
    repository: str
    revision: str
    sha256: str  # of the weights at that revision

    def weights_hash(self, settings: EncoderSettings) -> str:
        return file_hash(self.file(settings)) if settings.weights else self.sha256

    def precision(self, settings: EncoderSettings) -> str:
        """The ranges that 8-bit arithmetic needs are known for the published weights alone."""
        unmeasured = settings.precision == "int8" and self.weights_hash(settings) != self.sha256
        return "fp32" if unmeasured else settings.precision

    def identity(self, settings: EncoderSettings) -> str:
        return f"{self.name} weights={self.weights_hash(settings)[:12]} {self.precision(settings)}"

    def file(self, settings: EncoderSettings, name: str = WEIGHTS) -> Path:
        if not settings.weights:
            return self._download(name)
        for folder in (Path(settings.weights, self.name), Path(settings.weights)):
            if (folder / name).is_file():
                return folder / name
        raise InputError(f"no {name} for {self.name} in {settings.weights}")

    def _download(self, name: str) -> Path:
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        from huggingface_hub import constants, hf_hub_download

        constants.HF_HUB_DISABLE_TELEMETRY = True  # in case the library was imported before
        try:
            return Path(hf_hub_download(self.repository, name, revision=self.revision))
        except Exception as error:
            raise InputError(f"cannot download {self.repository}: {error}") from error
