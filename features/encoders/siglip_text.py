"""Encodes keywords and free text with the text tower of SigLIP or SigLIP 2."""

import functools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from ...store.errors import InputError
from ...store.images import unit
from ...store.process import cores
from . import siglip, siglip2
from .checkpoint import TABLES, Checkpoint, Weights, file_hash
from .graphs import runtime
from .graphs.transformer import Graph, Linear, Node
from .settings import EncoderSettings
from .text import cached_vectors, prompt

CONTEXT = 64  # tokens. The network computes in the padding too and its output is the last token, so none can be cut
END = 1  # the token that ends a text
_TOKENS, _POSITIONS = (f"text_model.embeddings.{kind}_embedding.weight" for kind in ("token", "position"))


@dataclass(frozen=True)
class TextTower:
    checkpoint: Checkpoint
    padding: int  # the token that fills the context
    is_multilingual: bool

    @property
    def name(self) -> str:
        return f"{self.checkpoint.name}-text"

    @property
    def everyday_file(self) -> Path:
        """Returns the file of the everyday words' vectors, which benchmarks/everyday.py makes."""
        return TABLES / f"{self.checkpoint.name}-everyday.npz"

    def reader(self, settings: EncoderSettings) -> "TextReader":
        return TextReader(self, settings)

    def encode(self, settings: EncoderSettings, words: Sequence[str]) -> np.ndarray:
        """Returns (words, dimensions) unit vectors, computed on every core and cached on disk."""
        identity = f"{self.checkpoint.identity(settings, self.name)} v1"
        if settings.weights:
            identity += " " + file_hash(self.checkpoint.file(settings, "tokenizer.json"))
        ready = _ready_words(self.everyday_file) if self.checkpoint.is_published(settings) else {}
        return cached_vectors(identity, words, ready, lambda: self.reader(settings))


TOWERS = {  # by the encoder's name
    "siglip": TextTower(siglip.CHECKPOINT, padding=END, is_multilingual=False),
    "siglip2": TextTower(siglip2.CHECKPOINT, padding=0, is_multilingual=True),
}


class TextReader:
    """Holds a loaded text tower, which threads may share.

    The table of token vectors stays in the weights' file, and only a text's own rows are read: SigLIP 2's is 786 MB.
    """

    def __init__(self, tower: TextTower, settings: EncoderSettings) -> None:
        self.tower, checkpoint = tower, tower.checkpoint
        self._tokenizer = load_tokenizer(checkpoint, settings)
        identity = f"{checkpoint.identity(settings, tower.name)} v2"
        self._network = checkpoint.network(settings, tower.name, identity, build)
        self._weights = Weights(checkpoint.file(settings))

    def tokens(self, text: str) -> list[int]:
        """Returns the padded token ids of a text's prompt."""
        ids = self._tokenizer.encode(prompt(text)).ids
        ids = [*(token for token in ids if token not in (END, self.tower.padding))][: CONTEXT - 1]
        return [*ids, END, *[self.tower.padding] * (CONTEXT - len(ids) - 1)]

    def inputs(self, text: str) -> list[np.ndarray]:
        """Returns the input that `build` declares."""
        return [self._weights.rows(_TOKENS, self.tokens(text))]

    def vector(self, text: str) -> np.ndarray:
        return unit(self._network.run([text], self.inputs))[0]

    def vectors(self, texts: Sequence[str]) -> Iterator[np.ndarray]:
        with ThreadPoolExecutor(cores()) as threads:
            yield from threads.map(self.vector, texts)


def load_tokenizer(checkpoint: Checkpoint, settings: EncoderSettings) -> Any:
    path = checkpoint.file(settings, "tokenizer.json")
    try:
        tokenizer: Any = Tokenizer.from_file(str(path))
        # Version 1 of the library needs this step. `transformers` holds it at 0.23, which lacks it.
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    except Exception as error:  # the library has no error type of its own
        raise InputError(f"cannot read {path}: {runtime.cause(error)}") from error


@functools.cache
def _ready_words(file: Path) -> dict[str, bytes]:
    with np.load(file) as stored:
        words, vectors = stored["words"].tolist(), unit(stored["vectors"].astype(np.float32))
    return {word: vector.tobytes() for word, vector in zip(words, vectors, strict=True)}


def build(graph: Graph, weights: Weights) -> Node:
    positions = weights[_POSITIONS]
    x = graph.parameter(np.float32, *positions.shape) + graph.constant(positions)
    *layers, last = weights.layers("text_model.encoder.layers")
    for name in layers:
        x = graph.layer(x, siglip.block(weights, name), name)
    head = Linear.read(weights, "text_model.head").after(*Linear.read(weights, "text_model.final_layer_norm"))
    return graph.linear(graph.normalise(graph.last_layer(x, siglip.block(weights, last), CONTEXT - 1, None)), head)
