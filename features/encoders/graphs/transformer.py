"""Builds a transformer's parts as OpenVINO nodes. Tokens are (batch, count, width)."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .quantise import quantise
from .runtime import openvino

Node = Any
HEAD_WIDTH = 64  # in every DINOv2, and in SigLIP base and large


class Linear(NamedTuple):
    weight: np.ndarray  # (outputs, inputs)
    bias: np.ndarray  # (outputs,)

    @classmethod
    def read(cls, weights: Mapping[str, np.ndarray], name: str) -> Linear:
        return cls(weights[f"{name}.weight"], weights[f"{name}.bias"])

    def after(self, scale: np.ndarray, shift: np.ndarray) -> Linear:
        """Returns a layer that does `x * scale + shift` and then this one."""
        return Linear(self.weight * scale, self.bias + self.weight @ shift)

    def of(self, x: np.ndarray) -> np.ndarray:
        return x @ self.weight.T + self.bias

    def times(self, scale: np.ndarray | float) -> Linear:
        return Linear((self.weight.T * scale).T, self.bias * scale)


class Block(NamedTuple):
    """Holds one layer's weights. Each layer norm's scale and shift are folded into the linear layers after it."""

    query: Linear
    key: Linear
    value: Linear
    mix: Linear
    expand: Linear
    contract: Linear


class Graph:
    """Builds a model for `batch` items at a time. A linear layer runs in 8 bits if `ranges` has its input's name."""

    def __init__(self, ranges: Mapping[str, np.ndarray], batch: int = 1) -> None:
        self.op = openvino().opset13
        self.ranges, self.batch = ranges, batch
        self.parameters: list[Node] = []
        self.taps: dict[str, tuple[Node, Sequence[Linear]]] = {}  # each named input and its layers, for calibration

    def parameter(self, kind: type, *shape: int) -> Node:
        self.parameters.append(self.op.parameter([self.batch, *shape], kind))
        return self.parameters[-1]

    def model(self, *outputs: Node) -> Any:
        return openvino().Model(list(outputs), self.parameters)

    def constant(self, value: Any) -> Node:
        return self.op.constant(np.ascontiguousarray(value, np.float32))

    def for_each(self, value: Any) -> Node:
        """Returns a constant that has the value once for each item of the batch."""
        return self.constant([value] * self.batch)

    def lookup(self, table: Any, index: Node) -> Node:
        """Returns a table's rows. A lone row is a constant, which OpenVINO then folds alike at every batch size."""
        return self.op.gather(self.constant(table), index, 0) if len(table) > 1 else self.constant(table)

    def normalise(self, x: Node) -> Node:
        return self.op.mvn(x, [2], True, 1e-6, "inside_sqrt")

    def linear(self, x: Node, layer: Linear, name: str = "") -> Node:
        return self.linears(x, [layer], name)[0]

    def linears(self, x: Node, layers: Sequence[Linear], name: str) -> list[Node]:
        if name in self.ranges:
            return [self._as_tokens(y) for y in self._convolve(self._as_bytes(x, name), layers, self.ranges[name])]
        if name:
            self.taps[name] = x, layers
        return [self.op.matmul(x, self.constant(weight), False, True) + self.constant(bias) for weight, bias in layers]

    def attend(self, query: Node, key: Node, value: Node, mask: Node | None) -> Node:
        """Applies multi-head attention.

        `query` is already divided by the root of the head width. `mask` is (batch, keys), added to the logits.
        """
        op = self.op
        query, key, value = (
            op.transpose(op.reshape(x, [0, 0, -1, HEAD_WIDTH], True), [0, 2, 1, 3]) for x in (query, key, value)
        )
        logits = op.matmul(query, key, False, True)
        if mask is not None:
            logits += op.reshape(mask, [0, 1, 1, -1], True)
        mixed = op.matmul(op.softmax(logits, 3), value, False, False)
        return op.reshape(op.transpose(mixed, [0, 2, 1, 3]), [0, 0, -1], True)

    def layer(self, x: Node, block: Block, name: str, mask: Node | None = None) -> Node:
        return self.perceptron(self.attention(x, block, name, mask), block.expand, block.contract, name)

    def attention(self, x: Node, block: Block, name: str, mask: Node | None, fixed: np.ndarray | None = None) -> Node:
        """Applies the first half of a layer. `fixed` are normalised tokens that are attended to, but not computed."""
        layers = [block.query.times(HEAD_WIDTH**-0.5), block.key, block.value]
        query, *others = self.linears(self.normalise(x), layers, f"{name}.attend")
        key, value = self._with_fixed(others, block, fixed)
        return x + self.linear(self.attend(query, key, value, mask), block.mix, f"{name}.mix")

    def pool(self, x: Node, query: np.ndarray, key: Linear, value: Linear, mask: Node | None) -> Node:
        """Applies attention for one fixed `query`, which lets the keys and values of all the tokens go uncomputed."""
        op, by_head = self.op, (-1, HEAD_WIDTH, key.weight.shape[1])
        probes = (query[:, None] * key.weight).reshape(by_head).sum(axis=1)  # a key's bias moves all logits alike
        logits = op.matmul(self.constant([probes]), x, False, True)
        means = op.matmul(op.softmax(logits if mask is None else logits + mask, 2), x, False, False)
        values = op.matmul(op.unsqueeze(means, 2), self.constant([value.weight.reshape(by_head)]), False, True)
        return op.reshape(values, [0, 1, -1], True) + self.constant(value.bias)

    def last_layer(self, x: Node, block: Block, token: int, mask: Node | None, fixed: np.ndarray | None = None) -> Node:
        """Applies a layer to only the one token that is read afterwards. It costs too little to be worth quantising."""
        computed = self.linears(self.normalise(x), [block.key, block.value], "last.attend")
        key, value = self._with_fixed(computed, block, fixed)
        x = self.op.gather(x, [token], 1)
        query = self.linear(self.normalise(x), block.query.times(HEAD_WIDTH**-0.5))
        x += self.linear(self.attend(query, key, value, mask), block.mix)
        return self.perceptron(x, block.expand, block.contract)

    def perceptron(self, x: Node, expand: Linear, contract: Linear, name: str = "") -> Node:
        # SigLIP was trained with the tanh form of GELU, which differs by under 0.0005 and is far slower here.
        inner, outer = name and f"{name}.expand", name and f"{name}.contract"
        if inner in self.ranges and outer in self.ranges:  # with no change of shape between them, all three fuse
            (hidden,) = self._convolve(self._as_bytes(self.normalise(x), inner), [expand], self.ranges[inner])
            hidden = self._rounded(self.op.gelu(hidden, "erf"), self.ranges[outer][:, None, :, None, None])
            (change,) = self._convolve(hidden, [contract], self.ranges[outer])
            return x + self._as_tokens(change)
        return x + self.linear(self.op.gelu(self.linear(self.normalise(x), expand, inner), "erf"), contract, outer)

    def _with_fixed(self, key_and_value: list[Node], block: Block, fixed: np.ndarray | None) -> list[Node]:
        if fixed is None:
            return key_and_value
        pairs = zip(key_and_value, (block.key, block.value), strict=True)
        return [self.op.concat([own, self.for_each(layer.of(fixed))], 1) for own, layer in pairs]

    def _convolve(self, x: Node, layers: Sequence[Linear], ranges: np.ndarray) -> list[Node]:
        """Applies 8-bit linear layers as 1x1 convolutions, which AVX2 runs twice as fast as the matrix products."""
        op = self.op
        outputs = []
        for layer in layers:
            levels, scale, bias = quantise(*layer, ranges)
            weight = op.convert(op.constant(np.ascontiguousarray(levels[:, :, None, None])), "f32")
            y = op.convolution(x, weight * self.constant(scale[:, None, None, None]), [1, 1], [0, 0], [0, 0], [1, 1])
            outputs.append(y + self.constant(bias[None, :, None, None]))
        return outputs

    def _rounded(self, x: Node, ranges: np.ndarray) -> Node:
        low, high, _ = ranges
        return self.op.fake_quantize(x, *map(self.constant, (low, high, 0, 255)), 256)

    def _as_bytes(self, x: Node, name: str) -> Node:
        """Returns tokens as a picture of bytes.

        Rounded before the transposition, they need no copy. Rounded before the reshape too, they come out wrong, since
        OpenVINO then fuses the rounding into the normalisation along another axis.
        """
        picture = self.op.unsqueeze(x, 0)
        return self.op.transpose(self._rounded(picture, self.ranges[name]), [0, 3, 1, 2])

    def _as_tokens(self, x: Node) -> Node:
        return self.op.squeeze(self.op.transpose(x, [0, 2, 3, 1]), 0)
