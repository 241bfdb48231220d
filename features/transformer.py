"""The parts of a transformer, as OpenVINO nodes. A token array is (batch, tokens, width)."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .quantise import quantise
from .runtime import openvino

Node = Any
HEAD_WIDTH = 64
SDPA = False


class Linear(NamedTuple):
    weight: np.ndarray  # (outputs, inputs)
    bias: np.ndarray  # (outputs,)

    def after(self, scale: np.ndarray, shift: np.ndarray) -> "Linear":
        """The layer that does `x * scale + shift` first."""
        return Linear(self.weight * scale, self.bias + self.weight @ shift)

    def times(self, scale: np.ndarray) -> "Linear":
        return Linear(self.weight * scale[:, None], self.bias * scale)


class Block(NamedTuple):
    """One layer. The scale and shift of each layer norm are folded into the linear layers that follow it."""

    query: Linear
    key: Linear
    value: Linear
    mix: Linear
    expand: Linear
    contract: Linear


class Graph:
    def __init__(self, ranges: Mapping[str, np.ndarray], gelu: str) -> None:
        self.op = openvino().opset13
        self.ranges = ranges
        self.gelu = gelu
        self.inputs: dict[str, Node] = {}

    def constant(self, value: Any) -> Node:
        return self.op.constant(np.ascontiguousarray(value, np.float32))

    def reshape(self, x: Node, *shape: int) -> Node:
        return self.op.reshape(x, list(shape), False)

    def tokens(self, x: Node, start: int, stop: int, step: int = 1) -> Node:
        return self.op.slice(x, [start], [stop], [step], [1])

    def normalise(self, x: Node) -> Node:
        return self.op.mvn(x, [2], True, 1e-6, "inside_sqrt")

    def linear(self, x: Node, layer: Linear, name: str = "") -> Node:
        return self.linears(x, [layer], name)[0]

    def linears(self, x: Node, layers: list[Linear], name: str) -> list[Node]:
        op = self.op
        self.inputs[name] = x
        if name not in self.ranges:
            return [op.matmul(x, self.constant(l.weight), False, True) + self.constant(l.bias) for l in layers]
        low, high, levels, scale, bias = quantise(*map(np.concatenate, zip(*layers)), self.ranges[name])
        x = op.fake_quantize(x, *map(self.constant, (low[None, None], high[None, None], 0, 255)), 256)
        out = []
        for levels, scale, bias in zip(*(np.split(a, len(layers)) for a in (levels, scale, bias))):
            weight = op.convert(op.constant(levels), "f32") * self.constant(scale[:, None])
            out.append(op.matmul(x, weight, False, True) + self.constant(bias))
        return out

    def attend(self, query: Node, key: Node, value: Node, sizes: Node | None = None) -> Node:
        op = self.op
        batch, count, width = query.shape
        query, key, value = (
            op.transpose(self.reshape(x, batch, -1, width // HEAD_WIDTH, HEAD_WIDTH), [0, 2, 1, 3])
            for x in (query, key, value)
        )
        mask = None if sizes is None else self.reshape(op.log(sizes), batch, 1, 1, -1)
        if SDPA:
            mixed = op.scaled_dot_product_attention(
                query,
                key,
                value,
                mask if mask is not None else self.constant(np.zeros((1, 1, 1, key.shape[2]))),
                op.constant(np.float32(1)),
            )
        else:
            logits = op.matmul(query, key, False, True)
            mixed = op.matmul(op.softmax(logits if mask is None else logits + mask, 3), value, False, False)
        return self.reshape(op.transpose(mixed, [0, 2, 1, 3]), batch, count, width)

    def attention(
        self, x: Node, block: Block, name: str, sizes: Node | None = None, first: int = 0
    ) -> tuple[Node, Node, Node]:
        scaled = block.query.times(np.full(len(block.query.bias), HEAD_WIDTH**-0.5, np.float32))
        normal = self.normalise(x)
        if first:
            key, value = self.linears(normal, [block.key, block.value], f"{name}.attend")
            x = self.tokens(x, 0, first)
            query = self.linear(self.normalise(x), scaled)
        else:
            query, key, value = self.linears(normal, [scaled, block.key, block.value], f"{name}.attend")
        return x + self.linear(self.attend(query, key, value, sizes), block.mix, f"{name}.mix"), key, query

    def perceptron(self, x: Node, expand: Linear, contract: Linear, name: str) -> Node:
        hidden = self.op.gelu(self.linear(self.normalise(x), expand, f"{name}.expand"), self.gelu)
        return x + self.linear(hidden, contract, f"{name}.contract")
