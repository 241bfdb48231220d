"""Measure the ranges that 8-bit networks need, and write them to features/encoders/tables/.

python -m scripts.tables.calibrate TOWER...
"""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tagmine.features.encoders import dinov2, siglip, siglip2, siglip_text
from tagmine.features.encoders.checkpoint import Checkpoint, Weights, ranges_file
from tagmine.features.encoders.graphs import runtime
from tagmine.features.encoders.graphs.quantise import quantise
from tagmine.features.encoders.graphs.transformer import Graph, Linear, Node
from tagmine.features.encoders.settings import EncoderSettings

from .samples import pictures, words

MARGIN = 2  # other pictures go past the range seen here, and clipping costs far more than rounding
MARGINS = {"siglip2": 1.4}  # it is measured on more pictures, and suffers the most from rounding
# These layers stay in floats. In siglip2, a few tokens have huge values there, and 8 bits would leave the others with
# an error of a third. In siglip-text, they would cause two thirds of all the error.
UNROUNDED = {
    "siglip2": {f"vision_model.encoder.layers.{layer}.contract" for layer in (5, 9)},
    "siglip-text": {f"text_model.encoder.layers.{layer}.contract" for layer in (0, 1, 2)},
}


def observe(graph: Graph, samples: Sequence[Sequence[Any]]) -> dict[str, np.ndarray]:
    """For each input of a linear layer, (4, channels): least, most, mean and standard deviation."""
    model = runtime.core().compile_model(
        graph.model(*(node for node, _ in graph.taps.values())), "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
    )
    seen: dict[str, list[Any]] = {name: [] for name in graph.taps}
    for sample in samples:
        outputs = model([np.array([value]) for value in sample]).to_tuple()
        for name, (x,) in zip(graph.taps, outputs, strict=True):
            seen[name].append([x.min(axis=0), x.max(axis=0), x.mean(axis=0), (x * x).mean(axis=0)])
    statistics = {}
    for name, rows in seen.items():
        least, most, means, squares = np.swapaxes(rows, 0, 1)
        deviation = np.sqrt(np.maximum(squares.mean(axis=0) - means.mean(axis=0) ** 2, 1e-10))
        statistics[name] = np.array([least.min(axis=0), most.max(axis=0), means.mean(axis=0), deviation])
    return statistics


def choose_ranges(statistics: np.ndarray, layers: Sequence[Linear], margin: float) -> np.ndarray:
    """Widen the narrow channels as far as lowers the rounding error of inputs and weights together."""
    least, most, mean, deviation = statistics
    weight, bias = map(np.concatenate, zip(*layers, strict=True))
    influence = np.linalg.norm(weight, axis=0) + 1e-9
    seen = np.maximum(most - least, 0.02)
    balanced = np.sqrt(deviation / influence)  # the widths that would be best if nothing were ever clipped

    def ranges(quantile: float) -> np.ndarray:
        width = np.maximum(margin * seen, balanced * np.quantile(margin * seen / balanced, quantile))
        low = mean - width * (mean - least) / seen
        found = np.array([low, low + width, mean], np.float32)
        return found.astype(np.float16) if np.abs(found).max() < np.finfo(np.float16).max else found

    def error(candidate: np.ndarray) -> float:
        step = np.diff(candidate[:2].astype(np.float32), axis=0)[0] / 255
        scale = quantise(weight, bias, candidate).scale
        return np.sum((step * influence) ** 2) + np.sum(scale**2) * np.sum((deviation / step) ** 2)

    return min(map(ranges, (0.7, 0.85, 0.95, 0.99, 1)), key=error)


def calibrate(
    tower: str, checkpoint: Checkpoint, build: Callable[[Graph, Weights], Node], samples: Sequence[Sequence[Any]]
) -> None:
    graph = Graph({})
    build(graph, Weights(checkpoint.file(EncoderSettings())))
    seen = {name: own for name, own in observe(graph, samples).items() if name not in UNROUNDED.get(tower, ())}
    ranges = {name: choose_ranges(own, graph.taps[name][1], MARGINS.get(tower, MARGIN)) for name, own in seen.items()}
    np.savez_compressed(ranges_file(tower), allow_pickle=False, **ranges)


def main() -> None:
    for tower in sys.argv[1:]:
        encoder, _, kind = tower.partition("-")
        if kind:
            text = siglip_text.TOWERS[encoder]
            shortcut = {"text": None, "words": text.shortcut(EncoderSettings(precision="int8"))}[kind]
            reader = text.reader(EncoderSettings(precision="fp32"))
            fitting = [own for own in map(reader.tokens, words(text)) if not shortcut or shortcut.fits(own)]
            samples = [reader.inputs(own, shortcut) for own in fitting]
            calibrate(tower, text.checkpoint, functools.partial(siglip_text.build, shortcut), samples)
            continue
        module, count = {"dinov2": (dinov2, 100), "siglip": (siglip, 48), "siglip2": (siglip2, 200)}[tower]
        cut = module.patches(EncoderSettings())
        calibrate(tower, module.CHECKPOINT, functools.partial(module.build, cut), [*map(cut.cut, pictures(count))])


if __name__ == "__main__":
    main()
