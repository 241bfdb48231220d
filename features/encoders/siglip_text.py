"""Encodes keywords and free text with the text tower of SigLIP or SigLIP 2."""

import functools
import unicodedata
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tokenizers import CompiledTokenizer, Tokenizer

from ...store.errors import InputError
from ...store.images import unit
from ...store.process import cores
from ...store.spelling import lowered
from . import cache, runtime, siglip, siglip2
from .checkpoint import Checkpoint, Weights, file_hash
from .settings import EncoderSettings
from .transformer import Graph, Linear, Node

PROMPT = "an image tagged {}"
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
        return Path(__file__).with_name(f"{self.checkpoint.name}-everyday.npz")

    def can_read(self, text: str) -> bool:
        """Tells whether the tower knows a text's script. To one that does not, all such texts are much the same."""
        letters = (letter for letter in text if letter.isalpha() and not letter.isascii())
        return self.is_multilingual or all("LATIN" in unicodedata.name(letter, "") for letter in letters)

    def encode(self, settings: EncoderSettings, words: Sequence[str]) -> np.ndarray:
        """Returns (words, dimensions) unit vectors, computed on every core and cached on disk."""
        identity = f"{self.checkpoint.identity(settings, self.name)} v1"
        if settings.weights:
            identity += " " + file_hash(self.checkpoint.file(settings, "tokenizer.json"))
        asked = [*words] or [""]  # one vector at least, to know their length
        ready = _ready_words(self.everyday_file) if self.checkpoint.is_published(settings) else {}
        known = {word: ready.get(word) or cache.read("words", f"{identity} {PROMPT.format(word)}") for word in asked}
        if missing := [word for word, vector in known.items() if not vector]:
            reader = TextReader(self, settings)

            def compute(word: str) -> None:
                known[word] = vector = reader.vector(word).tobytes()
                cache.write("words", f"{identity} {PROMPT.format(word)}", vector)

            with ThreadPoolExecutor(cores()) as threads:
                list(threads.map(compute, missing))
        return np.array([np.frombuffer(known[word] or b"", np.float32) for word in asked])[: len(words)]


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
        """Returns the padded token ids of a text's prompt. Both towers were trained on lower case."""
        spaced = text.replace("_", " ").replace("-", " ")  # SigLIP's tokenizer would drop these, and join the parts
        ids = self._tokenizer.encode(PROMPT.format(lowered(spaced))).ids
        ids = [*(token for token in ids if token not in (END, self.tower.padding))][: CONTEXT - 1]
        return [*ids, END, *[self.tower.padding] * (CONTEXT - len(ids) - 1)]

    def inputs(self, text: str) -> list[np.ndarray]:
        """Returns the input that `build` declares."""
        return [self._weights.rows(_TOKENS, self.tokens(text))]

    def vector(self, text: str) -> np.ndarray:
        return unit(self._network.run([text], self.inputs))[0]


def load_tokenizer(checkpoint: Checkpoint, settings: EncoderSettings) -> CompiledTokenizer:
    path = checkpoint.file(settings, "tokenizer.json")
    try:
        return Tokenizer.from_file(str(path)).compile()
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
