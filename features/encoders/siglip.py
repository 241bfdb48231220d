"""Encodes pictures with the image tower of SigLIP (Zhai et al. 2023), which puts pictures and words in one space."""

import functools
import math

import numpy as np

from ...store.errors import InputError
from .checkpoint import TABLES, Checkpoint, Weights, file_hash
from .graphs.merging import Merge, merged
from .graphs.patches import PatchEncoder, Patches
from .graphs.transformer import HEAD_WIDTH, Block, Graph, Linear, Node
from .settings import EncoderSettings

CHECKPOINT = Checkpoint(
    "siglip",
    "google/siglip-base-patch16-224",
    "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8",
)
IMAGE_SIZE = 192
MERGE_LAYER, MERGED_TOKENS = 5, 96  # of 148. Earlier layers need every patch, and fewer tokens lose small things
PROBE = TABLES / "siglip-probe.npy"
TRAINED_SIZE = 224
SIZES = range(128, 513)  # below these its vectors fall apart, and larger ones only cost more
_REGISTER_LENGTH = 3  # a register's row of the position table is over this many times the median; the four have 5 to 9


def patches(settings: EncoderSettings) -> Patches:
    """Returns one square grid, because the network was trained on pictures squeezed square."""
    return Patches(16, round((settings.image_size or IMAGE_SIZE) / 16))


def check(settings: EncoderSettings, name: str = "siglip", sizes: range = SIZES) -> None:
    if (size := settings.image_size) and size not in sizes:
        raise InputError(
            f"{name} works at an --image-size of {sizes[0]} to {sizes[-1]}, not {size}; use --encoder dinov2 for speed"
        )


def is_merged(settings: EncoderSettings) -> bool:
    """Tells whether tokens are merged: not if the user names a size, or weights that the probe does not fit."""
    return not settings.image_size and CHECKPOINT.is_published(settings)


def merging(settings: EncoderSettings) -> Merge | None:
    return Merge(MERGE_LAYER, MERGED_TOKENS, np.load(PROBE)) if is_merged(settings) else None


def identity(settings: EncoderSettings) -> str:
    size = patches(settings).side * 16
    tokens = f" merged={MERGED_TOKENS} probe={file_hash(PROBE)[:6]}" if is_merged(settings) else ""
    return f"{CHECKPOINT.identity(settings, 'siglip')} {size}px{tokens} {'v1' if size == TRAINED_SIZE else 'v2'}"


def load(settings: EncoderSettings, batch: int = 1) -> PatchEncoder:
    cut = patches(settings)
    builder = functools.partial(build, cut, merge=merging(settings))
    return PatchEncoder(cut, CHECKPOINT.network(settings, "siglip", identity(settings), builder, batch))


def build(cut: Patches, graph: Graph, weights: Weights, merge: Merge | None = None) -> Node:
    def read(part: str) -> Linear:
        return Linear.read(weights, f"vision_model.{part}")

    kernel, positions = read("embeddings.patch_embedding"), weights["vision_model.embeddings.position_embedding.weight"]
    positions, registers = (positions, positions[:0]) if len(positions) == cut.side**2 else split_registers(positions)
    x, _ = cut.embed(graph, kernel, [0.5] * 3, [0.5] * 3, positions)
    if len(registers):  # each is a token of its own, as if on a grey patch
        x = graph.op.concat([x, graph.for_each(registers + kernel.bias)], 1)
    mask = None
    for number, name in enumerate(weights.layers("vision_model.encoder.layers")):
        layer = block(weights, name)
        x = graph.attention(x, layer, name, mask)
        if merge and number == merge.layer:
            x, mask = merged(graph, x, merge)
        x = graph.perceptron(x, layer.expand, layer.contract, name)

    # The head: one learnt probe attends to all the patches.
    packed = (np.split(weights[f"vision_model.head.attention.in_proj_{part}"], 3) for part in ("weight", "bias"))
    to_query, *to_key_and_value = map(Linear, *packed, strict=True)
    query = (to_query.weight @ weights["vision_model.head.probe"][0, 0] + to_query.bias) * HEAD_WIDTH**-0.5
    key, value = (layer.after(*read("post_layernorm")) for layer in to_key_and_value)
    x = graph.linear(graph.pool(graph.normalise(x), query, key, value, mask), read("head.attention.out_proj"))
    return graph.perceptron(x, read("head.mlp.fc1").after(*read("head.layernorm")), read("head.mlp.fc2"))


def split_registers(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the position table with its registers' rows filled from their neighbours, and the registers' own rows.

    Registers are the few tokens that the network uses as scratch space. It knows them by very long rows of this table,
    which resizing the table would smear over their neighbours.
    """
    lengths, side = np.linalg.norm(positions, axis=1), math.isqrt(len(positions))
    is_register = lengths > _REGISTER_LENGTH * np.median(lengths)
    places = np.indices((side, side)).reshape(2, -1).T
    beside = (np.abs(places[is_register, None] - places).sum(axis=2) == 1) & ~is_register
    filled = positions.copy()
    filled[is_register] = beside @ positions / np.maximum(beside.sum(axis=1, keepdims=True), 1)
    return filled, positions[is_register]


def block(weights: Weights, name: str) -> Block:
    def read(part: str) -> Linear:
        return Linear.read(weights, f"{name}.{part}")

    return Block(
        query=read("self_attn.q_proj").after(*read("layer_norm1")),
        key=read("self_attn.k_proj").after(*read("layer_norm1")),
        value=read("self_attn.v_proj").after(*read("layer_norm1")),
        mix=read("self_attn.out_proj"),
        expand=read("mlp.fc1").after(*read("layer_norm2")),
        contract=read("mlp.fc2"),
    )
