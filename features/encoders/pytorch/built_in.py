"""Runs `siglip`, `siglip2` and `dinov2` on GPUs, with the layers of `transformers`.

Each network here computes what the `build` of its encoder's module does on a CPU, so that their vectors may be mixed.
A change to one needs the same change to the other.
"""

import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from torch.nn import Buffer, Module, functional

from ....store.errors import InputError
from .. import dinov2, siglip, siglip2
from ..checkpoint import Weights
from ..graphs.merging import Merge
from ..graphs.patches import Patches
from ..graphs.transformer import HEAD_WIDTH
from ..settings import EncoderSettings
from .batching import Batcher
from .cutters import Cutters
from .encoder import TorchEncoder
from .loading import Standardise, load_model
from .merging import Merger


class _Embedding(Module):
    """Turns what `Patches.cut` gives into tokens, as `Patches.embed` does."""

    def __init__(
        self, cut: Patches, kernel: Any, mean: Sequence[float], deviation: Sequence[float], positions: np.ndarray
    ) -> None:
        super().__init__()
        centre, spread = (np.tile(values, cut.pixels**2) for values in (mean, deviation))
        self.standardise = Standardise(1 / 255 / spread, -centre / spread)
        self.weight, self.bias = Buffer(kernel.weight.detach().permute(0, 2, 3, 1).flatten(1)), kernel.bias
        self.tables = Buffer(torch.tensor(np.array(cut.tables(positions)), dtype=kernel.weight.dtype))

    def forward(self, patches: torch.Tensor, grid: torch.Tensor) -> torch.Tensor:
        return (
            functional.linear(self.standardise(patches, self.weight.dtype), self.weight, self.bias) + self.tables[grid]
        )


class Siglip(Module):
    def __init__(self, cut: Patches, path: Path, kind: torch.dtype, merge: Merge | None = None) -> None:
        super().__init__()
        weights, stem = Weights(path), "vision_model.encoder.layers"
        positions = weights["vision_model.embeddings.position_embedding.weight"]
        config = _shape(cut, positions, len(weights.layers(stem)))
        config["intermediate_size"] = len(weights[f"{stem}.0.mlp.fc1.bias"])
        model = load_model("SiglipVisionModel", path.parent, config, kind)
        kernel, registers = model.embeddings.patch_embedding, positions[:0]
        if len(positions) != cut.side**2:
            positions, registers = siglip.split_registers(positions)
        self.embed = _Embedding(cut, kernel, [0.5] * 3, [0.5] * 3, positions)
        self.registers = Buffer(torch.tensor(registers, dtype=kind) + kernel.bias.detach())
        self.layers, self.norm, self.head = model.encoder.layers, model.post_layernorm, model.head
        self.merger = Merger(merge) if merge else None

    def forward(self, patches: torch.Tensor, grid: torch.Tensor) -> torch.Tensor:
        x = torch.cat([self.embed(patches, grid), self.registers.expand(len(patches), -1, -1)], 1)
        mask = None
        for number, layer in enumerate(self.layers):
            x = x + layer.self_attn(layer.layer_norm1(x), mask)[0]
            if self.merger and number == self.merger.layer:
                x, mask = self.merger(x)
            x = x + layer.mlp(layer.layer_norm2(x))
        x, head = self.norm(x), self.head
        x = head.attention(head.probe.expand(len(x), -1, -1), x, x, None if mask is None else mask[:, 0, 0])[0]
        return (x + head.mlp(head.layernorm(x)))[:, 0]


class Dinov2(Module):
    def __init__(self, cut: Patches, path: Path, kind: torch.dtype) -> None:
        super().__init__()
        weights = Weights(path)
        positions = weights["embeddings.position_embeddings"][0]
        config = _shape(cut, positions[1:], len(weights.layers("encoder.layer")))
        config["mlp_ratio"] = len(weights["encoder.layer.0.mlp.fc1.bias"]) // positions.shape[1]
        model = load_model("Dinov2Model", path.parent, config | {"use_mask_token": False}, kind)
        kernel = model.embeddings.patch_embeddings.projection
        self.embed = _Embedding(cut, kernel, *dinov2.COLOURS, positions[1:])
        self.first = Buffer(torch.tensor(weights["embeddings.cls_token"] + positions[0], dtype=kind))
        self.masks = Buffer(torch.tensor(np.pad(cut.masks, [(0, 0), (1, 0)]), dtype=kind))
        self.layers, self.norm = model.encoder.layer, model.layernorm

    def forward(self, patches: torch.Tensor, grid: torch.Tensor) -> torch.Tensor:
        x = torch.cat([self.first.expand(len(patches), -1, -1), self.embed(patches, grid)], 1)
        mask = self.masks[grid][:, None, None]
        *layers, last = self.layers
        for layer in layers:
            x = layer(x, mask)
        mean = mask[:, 0].softmax(-1) @ functional.layer_norm(x, x.shape[-1:], eps=self.norm.eps)
        return torch.cat([self.norm(last(x, mask)[:, 0]), dinov2.MEAN_WEIGHT * mean[:, 0]], 1)


def _shape(cut: Patches, positions: np.ndarray, layers: int) -> dict[str, Any]:
    """Returns a config from the weights alone, since a folder of `--weights` need have no other."""
    count, width = positions.shape
    return {
        "hidden_size": width,
        "num_attention_heads": width // HEAD_WIDTH,
        "num_hidden_layers": layers,
        "patch_size": cut.pixels,
        "image_size": math.isqrt(count) * cut.pixels,
    }


NETWORKS = {"siglip": (siglip, Siglip), "siglip2": (siglip2, Siglip), "dinov2": (dinov2, Dinov2)}


def load(name: str, settings: EncoderSettings, gpus: Sequence[str]) -> TorchEncoder:
    module, network = NETWORKS[name]
    cut, path = module.patches(settings), module.CHECKPOINT.checked_file(settings)
    options = {"merge": siglip.merging(settings)} if module is siglip else {}
    try:
        batcher = Batcher.on_gpus(functools.partial(network, cut, path, **options), gpus)
    except SafetensorError as error:
        raise InputError(f"{path} is not a {name} network: {error}") from error
    return TorchEncoder(cut.cut, batcher, Cutters())
