"""Runs a user's ONNX network, which takes one batch of RGB pictures and gives a vector for each."""

import functools
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ...store.errors import InputError
from ...store.hashes import digest
from ..pictures.decode import decode
from .checkpoint import file_hash
from .encoder import Encoded
from .graphs import runtime
from .settings import EncoderSettings

IMAGE_SIZE = 224
IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}
VECTOR_OUTPUTS = ("image_embeds", "pooler_output")
_EXTERNAL_DATA = re.compile(rb"\x0a\x08location\x12([\x01-\x7f])(?=(.{1,127}))", re.DOTALL)  # a protobuf map entry


def identity(settings: EncoderSettings) -> str:
    path = Path(settings.encoder or "")
    hashes = [file_hash(file) for file in (path, *_weight_files(path, file_hash(path)))]
    whole = digest(hashes, _standardisation(path).tolist())
    return f"onnx file={whole[:12]} {_precision(settings)} {settings.image_size or 'own '}px v1"


def load(settings: EncoderSettings) -> OnnxFile:
    try:
        return OnnxFile(settings)
    except (RuntimeError, runtime.openvino().frontend.GeneralFailure) as error:
        raise InputError(f"cannot run {settings.encoder} as ONNX: {runtime.cause(error)}") from error


class OnnxFile:
    def __init__(self, settings: EncoderSettings) -> None:
        self._path = settings.encoder or ""
        model = runtime.core().read_model(self._path)
        shapes = [[size.get_length() if size.is_static else 0 for size in port.partial_shape] for port in model.inputs]
        if len(shapes) != 1 or len(shapes[0]) != 4 or (shapes[0][1] not in (0, 3) and shapes[0][3] != 3):
            raise InputError(f"{self._path} must have one input, of shape (N, 3, H, W) or (N, H, W, 3), not {shapes}")
        batch, *rest = shapes[0]
        self._planar = rest[2] != 3
        sizes = rest[1:] if self._planar else rest[:2]
        if settings.image_size and {*sizes} - {0, settings.image_size}:
            raise InputError(f"{self._path} takes only {sizes[1]} x {sizes[0]} pixels: leave out --image-size")
        height, width = (size or settings.image_size or IMAGE_SIZE for size in sizes)
        model.reshape([batch or 1, *((3, height, width) if self._planar else (height, width, 3))])
        self._size = width, height
        self._scaling = _standardisation(Path(self._path)) if model.input().element_type.is_real() else None
        pooled = runtime.openvino().Model([_vectors(model)], model.get_parameters())
        self._network = runtime.compile_model(pooled, _precision(settings))

    def encode(self, files: Sequence[bytes]) -> Encoded:
        vectors = self._network.run(files, self._pixels)
        if not np.isfinite(vectors).all():
            raise InputError(f"{self._path} gave a vector with NaN or infinity")
        return Encoded(vectors)

    def _pixels(self, file: bytes) -> list[np.ndarray]:
        pixels = np.asarray(decode(file, max(self._size)).resize(self._size, Image.Resampling.BICUBIC))
        if self._scaling is not None:
            pixels = (pixels / np.float32(255) - self._scaling[0]) / self._scaling[1]
        return [pixels.transpose(2, 0, 1) if self._planar else pixels]


def _precision(settings: EncoderSettings) -> str:
    return "bf16" if settings.precision == "bf16" else "fp32"


def _vectors(model: Any) -> Any:
    """Picks the output that is a vector already, else a transformer's first token, else the mean of a feature map."""
    op = runtime.openvino().opset13
    named = [port for name in VECTOR_OUTPUTS for port in model.outputs if name in port.names]
    x = min(named or model.outputs, key=lambda port: len(port.partial_shape) != 2).node.input_value(0)
    x, rank = op.convert(x, "f32"), len(x.partial_shape)
    return op.gather(x, 0, 1) if rank == 3 else op.reduce_mean(x, [2, 3]) if rank == 4 else x


@functools.cache
def _weight_files(path: Path, _hash: str) -> list[Path]:
    """Lists the external files in which a large network keeps its weights. They are part of its identity too."""
    names = {text[: length[0]] for length, text in _EXTERNAL_DATA.findall(path.read_bytes())}
    return [path.parent / name.decode(errors="replace") for name in sorted(names)]


def _standardisation(path: Path) -> np.ndarray:
    """Returns the (2, 3) mean and deviation that standardise colours in 0..1.

    They come from a preprocessor_config.json beside the network, or else are ImageNet's.
    """
    config = path.with_name("preprocessor_config.json")
    try:
        values = IMAGENET | (json.loads(config.read_bytes()) if config.exists() else {})
        chosen = [values[name] for name in IMAGENET] if values.get("do_normalize", True) else [0, 1]
        return np.array([np.broadcast_to(value, 3) for value in chosen], np.float32)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"cannot read image_mean and image_std from {config}: {error}") from error
