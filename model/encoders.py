"""Finds and loads encoders by name.

Each is a module with `identity(settings)` and `load(settings)`, and perhaps `check(settings)`.
"""

import functools
import importlib
import platform
import re
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from types import ModuleType
from typing import Any

import numpy as np

from ..features.encoders import runtime, siglip_text
from ..features.encoders.crops import Cropping
from ..features.encoders.encoder import Encoded, Encoder
from ..features.encoders.settings import EncoderSettings
from ..store.errors import InputError, RunError
from ..store.files import absolute
from ..store.images import unit

ENCODERS = {  # name: module
    "dinov2": "features.encoders.dinov2",
    "siglip": "features.encoders.siglip",
    "siglip2": "features.encoders.siglip2",
    "classic": "features.encoders.classic",
    "regions": "features.encoders.regions",
    "words": "scans.encoder",
}
_ONNX = "features.encoders.onnx_file"

_loading = threading.Lock()


@dataclass(frozen=True)
class Joined:
    """Puts several encoders' vectors side by side, each of unit length so that they weigh the same."""

    parts: Sequence[Encoder]

    def encode(self, files: Sequence[bytes]) -> Encoded:
        results = [part.encode(files) for part in self.parts]
        regions = next((result.regions for result in results if result.regions is not None), None)
        return Encoded(np.hstack([unit(result.vectors) for result in results]), regions)


@dataclass(frozen=True)
class _Part:
    """Stands for one of the encoders that the settings join."""

    name: str
    settings: EncoderSettings

    @property
    def module(self) -> ModuleType:
        return _module(ENCODERS.get(self.name, _ONNX))

    def load(self) -> Encoder:
        with _loading:
            return _load_once(self.module, self.settings, self.module.identity(self.settings))


def inherit(settings: EncoderSettings, manifest: Mapping[str, Any]) -> EncoderSettings:
    """Returns the settings with an earlier run's encoder if they name none, and with its options that are not given."""
    if manifest.get("encoder", "embedding").startswith("embedding"):
        return settings
    stored = {field.name: manifest["settings"][field.name] for field in fields(settings)}
    earlier = as_stored(EncoderSettings(**{**stored, "font": tuple(stored["font"])}), manifest["format_version"])
    if settings.encoder is None:
        given = {name: value for name, value in vars(settings).items() if value != getattr(EncoderSettings, name)}
        return replace(earlier, **given)
    is_same = [part.name for part in _parts(settings)] == [part.name for part in _parts(earlier)]
    return (
        replace(settings, encoder=earlier.encoder)
        if is_same and re.fullmatch(r"[\w +]+", settings.encoder)
        else settings
    )


def as_stored(settings: EncoderSettings, format_version: int) -> EncoderSettings:
    """Returns stored settings as this version would write them: in format 1, SigLIP's own size is 224 px."""
    if format_version > 1 or settings.image_size or _is_onnx(settings):
        return settings
    return replace(settings, encoder=re.sub("(?i)siglip", "siglip@224", settings.encoder or ""))


def resolve(settings: EncoderSettings) -> EncoderSettings:
    """Checks the settings, and pins all that depends on this machine, so that every worker computes the same."""
    settings = replace(
        settings,
        encoder=absolute(settings.encoder or "") if _is_onnx(settings) else "+".join(_names(settings)),
        weights=settings.weights and absolute(settings.weights),
        precision=_precision(settings.precision),
    )
    for part in _parts(settings):
        if check := getattr(part.module, "check", None):
            check(part.settings)
    identity(settings)  # each encoder checks its own files
    return settings


def identity(settings: EncoderSettings) -> str:
    """Returns text that changes whenever the vectors would."""
    parts = [part.module.identity(part.settings) for part in _parts(settings)]
    return " + ".join(parts) + (" with crops" if settings.crops else "")


def load(settings: EncoderSettings) -> Encoder:
    parts = [part.load() for part in _parts(settings)]
    encoder = parts[0] if len(parts) == 1 else Joined(parts)
    return Cropping(encoder) if settings.crops else encoder


def download(settings: EncoderSettings) -> None:
    """Gets every file that the encoder will need from the model hub."""
    for part in _parts(settings):
        if checkpoint := getattr(part.module, "CHECKPOINT", None):
            checkpoint.file(settings)
    if tower := text_tower(settings):
        siglip_text.load_tokenizer(tower.checkpoint, settings)


def text_tower(settings: EncoderSettings) -> siglip_text.TextTower | None:
    return next((siglip_text.TOWERS[part.name] for part in _parts(settings) if part.name in siglip_text.TOWERS), None)


def reads_words(settings: EncoderSettings) -> bool:
    return text_tower(settings) is not None


def encode_text(settings: EncoderSettings, words: Sequence[str]) -> np.ndarray | None:
    """Returns (words, dimensions) unit vectors in the space of the image vectors, or None without a text tower.

    They have zeros where the values of any other joined encoder go.
    """
    if not (tower := text_tower(settings)):
        return None
    read = tower.encode(settings, words)
    widths = (
        None if part.name in siglip_text.TOWERS else part.load().encode([]).vectors.shape[1]
        for part in _parts(settings)
    )
    return np.hstack([read if width is None else np.zeros((len(read), width), np.float32) for width in widths])


def not_finite(settings: EncoderSettings) -> RunError:
    return RunError(f"the encoder {settings.encoder} gave a vector with NaN or an infinite value")


def _is_onnx(settings: EncoderSettings) -> bool:
    return (settings.encoder or "").lower().endswith(".onnx")


def _default(settings: EncoderSettings) -> str:
    """Returns the default encoder's name: SigLIP, unless it cannot work at the size that was asked for."""
    size = settings.image_size
    return "siglip" if size is None or size in _module(ENCODERS["siglip"]).SIZES else "dinov2"


def _names(settings: EncoderSettings) -> list[str]:
    """Returns the sorted names of the encoders. A name may end in a size of its own, as `siglip@224` does."""
    named = _default(settings) if settings.encoder is None else settings.encoder
    names = sorted({name.strip().lower() for name in named.split("+")})
    for name in names:
        if re.sub(r"^(dinov2|siglip2?)@[1-9]\d\d$", r"\1", name) not in ENCODERS:
            raise InputError(f"unknown encoder {name!r}: use {', '.join(ENCODERS)}, NAME+NAME or FILE.onnx")
    if "words" in names and (len(names) > 1 or settings.crops):
        raise InputError("--encoder words cannot be joined with another encoder or with --crops")
    if sum(name.partition("@")[0] in siglip_text.TOWERS for name in names) > 1:
        raise InputError(f"--encoder {named} joins two text towers: give one of them")
    return names


def _parts(settings: EncoderSettings) -> list[_Part]:
    if _is_onnx(settings):
        return [_Part("onnx", settings)]
    named = (name.partition("@") for name in _names(settings))
    return [
        _Part(name, replace(settings, image_size=settings.image_size or int(px or 0) or None)) for name, _, px in named
    ]


def _module(name: str) -> ModuleType:
    return importlib.import_module(f"..{name}", __package__)


def _precision(wanted: str) -> str:
    if wanted == "auto":  # OpenVINO's 8-bit matrix products are made for x86
        return "int8" if platform.machine().lower() in ("x86_64", "amd64") else "fp32"
    return "fp32" if wanted == "bf16" and not runtime.has_bf16() else wanted


@functools.lru_cache(maxsize=4)
def _load_once(module: ModuleType, settings: EncoderSettings, _identity: str) -> Encoder:
    """Loads an encoder once a process.

    The identity is in the cache's key because a worker may outlive a change to a file that the settings name.
    """
    return module.load(settings)
