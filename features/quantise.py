"""Static 8-bit form of a linear layer, from the measured range of each of its input channels."""

from typing import NamedTuple

import numpy as np

TAU = 0.5
LIMIT = 128


class Quantised(NamedTuple):
    """`x @ weight.T + bias` is about `(byte(x) @ levels.T) * scale + bias`; `byte` maps low..high to 0..255."""

    low: np.ndarray  # (inputs,)
    high: np.ndarray  # (inputs,)
    levels: np.ndarray  # (outputs, inputs) int8
    scale: np.ndarray  # (outputs,)
    bias: np.ndarray  # (outputs,)


def quantise(weight: np.ndarray, bias: np.ndarray, ranges: np.ndarray) -> Quantised:
    """`ranges` is (4, inputs): each input channel's low, high, mean and standard deviation."""
    low, high, mean, deviation = ranges.astype(np.float32)
    finest = np.maximum(high - low, 1e-4) / 255
    balanced = np.sqrt((deviation + 1e-6) / (np.linalg.norm(weight, axis=0) + 1e-9))
    step = np.maximum(finest, balanced * np.quantile(finest / balanced, TAU)).astype(np.float32)
    low = (low + high) / 2 - 127.5 * step
    low = np.round(low / step) * step
    scaled = weight * step
    pairs = np.abs(scaled[:, 0::2] + scaled[:, 1::2]).max(axis=1)
    scale = np.maximum(np.maximum(pairs * 128 / LIMIT, np.abs(scaled).max(axis=1)), 1e-20) / 127
    levels = np.rint(scaled / scale[:, None])
    bias = bias + weight @ mean - scale * (levels @ ((mean - low) / step))
    return Quantised(low, low + 255 * step, levels.astype(np.int8), scale, bias)
