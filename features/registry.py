"""Encoders by name. Each is a module with `identity(settings)` and `load(settings)`, and perhaps `encode_text`."""

import functools
import importlib
import os
import platform
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import ModuleType

import numpy as np

from ..store.errors import InputError
from ..store.images import unit
from . import runtime
from .encoder import Encoded, Encoder
from .settings import EncoderSettings

ENCODERS = {  # name: module
    "dinov2": "dinov2",
    "siglip": "siglip",
    "classic": "classic",
    "regions": "regions",
}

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
        encoder=_absolute(settings.encoder) if _is_onnx(settings) else "+".join(_names(settings)),
        weights=settings.weights and _absolute(settings.weights),
        precision=_precision(settings.precision),
    )
    identity(settings)  # each encoder checks its own files
    return settings


def identity(settings: EncoderSettings) -> str:
    """Text that changes whenever the vectors would."""
    return " + ".join(module.identity(settings) for module in _modules(settings))


def load(settings: EncoderSettings) -> Encoder:
    parts = _parts(settings)
    return parts[0] if len(parts) == 1 else Joined(parts)


def encode_text(settings: EncoderSettings, words: Sequence[str]) -> np.ndarray | None:
    """(words, dimensions) unit vectors in the space of the image vectors, or None without a text tower."""
    modules = _modules(settings)
    if not any(hasattr(module, "encode_text") for module in modules):
        return None
    return np.hstack(
        [
            module.encode_text(settings, words)
            if hasattr(module, "encode_text")
            else np.zeros((len(words), _part(module, settings).encode([]).vectors.shape[1]), np.float32)
            for module in modules
        ]
    )


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


def _is_onnx(settings: EncoderSettings) -> bool:
    return settings.encoder.lower().endswith(".onnx")


def _names(settings: EncoderSettings) -> list[str]:
    names = sorted({name.strip().lower() for name in settings.encoder.split("+")})
    for name in names:
        if name not in ENCODERS:
            raise InputError(f"unknown encoder {name!r}: use {', '.join(ENCODERS)}, NAME+NAME or FILE.onnx")
    return names


def _modules(settings: EncoderSettings) -> list[ModuleType]:
    names = ["onnx_file"] if _is_onnx(settings) else [ENCODERS[name] for name in _names(settings)]
    return [importlib.import_module(f".{name}", __package__) for name in names]


def _precision(wanted: str) -> str:
    if wanted == "auto":  # OpenVINO's 8-bit matrix products are made for x86
        return "int8" if platform.machine().lower() in ("x86_64", "amd64") else "fp32"
    return "fp32" if wanted == "bf16" and not runtime.has_bf16() else wanted


def _parts(settings: EncoderSettings) -> list[Encoder]:
    return [_part(module, settings) for module in _modules(settings)]


def _part(module: ModuleType, settings: EncoderSettings) -> Encoder:
    with _loading:
        return _load_once(module, settings, module.identity(settings))


@functools.lru_cache(maxsize=4)
def _load_once(module: ModuleType, settings: EncoderSettings, _identity: str) -> Encoder:
    """The identity is in the key because a worker may outlive a change to a file that the settings name."""
    return module.load(settings)
