"""Finds and loads encoders by name.

Each is a module with `identity(settings)` and `load(settings)`, and perhaps `check(settings)`.
"""

import functools
import importlib
import re
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from types import ModuleType
from typing import Any

import numpy as np

from ..features.encoders import devices, hub_files, hub_model, siglip_text
from ..features.encoders.crops import Cropping
from ..features.encoders.encoder import Encoded, Encoder
from ..features.encoders.graphs import runtime
from ..features.encoders.settings import EncoderSettings
from ..features.encoders.text import Tower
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
_TRANSFORMERS = ("dinov2", "siglip", "siglip2")  # their `load` takes a batch size, and pytorch/built_in.py has them too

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

    name: str  # without its size or revision
    settings: EncoderSettings  # for a hub model, their `encoder` names this part alone

    @property
    def is_from_hub(self) -> bool:
        return self.name.startswith(hub_files.PREFIX)

    @property
    def module(self) -> ModuleType:
        return hub_model if self.is_from_hub else _module(ENCODERS.get(self.name, _ONNX))

    @property
    def can_use_gpu(self) -> bool:
        return self.is_from_hub or self.name in _TRANSFORMERS

    @property
    def tower(self) -> Tower | None:
        return hub_model.text_tower(self.settings) if self.is_from_hub else siglip_text.TOWERS.get(self.name)

    def load(self, in_bulk: bool = False) -> Encoder:
        with _loading:
            gpus = devices.gpus(self.settings.device) if self.can_use_gpu else ()
            placed = replace(self, settings=replace(self.settings, device="cuda" if gpus else "cpu"))
            is_batched = in_bulk and not gpus and self.name in _TRANSFORMERS
            return _load_once(placed, gpus, is_batched, self.module.identity(self.settings))


def inherit(settings: EncoderSettings, manifest: Mapping[str, Any]) -> EncoderSettings:
    """Returns the settings with an earlier run's encoder if they name none, and with its options that are not given.

    A hub model that is named without a revision stays on that run's. The device is never inherited.
    """
    if manifest.get("encoder", "embedding").startswith("embedding"):
        return settings
    stored = {field.name: manifest["settings"][field.name] for field in fields(settings) if field.name != "device"}
    earlier = as_stored(EncoderSettings(**{**stored, "font": tuple(stored["font"])}), manifest["format_version"])
    if settings.encoder is None:
        given = {name: value for name, value in vars(settings).items() if value != getattr(EncoderSettings, name)}
        return replace(earlier, **given)
    pins = {part.name.lower(): part.settings.encoder for part in _parts(earlier) if part.is_from_hub}
    if pins and not _is_onnx(settings):
        settings = replace(settings, encoder="+".join(pins.get(name.lower()) or name for name in _names(settings)))
    is_same = [part.name for part in _parts(settings)] == [part.name for part in _parts(earlier)]
    return (
        replace(settings, encoder=earlier.encoder)
        if is_same and re.fullmatch(r"[\w +]+", settings.encoder or "")
        else settings
    )


def as_stored(settings: EncoderSettings, format_version: int) -> EncoderSettings:
    """Returns stored settings as this version would write them: in format 1, SigLIP's own size is 224 px."""
    if format_version > 1 or settings.image_size or _is_onnx(settings):
        return settings
    return replace(settings, encoder=re.sub("(?i)siglip", "siglip@224", settings.encoder or ""))


def resolve(settings: EncoderSettings) -> EncoderSettings:
    """Checks the settings, and pins all that depends on this machine or day, so that every worker computes the same.

    The device is left for each worker to settle.
    """
    weights = settings.weights and absolute(settings.weights)
    settings = replace(settings, weights=weights, precision=_precision(settings.precision))
    settings = replace(settings, encoder=absolute(settings.encoder or "") if _is_onnx(settings) else _pinned(settings))
    for part in (parts := _parts(settings)):
        if check := getattr(part.module, "check", None):
            check(part.settings)
    if sum(part.tower is not None for part in parts) > 1:
        raise InputError(f"--encoder {settings.encoder} joins two text towers: give one of them")
    identity(settings)  # each encoder checks its own files
    return settings


def resolve_after(settings: EncoderSettings, manifest: Mapping[str, Any]) -> EncoderSettings:
    """Does as `resolve`, but `auto` keeps the precision that it gave an earlier run on another kind of processor."""
    here = resolve(settings)
    if settings.precision == manifest.get("settings", {}).get("precision") == "auto":
        elsewhere = replace(here, precision="fp32" if here.precision == "int8" else "int8")
        if identity(here) != manifest.get("encoder") == identity(elsewhere):
            return elsewhere
    return here


def identity(settings: EncoderSettings) -> str:
    """Returns text that changes whenever the vectors would."""
    parts = [part.module.identity(part.settings) for part in _parts(settings)]
    return " + ".join(parts) + (" with crops" if settings.crops else "")


def load(settings: EncoderSettings, *, in_bulk: bool = False) -> Encoder:
    """Loads the encoder. With `in_bulk` it gives the same vectors, sooner for many pictures and later for one."""
    parts = [part.load(in_bulk) for part in _parts(settings)]
    encoder = parts[0] if len(parts) == 1 else Joined(parts)
    return Cropping(encoder) if settings.crops else encoder


def uses_gpu(settings: EncoderSettings) -> bool:
    """Tells whether this machine encodes on a GPU. Refuses `--device cuda` if it cannot."""
    is_able = any(part.can_use_gpu for part in _parts(settings))
    if settings.device == "cuda" and not is_able:
        raise InputError(f"--device cuda: the encoder {settings.encoder} runs only on a CPU")
    return is_able and bool(devices.gpus(settings.device))


def download(settings: EncoderSettings, *, encodes_here: bool = False) -> None:
    """Gets every file that the encoder will need from the model hub.

    A hub model is loaded too, since only that shows whether it works: on its device if this process is to encode.
    """
    for part in _parts(settings if encodes_here else replace(settings, device="cpu")):
        if checkpoint := getattr(part.module, "CHECKPOINT", None):
            checkpoint.file(settings)
            if part.tower:
                siglip_text.load_tokenizer(checkpoint, settings)
        elif part.is_from_hub:
            part.load()
            if tower := part.tower:
                tower.reader(part.settings)


def text_part(settings: EncoderSettings) -> tuple[Tower, EncoderSettings] | None:
    """Returns the text tower, if there is one, and the settings that it takes."""
    return next(((tower, part.settings) for part in _parts(settings) if (tower := part.tower)), None)


def text_tower(settings: EncoderSettings) -> Tower | None:
    return found[0] if (found := text_part(settings)) else None


def reads_words(settings: EncoderSettings) -> bool:
    return text_tower(settings) is not None


def encode_text(settings: EncoderSettings, words: Sequence[str]) -> np.ndarray | None:
    """Returns (words, dimensions) unit vectors in the space of the image vectors, or None without a text tower.

    They have zeros where the values of any other joined encoder go.
    """
    if not (found := text_part(settings)):
        return None
    tower, own = found
    read = tower.encode(own, words)
    widths = (None if part.tower else part.load().encode([]).vectors.shape[1] for part in _parts(settings))
    return np.hstack([read if width is None else np.zeros((len(read), width), np.float32) for width in widths])


def not_finite(settings: EncoderSettings) -> RunError:
    return RunError(f"the encoder {settings.encoder} gave a vector with NaN or an infinite value")


def _is_onnx(settings: EncoderSettings) -> bool:
    named = (settings.encoder or "").lower()
    return named.endswith(".onnx") and not named.startswith(hub_files.PREFIX)


def _default(settings: EncoderSettings) -> str:
    """Returns the default encoder's name: SigLIP, unless it cannot work at the size that was asked for."""
    size = settings.image_size
    return "siglip" if size is None or size in _module(ENCODERS["siglip"]).SIZES else "dinov2"


def _names(settings: EncoderSettings) -> list[str]:
    """Returns the sorted names of the encoders. A name may end in a size of its own, as `siglip@224` does."""
    named = _default(settings) if settings.encoder is None else settings.encoder
    names = sorted(set(map(_spelt, named.split("+"))))
    for name in names:
        is_built_in = re.sub(r"^(dinov2|siglip2?)@[1-9]\d\d$", r"\1", name) in ENCODERS
        if not is_built_in and not name.startswith(hub_files.PREFIX):
            ways = f"{', '.join(ENCODERS)}, hf:OWNER/NAME, NAME+NAME or FILE.onnx"
            raise InputError(f"unknown encoder {name!r}: use {ways}")
    if "words" in names and (len(names) > 1 or settings.crops):
        raise InputError("--encoder words cannot be joined with another encoder or with --crops")
    return names


def _spelt(name: str) -> str:
    """Returns a name in lower case, except for a hub model's own, which keeps its case."""
    prefix, colon, rest = name.strip().partition(":")
    return prefix.lower() + colon + rest.strip()


def _pinned(settings: EncoderSettings) -> str:
    named = zip(_names(settings), _parts(settings), strict=True)
    return "+".join(hub_model.pinned(part.settings) if part.is_from_hub else name for name, part in named)


def _parts(settings: EncoderSettings) -> list[_Part]:
    return [_Part("onnx", settings)] if _is_onnx(settings) else [_part(name, settings) for name in _names(settings)]


def _part(named: str, settings: EncoderSettings) -> _Part:
    name, _, suffix = named.partition("@")
    if name.startswith(hub_files.PREFIX):
        return _Part(name, replace(settings, encoder=named))
    return _Part(name, replace(settings, image_size=settings.image_size or int(suffix or 0) or None))


def _module(name: str) -> ModuleType:
    return importlib.import_module(f"..{name}", __package__)


def _precision(wanted: str) -> str:
    if wanted == "auto":
        return "int8" if runtime.has_int8() else "fp32"
    return "fp32" if wanted == "bf16" and not runtime.has_bf16() else wanted


@functools.lru_cache(maxsize=4)
def _load_once(part: _Part, gpus: tuple[str, ...], is_batched: bool, _identity: str) -> Encoder:
    """Loads an encoder once a process.

    The identity is in the cache's key because a worker may outlive a change to a file that the settings name.
    """
    if gpus and not part.is_from_hub:
        return _module("features.encoders.pytorch.built_in").load(part.name, part.settings, gpus)
    return part.module.load(part.settings, runtime.BATCH) if is_batched else part.module.load(part.settings)
