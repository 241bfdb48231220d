"""Encoders by name. Each is a module with `identity(settings)` and `load(settings)`."""

import functools
import importlib
import platform
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import ModuleType

import numpy as np

from ..features.encoders import runtime
from ..features.encoders.crops import Cropping
from ..features.encoders.encoder import Encoded, Encoder
from ..features.encoders.settings import EncoderSettings
from ..store.errors import InputError
from ..store.files import absolute
from ..store.images import unit

ENCODERS = {  # name: module
    "dinov2": "features.encoders.dinov2",
    "siglip": "features.encoders.siglip",
    "classic": "features.encoders.classic",
    "regions": "features.encoders.regions",
    "words": "scans.encoder",
}
# By the encoder's module: a module with `encode(settings, words)`.
TEXT_TOWERS = {ENCODERS["siglip"]: "features.encoders.siglip_text"}

_loading = threading.Lock()


@dataclass(frozen=True)
class Joined:
    """Several encoders' vectors side by side, each of unit length so that they weigh the same."""

    parts: Sequence[Encoder]

    def encode(self, files: Sequence[bytes]) -> Encoded:
        results = [part.encode(files) for part in self.parts]
        regions = next((result.regions for result in results if result.regions is not None), None)
        return Encoded(np.hstack([unit(result.vectors) for result in results]), regions)


def resolve(settings: EncoderSettings) -> EncoderSettings:
    """Check the settings, and fix all that depends on this machine, so that every worker computes the same."""
    settings = replace(
        settings,
        encoder=absolute(settings.encoder) if _is_onnx(settings) else "+".join(_names(settings)),
        weights=settings.weights and absolute(settings.weights),
        precision=_precision(settings.precision),
    )
    identity(settings)  # each encoder checks its own files
    return settings


def identity(settings: EncoderSettings) -> str:
    """Text that changes whenever the vectors would."""
    parts = [_module(name).identity(settings) for name in _module_names(settings)]
    return " + ".join(parts) + (" with crops" if settings.crops else "")


def load(settings: EncoderSettings) -> Encoder:
    parts = [_part(name, settings) for name in _module_names(settings)]
    encoder = parts[0] if len(parts) == 1 else Joined(parts)
    return Cropping(encoder) if settings.crops else encoder


def download(settings: EncoderSettings) -> None:
    """Get every file that the encoder will need from the model hub."""
    for name in _module_names(settings):
        if checkpoint := getattr(_module(name), "CHECKPOINT", None):
            checkpoint.file(settings)
        if name in TEXT_TOWERS:
            _module(TEXT_TOWERS[name]).tokenizer(settings)


def reads_words(settings: EncoderSettings) -> bool:
    return not TEXT_TOWERS.keys().isdisjoint(_module_names(settings))


def encode_text(settings: EncoderSettings, words: Sequence[str]) -> np.ndarray | None:
    """(words, dimensions) unit vectors in the space of the image vectors, or None without a text tower."""
    if not reads_words(settings):
        return None
    return np.hstack(
        [
            _module(TEXT_TOWERS[name]).encode(settings, words)
            if name in TEXT_TOWERS
            else np.zeros((len(words), _part(name, settings).encode([]).vectors.shape[1]), np.float32)
            for name in _module_names(settings)
        ]
    )


def _is_onnx(settings: EncoderSettings) -> bool:
    return settings.encoder.lower().endswith(".onnx")


def _names(settings: EncoderSettings) -> list[str]:
    names = sorted({name.strip().lower() for name in settings.encoder.split("+")})
    for name in names:
        if name not in ENCODERS:
            raise InputError(f"unknown encoder {name!r}: use {', '.join(ENCODERS)}, NAME+NAME or FILE.onnx")
    if "words" in names and (len(names) > 1 or settings.crops):
        raise InputError("--encoder words cannot be joined with another encoder or with --crops")
    return names


def _module_names(settings: EncoderSettings) -> list[str]:
    return ["features.encoders.onnx_file"] if _is_onnx(settings) else [ENCODERS[name] for name in _names(settings)]


def _module(name: str) -> ModuleType:
    return importlib.import_module(f"..{name}", __package__)


def _precision(wanted: str) -> str:
    if wanted == "auto":  # OpenVINO's 8-bit matrix products are made for x86
        return "int8" if platform.machine().lower() in ("x86_64", "amd64") else "fp32"
    return "fp32" if wanted == "bf16" and not runtime.has_bf16() else wanted


def _part(name: str, settings: EncoderSettings) -> Encoder:
    with _loading:
        module = _module(name)
        return _load_once(module, settings, module.identity(settings))


@functools.lru_cache(maxsize=4)
def _load_once(module: ModuleType, settings: EncoderSettings, _identity: str) -> Encoder:
    """The identity is in the key because a worker may outlive a change to a file that the settings name."""
    return module.load(settings)
