"""DINOv2 (Oquab et al. 2023): the class token of a vision transformer."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from . import runtime
from .checkpoint import Checkpoint
from .decode import decode
from .encoder import Encoded
from .settings import EncoderSettings
from .transformer import Block, Graph, Linear

CHECKPOINT = Checkpoint(
    "dinov2",
    "facebook/dinov2-small",
    "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
)
PATCH = 14
MEAN = np.array([0.485, 0.456, 0.406], np.float32)
DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


def identity(settings: EncoderSettings) -> str:
    return f"{CHECKPOINT.identity(settings)} {settings.image_size or 112}px v0"


def load(settings: EncoderSettings) -> "Dinov2":
    return Dinov2(settings)


def resample(old: int, new: int) -> np.ndarray:
    """(new, old): PyTorch's bicubic interpolation, which the published networks use for their positions."""
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    taps = np.floor(centres)[:, None] + np.arange(-1, 3)
    d = np.abs(taps - centres[:, None])
    weights = np.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (((d - 5) * d + 8) * d - 4))
    matrix = np.zeros((new, old), np.float32)
    np.add.at(matrix, (np.arange(new)[:, None], np.clip(taps, 0, old - 1).astype(int)), weights)
    return matrix


def positions(table: np.ndarray, rows: int, columns: int) -> np.ndarray:
    side = round(len(table) ** 0.5)
    across = resample(side, columns) @ table.reshape(side, side, -1)
    return (resample(side, rows) @ across.reshape(side, -1)).reshape(rows * columns, -1)


def block(w: Mapping[str, np.ndarray], index: int) -> Block:
    def pair(name: str) -> Linear:
        return Linear(w[f"encoder.layer.{index}.{name}.weight"], w[f"encoder.layer.{index}.{name}.bias"])

    query, key, value = (pair(f"attention.attention.{n}").after(*pair("norm1")) for n in ("query", "key", "value"))
    mix = pair("attention.output.dense").times(w[f"encoder.layer.{index}.layer_scale1.lambda1"])
    contract = pair("mlp.fc2").times(w[f"encoder.layer.{index}.layer_scale2.lambda1"])
    return Block(query, key, value, mix, pair("mlp.fc1").after(*pair("norm2")), contract)


def embedding(w: Mapping[str, np.ndarray]) -> Linear:
    weight = w["embeddings.patch_embeddings.projection.weight"].transpose(0, 2, 3, 1)
    layer = Linear(weight.reshape(len(weight), -1), w["embeddings.patch_embeddings.projection.bias"])
    return layer.after(np.tile(1 / 255 / DEVIATION, PATCH**2), np.tile(-MEAN / DEVIATION, PATCH**2))


def build(w: Mapping[str, np.ndarray], side: int) -> Any:
    graph = Graph({}, "erf")
    op = graph.op
    patches = op.parameter([1, side * side, 3 * PATCH**2], np.uint8)
    table = w["embeddings.position_embeddings"][0]
    x = graph.linear(op.convert(patches, "f32"), embedding(w)) + graph.constant(positions(table[1:], side, side))
    x = op.concat([graph.constant(w["embeddings.cls_token"] + table[0]), x], 1)
    for index in range(12):
        layer = block(w, index)
        x, *_ = graph.attention(x, layer, str(index), first=int(index == 11))
        x = graph.perceptron(x, layer.expand, layer.contract, str(index))
    x = graph.normalise(x) * graph.constant(w["layernorm.weight"]) + graph.constant(w["layernorm.bias"])
    return runtime.openvino().Model([x], [patches])


class Dinov2:
    def __init__(self, settings: EncoderSettings) -> None:
        from safetensors.numpy import load_file

        self.side = round((settings.image_size or 112) / PATCH)
        self.network = runtime.compile_once(
            identity(settings), lambda: build(load_file(CHECKPOINT.file(settings)), self.side), settings.precision
        )

    def encode(self, files: Sequence[bytes]) -> Encoded:
        return Encoded(self.network.run(files, self._prepare))

    def _prepare(self, file: bytes) -> list[np.ndarray]:
        size = self.side * PATCH
        pixels = np.asarray(decode(file, size).resize((size, size), Image.Resampling.BICUBIC))
        return [pixels.reshape(self.side, PATCH, self.side, -1).swapaxes(1, 2).reshape(self.side**2, -1)]
