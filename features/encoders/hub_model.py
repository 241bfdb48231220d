"""Encodes with a CLIP-, SigLIP- or DINO-style model from the hub. Only loading one imports PyTorch."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...store.errors import InputError
from ...store.hashes import digest
from . import devices, text
from .checkpoint import file_hash
from .encoder import Encoder
from .hub_files import HubFiles
from .settings import EncoderSettings

_MANY_LANGUAGES = 100_000  # tokens. English vocabularies have under 50,000, and multilingual ones 250,000 or more


class Family(NamedTuple):
    model: str  # the class in `transformers`
    has_text: bool = False
    takes_any_size: bool = False


FAMILIES = {  # by the `model_type` in config.json
    "clip": Family("CLIPModel", has_text=True),
    "metaclip_2": Family("MetaClip2Model", has_text=True),
    "siglip": Family("SiglipModel", has_text=True),
    "clip_vision_model": Family("CLIPVisionModel"),
    "siglip_vision_model": Family("SiglipVisionModel"),
    "dinov2": Family("Dinov2Model", takes_any_size=True),
    "dinov2_with_registers": Family("Dinov2WithRegistersModel", takes_any_size=True),
    "dinov3_vit": Family("DINOv3ViTModel", takes_any_size=True),
    "vit": Family("ViTModel"),  # as the first DINO is
}


def family(files: HubFiles) -> Family:
    config = files.config()
    if (kind := str(config.get("model_type"))) not in FAMILIES:
        raise InputError(f"{files.repository} has the model_type {kind}, and tagmine runs only {', '.join(FAMILIES)}")
    if config.get("quantization_config"):
        raise InputError(f"{files.repository} is quantised: give the model that it was made from")
    return FAMILIES[kind]


def pinned(settings: EncoderSettings) -> str:
    """Returns the encoder's name with its commit. The extra is checked first, so as to download nothing in vain."""
    files = HubFiles.of(settings)
    devices.check_extra(f"--encoder {settings.encoder}")
    return files.pinned()


def check(settings: EncoderSettings) -> None:
    files = HubFiles.of(settings)
    if not family(files).takes_any_size and settings.image_size:
        raise InputError(f"{files.repository} runs only at the size of its training: leave out --image-size")


def identity(settings: EncoderSettings) -> str:
    devices.check_extra(f"the encoder {settings.encoder}")  # every use of a kept model comes here first
    family(files := HubFiles.of(settings))
    size = f" {settings.image_size}px" if settings.image_size else ""
    return f"{_identity(settings, [files.preprocessing()])}{size} v1"


def _identity(settings: EncoderSettings, others: list[Path]) -> str:
    files = HubFiles.of(settings)
    hashes = " ".join(map(file_hash, [*others, files.find("config.json"), *files.weights()]))
    return f"{settings.encoder} files={digest(hashes)[:12]} {'fp32' if settings.precision == 'fp32' else 'half'}"


def load(settings: EncoderSettings) -> Encoder:
    from .pytorch.hub_towers import picture_encoder

    return picture_encoder(settings)


def text_tower(settings: EncoderSettings) -> TextTower | None:
    if not family(files := HubFiles.of(settings)).has_text:
        return None
    return TextTower((files.config().get("text_config") or {}).get("vocab_size", 0) >= _MANY_LANGUAGES)


@dataclass(frozen=True)
class TextTower:
    is_multilingual: bool

    def encode(self, settings: EncoderSettings, words: Sequence[str]) -> np.ndarray:
        return text.cached_vectors(_text_identity(settings), words, {}, lambda: self.reader(settings))

    def reader(self, settings: EncoderSettings) -> text.Reader:
        return _reader(settings, _text_identity(settings))


def _text_identity(settings: EncoderSettings) -> str:
    return f"{_identity(settings, HubFiles.of(settings).tokenizer())} text v1"


@functools.lru_cache(maxsize=1)
def _reader(settings: EncoderSettings, _identity: str) -> text.Reader:
    from .pytorch.hub_towers import TextReader

    return TextReader(settings)
