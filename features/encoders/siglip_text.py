"""Encodes keywords and free text with the text tower of SigLIP or SigLIP 2."""

import functools
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from more_itertools import chunked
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


class Shortcut(NamedTuple):
    """Lets a tower compute only half of the tokens of a short text. scripts/tables/shortcut.py measures it.

    The network uses some of the padding as scratch space. The rest, and the prompt, are much the same for every word.
    """

    is_computed: np.ndarray  # (CONTEXT,) bool
    ids: np.ndarray  # (others,) the tokens that a text must have in the other places
    fixed: np.ndarray  # (layers, others, width) those tokens' mean as they enter each layer, normalised

    def fits(self, tokens: Sequence[int]) -> bool:
        return np.array_equal(np.compress(~self.is_computed, tokens), self.ids)


@dataclass(frozen=True)
class TextTower:
    checkpoint: Checkpoint
    padding: int  # the token that fills the context
    is_multilingual: bool

    def name(self, shortcut: Shortcut | None = None) -> str:
        """Returns the name of the whole network, or of the one that takes the shortcut."""
        return f"{self.checkpoint.name}-{'words' if shortcut else 'text'}"

    @property
    def shortcut_file(self) -> Path:
        return TABLES / f"{self.checkpoint.name}-shortcut.npz"

    @property
    def everyday_file(self) -> Path:
        """Returns the file of the everyday words' vectors, which scripts/tables/everyday.py makes."""
        return TABLES / f"{self.checkpoint.name}-everyday.npz"

    def shortcut(self, settings: EncoderSettings) -> Shortcut | None:
        """Returns the shortcut in 8 bits, whose rounding hides its error, and else None."""
        return Shortcut(**np.load(self.shortcut_file)) if self.checkpoint.precision(settings) == "int8" else None

    def identity(self, settings: EncoderSettings, shortcut: Shortcut | None = None) -> str:
        """Returns text that changes whenever one of the two networks would."""
        version = file_hash(self.shortcut_file)[:6] if shortcut else "v2"
        return f"{self.checkpoint.identity(settings, self.name(shortcut))} {version}"

    def reader(self, settings: EncoderSettings) -> TextReader:
        return TextReader(self, settings)

    def encode(self, settings: EncoderSettings, words: Sequence[str]) -> np.ndarray:
        """Returns (words, dimensions) unit vectors, computed on every core and cached on disk."""
        identity = f"{self.identity(settings)} {self.identity(settings, self.shortcut(settings))}"
        if settings.weights:
            identity += " " + file_hash(self.checkpoint.file(settings, "tokenizer.json"))
        ready = _ready_words(self.everyday_file) if self.checkpoint.is_published(settings) else {}
        return cached_vectors(identity, words, ready, lambda: self.reader(settings))


TOWERS = {  # by the encoder's name
    "siglip": TextTower(siglip.CHECKPOINT, padding=END, is_multilingual=False),
    "siglip2": TextTower(siglip2.CHECKPOINT, padding=0, is_multilingual=True),
}


class TextReader:
    """Holds a text tower, which threads may share. Each of its two networks is loaded when a text first needs it.

    The table of token vectors stays in the weights' file, and only a text's own rows are read: SigLIP 2's is 786 MB.
    """

    def __init__(self, tower: TextTower, settings: EncoderSettings) -> None:
        self.tower, self._settings, self._shortcut = tower, settings, tower.shortcut(settings)
        self._tokenizer = load_tokenizer(tower.checkpoint, settings)
        self._networks: dict[str, runtime.Network] = {}
        self._loading = threading.Lock()

    def tokens(self, text: str) -> list[int]:
        """Returns the padded token ids of a text's prompt."""
        ids = self._tokenizer.encode(prompt(text)).ids
        ids = [*(token for token in ids if token not in (END, self.tower.padding))][: CONTEXT - 1]
        return [*ids, END, *[self.tower.padding] * (CONTEXT - len(ids) - 1)]

    def inputs(self, tokens: Sequence[int], shortcut: Shortcut | None) -> list[np.ndarray]:
        """Returns the input that `build` declares."""
        computed = np.compress(shortcut.is_computed, tokens).tolist() if shortcut else tokens
        return [self._weights.rows(_TOKENS, computed)]

    def vector(self, text: str) -> np.ndarray:
        return self._run([self.tokens(text)], None)[0]

    def vectors(self, texts: Sequence[str]) -> Iterator[np.ndarray]:
        """Yields the texts' vectors, computed on every core and by the shortcut where a text fits it."""
        with ThreadPoolExecutor(cores()) as threads:
            for batch in threads.map(self._batch, chunked(texts, runtime.BATCH)):
                yield from batch

    def _batch(self, texts: list[str]) -> list[np.ndarray]:
        tokens = {text: self.tokens(text) for text in texts}
        short = {text: own for text, own in tokens.items() if self._shortcut and self._shortcut.fits(own)}
        found = dict(zip(short, self._run([*short.values()], self._shortcut), strict=True)) if short else {}
        return [found[text] if text in found else self.vector(text) for text in texts]

    def _run(self, texts: list[list[int]], shortcut: Shortcut | None) -> np.ndarray:
        return unit(self._network(shortcut).run(texts, lambda tokens: self.inputs(tokens, shortcut)))

    @functools.cached_property
    def _weights(self) -> Weights:
        return Weights(self.tower.checkpoint.file(self._settings))

    def _network(self, shortcut: Shortcut | None) -> runtime.Network:
        name, settings = self.tower.name(shortcut), self._settings
        with self._loading:
            if name not in self._networks:
                identity, builder = self.tower.identity(settings, shortcut), functools.partial(build, shortcut)
                batch = runtime.BATCH if shortcut else 1
                self._networks[name] = self.tower.checkpoint.network(settings, name, identity, builder, batch)
            return self._networks[name]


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


def build(shortcut: Shortcut | None, graph: Graph, weights: Weights) -> Node:
    positions, names = weights[_POSITIONS], weights.layers("text_model.encoder.layers")
    fixed: list[np.ndarray | None] = [None] * len(names)
    if shortcut:
        positions, fixed = positions[shortcut.is_computed], list(shortcut.fixed)
    x = graph.parameter(np.float32, *positions.shape) + graph.constant(positions)
    for name, others in zip(names[:-1], fixed, strict=False):
        layer = siglip.block(weights, name)
        x = graph.perceptron(graph.attention(x, layer, name, None, others), layer.expand, layer.contract, name)
    x = graph.last_layer(x, siglip.block(weights, names[-1]), len(positions) - 1, None, fixed[-1])
    head = Linear.read(weights, "text_model.head").after(*Linear.read(weights, "text_model.final_layer_norm"))
    return graph.linear(graph.normalise(x), head)
