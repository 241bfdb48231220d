"""Turns a whole picture into the tokens of a vision transformer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from ...pictures.decode import decode
from ..encoder import Encoded
from .runtime import Network
from .transformer import Graph, Linear, Node


@dataclass(frozen=True)
class Patches:
    """Cuts a picture into at most `side` squared patches, on the grid nearest its shape. Spare tokens are masked."""

    pixels: int  # the side of one patch
    side: int
    aspects: tuple[float, ...] = ()  # the aspect ratios of the grids besides the square one, each used both ways round
    resampling: Image.Resampling = Image.Resampling.BICUBIC

    @property
    def grids(self) -> list[tuple[int, int]]:
        """Returns the rows and columns of each grid that a picture may be cut on."""
        rows = {round(self.side / aspect**0.5) for aspect in (1, *self.aspects)}
        landscape = [(count, self.side**2 // count) for count in rows]
        return sorted({*landscape, *((long, short) for short, long in landscape)})

    def grid(self, image: Image.Image) -> tuple[int, int]:
        return min(self.grids, key=lambda grid: abs(math.log(grid[0] * image.width / grid[1] / image.height)))

    def cut(self, file: bytes) -> tuple[np.ndarray, int]:
        """Returns the inputs that `embed` declares: the patches, and the number of their grid."""
        image = decode(file, self.side * self.pixels)
        rows, columns = self.grid(image)
        resized = np.asarray(image.resize((columns * self.pixels, rows * self.pixels), self.resampling))
        patches = resized.reshape(rows, self.pixels, columns, -1).swapaxes(1, 2).reshape(rows * columns, -1)
        return self._padded(patches), self.grids.index((rows, columns))

    def embed(
        self, graph: Graph, kernel: Linear, mean: Sequence[float], deviation: Sequence[float], positions: np.ndarray
    ) -> tuple[Node, Node]:
        """Returns the tokens and their mask. `kernel` is the published convolution over standardised colours."""
        patches = graph.parameter(np.uint8, self.side**2, 3 * self.pixels**2)
        grid = graph.parameter(np.int32)
        centre, spread = (np.tile(np.array(values, np.float32), self.pixels**2) for values in (mean, deviation))
        layer = Linear(kernel.weight.transpose(0, 2, 3, 1).reshape(len(kernel.bias), -1), kernel.bias)
        x = graph.linear(graph.op.convert(patches, "f32"), layer.after(1 / 255 / spread, -centre / spread))
        return x + graph.lookup(self.tables(positions), grid), graph.lookup(self.masks, grid)

    def tables(self, positions: np.ndarray) -> list[np.ndarray]:
        """Returns the position table of each grid."""
        return [self._padded(_interpolated(positions, rows, columns)) for rows, columns in self.grids]

    @property
    def masks(self) -> list[np.ndarray]:
        """Returns what each grid adds to the logits of attention, which hides its spare tokens."""
        return [np.where(np.arange(self.side**2) < rows * columns, 0, -1e4) for rows, columns in self.grids]

    def _padded(self, tokens: np.ndarray) -> np.ndarray:
        return np.concatenate([tokens, tokens[: self.side**2 - len(tokens)]])


@dataclass(frozen=True)
class PatchEncoder:
    patches: Patches
    network: Network

    def encode(self, files: Sequence[bytes]) -> Encoded:
        return Encoded(self.network.run(files, self.patches.cut))


def _interpolated(positions: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Resizes a position table. In 32 bits the sums would depend on BLAS's threads, and 8-bit layers magnify that."""
    side = math.isqrt(len(positions))
    across = _bicubic(side, columns) @ positions.reshape(side, side, -1)
    return (_bicubic(side, rows) @ across.reshape(side, -1)).reshape(rows * columns, -1).astype(np.float32)


def _bicubic(old: int, new: int) -> np.ndarray:
    """Returns (new, old) resampling weights: Keys' kernel with a = -0.75 and no smoothing, as the publishers use."""
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    d = np.abs(taps - centres[:, None])
    weights = np.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (((d - 5) * d + 8) * d - 4))
    matrix = np.zeros((new, old))
    np.add.at(matrix, (np.arange(new)[:, None], np.clip(taps, 0, old - 1)), weights)
    return matrix
