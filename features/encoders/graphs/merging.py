"""Merges a picture's tokens part of the way through a transformer, so that its later layers have less to do.

It follows token merging (Bolya et al. 2023), with one change: a linear probe says how far each token sways the final
vector, and those that matter stay apart. scripts/tables/importance.py fits the probe.
"""

from typing import NamedTuple

import numpy as np

from .transformer import Graph, Node

SHARPNESS = 50  # a token joins the most similar kept one. Near ties are shared, so that rounding cannot flip them


class Merge(NamedTuple):
    layer: int  # the tokens are merged between this layer's attention and its perceptron
    keep: int  # tokens
    probe: np.ndarray  # (width,) from a normalised token to the logarithm of its importance


def merged(graph: Graph, x: Node, merge: Merge) -> tuple[Node, Node]:
    """Returns (batch, keep, width) tokens, and a (batch, 1, keep) mask that gives each its parts' attention."""
    op, number = graph.op, graph.constant
    normal = graph.normalise(x)
    weights = op.exp(op.matmul(number([[merge.probe]]), normal, False, True))
    cosines = op.matmul(normal, normal, False, True) * number(1 / len(merge.probe))

    # Losing a token costs its weight squared, times its distance from the nearest heavier one.
    is_heavier = op.greater(op.transpose(weights, [0, 2, 1]), weights)
    nearest = op.reduce_max(op.select(is_heavier, cosines, number(-1)), [1], True)
    costs = op.reshape((number(1) - nearest) * weights * weights, [0, -1], True)
    kept = op.topk(costs, merge.keep, 1, "max", "none").output(1)

    shares = op.softmax(op.gather(cosines, kept, 1, 1) * number(SHARPNESS), 1)  # (batch, keep, tokens)
    blend = shares * weights
    blend /= op.reduce_sum(blend, [2], True)
    mean = op.matmul(blend, x, False, False)
    length = op.matmul(blend, op.reduce_l2(x, [2], True), False, False)  # a mean is shorter than its parts
    sizes = op.reshape(op.reduce_sum(shares, [2]), [0, 1, -1], True)
    return mean * (length / op.reduce_l2(mean, [2], True)), op.log(sizes)
