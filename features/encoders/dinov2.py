"""Encodes pictures with DINOv2 (Oquab et al. 2023). A vector is the class token, followed by the mean of the tokens."""

import functools

from .checkpoint import Checkpoint, Weights
from .graphs.patches import PatchEncoder, Patches
from .graphs.transformer import Block, Graph, Linear, Node
from .settings import EncoderSettings

CHECKPOINT = Checkpoint(
    "dinov2",
    "facebook/dinov2-small",
    "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
)
IMAGE_SIZE = 168
COLOURS = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's mean and deviation
MEAN_WEIGHT = 5  # the mean then varies between photos about 0.7 times as much as the class token


def patches(settings: EncoderSettings) -> Patches:
    return Patches(14, round((settings.image_size or IMAGE_SIZE) / 14), aspects=(4 / 3, 3 / 2, 2))


def identity(settings: EncoderSettings) -> str:
    return f"{CHECKPOINT.identity(settings, 'dinov2')} {patches(settings).side * 14}px v1"


def load(settings: EncoderSettings, batch: int = 1) -> PatchEncoder:
    cut = patches(settings)
    builder = functools.partial(build, cut)
    return PatchEncoder(cut, CHECKPOINT.network(settings, "dinov2", identity(settings), builder, batch))


def late_tokens(cut: Patches, graph: Graph, weights: Weights) -> tuple[Node, Node]:
    """Returns the tokens that enter the last layer, the class token first, and their mask."""
    positions = weights["embeddings.position_embeddings"][0]
    kernel = Linear.read(weights, "embeddings.patch_embeddings.projection")
    x, mask = cut.embed(graph, kernel, *COLOURS, positions[1:])
    x = graph.op.concat([graph.for_each(weights["embeddings.cls_token"][0] + positions[0]), x], 1)
    mask = graph.op.concat([graph.for_each([0]), mask], 1)
    for name in weights.layers("encoder.layer")[:-1]:
        x = graph.layer(x, _block(weights, name), name, mask)
    return x, mask


def build(cut: Patches, graph: Graph, weights: Weights) -> Node:
    x, mask = late_tokens(cut, graph, weights)
    last = weights.layers("encoder.layer")[-1]
    scale, shift = map(graph.constant, Linear.read(weights, "layernorm"))
    first = graph.normalise(graph.last_layer(x, _block(weights, last), 0, mask)) * scale + shift
    # The class token favours objects, and the mean adds their surroundings. Before the last layer it costs nothing.
    shares = graph.op.unsqueeze(graph.op.softmax(mask, 1), 1) * graph.constant(MEAN_WEIGHT)
    return graph.op.concat([first, graph.op.matmul(shares, graph.normalise(x), False, False)], 2)


def _block(weights: Weights, name: str) -> Block:
    def read(part: str) -> Linear:
        return Linear.read(weights, f"{name}.{part}")

    return Block(
        query=read("attention.attention.query").after(*read("norm1")),
        key=read("attention.attention.key").after(*read("norm1")),
        value=read("attention.attention.value").after(*read("norm1")),
        mix=read("attention.output.dense").times(weights[f"{name}.layer_scale1.lambda1"]),
        expand=read("mlp.fc1").after(*read("norm2")),
        contract=read("mlp.fc2").times(weights[f"{name}.layer_scale2.lambda1"]),
    )
