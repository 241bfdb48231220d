"""Quantises a linear layer statically to 8 bits. scripts/tables/calibrate.py measures the ranges that this needs."""

from typing import NamedTuple

import numpy as np


class Quantised(NamedTuple):
    """Holds a linear layer in 8 bits.

    The layer is about `bytes @ levels.T * scale + bias`, where the bytes map each input's low..high to 0..255.
    """

    levels: np.ndarray  # (outputs, inputs) int8
    scale: np.ndarray  # (outputs,)
    bias: np.ndarray  # (outputs,)


def quantise(weight: np.ndarray, bias: np.ndarray, ranges: np.ndarray) -> Quantised:
    """Rounds a layer's weights to 8 bits, given the (3, inputs) `ranges` of its inputs: low, high and mean.

    Each input's step moves into the weights, as in SmoothQuant.
    """
    low, high, mean = ranges.astype(np.float32)
    step = (high - low) / 255
    scaled = weight * step
    # Without VNNI, x86 adds each two neighbouring products in 16 bits, and clips. Keeping the sum of the two weights
    # within 8 bits rules that out, and costs half a bit where the usual 7-bit weights cost a whole one.
    pairs = np.abs(scaled[:, 0::2] + scaled[:, 1::2]).max(axis=1)
    scale = np.maximum(pairs, np.abs(scaled).max(axis=1)) / 127 + 1e-20
    levels = np.rint(scaled / scale[:, None])
    exact_at_mean = bias + weight @ mean - scale * (levels @ ((mean - low) / step))
    return Quantised(levels.astype(np.int8), scale, exact_at_mean)
