"""Encodes keywords with SigLIP's text tower."""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from tokenizers import CompiledTokenizer, Tokenizer

from ...store.errors import InputError
from ...store.images import unit
from ...store.process import cores
from . import cache, runtime
from .checkpoint import Weights, file_hash
from .settings import EncoderSettings
from .siglip import CHECKPOINT, block
from .transformer import Graph, Linear, Node

PROMPT = "an image tagged {}"
EVERYDAY = Path(__file__).with_name("siglip-everyday.npz")  # benchmarks/everyday.py makes it
CONTEXT = 64  # tokens. The network computes in the padding too and its output is the last token, so none can be cut
END = 1  # the token that both ends and pads a text


def encode(settings: EncoderSettings, words: Sequence[str]) -> np.ndarray:
    """Returns (words, dimensions) unit vectors, computed on every core and cached on disk."""
    identity = f"{CHECKPOINT.identity(settings, 'siglip-text')} v1"
    if settings.weights:
        identity += " " + file_hash(CHECKPOINT.file(settings, "tokenizer.json"))
    asked = [*words] or [""]  # one vector at least, to know their length
    ready = _ready_words() if CHECKPOINT.weights_hash(settings) == CHECKPOINT.sha256 else {}
    known = {word: ready.get(word) or cache.read("words", f"{identity} {PROMPT.format(word)}") for word in asked}
    if missing := [word for word, vector in known.items() if not vector]:
        prepare = functools.partial(tokens, tokenizer(settings))
        network = CHECKPOINT.network(settings, "siglip-text", identity, build)

        def compute(word: str) -> None:
            known[word] = vector = unit(network.run([word], prepare)).tobytes()
            cache.write("words", f"{identity} {PROMPT.format(word)}", vector)

        with ThreadPoolExecutor(cores()) as threads:
            list(threads.map(compute, missing))
    return np.array([np.frombuffer(known[word] or b"", np.float32) for word in asked])[: len(words)]


@functools.cache
def _ready_words() -> dict[str, bytes]:
    """Returns the vectors of the everyday words, which ship with the package."""
    with np.load(EVERYDAY) as stored:
        words, vectors = stored["words"].tolist(), unit(stored["vectors"].astype(np.float32))
    return {word: vector.tobytes() for word, vector in zip(words, vectors, strict=True)}


def tokenizer(settings: EncoderSettings) -> CompiledTokenizer:
    path = CHECKPOINT.file(settings, "tokenizer.json")
    try:
        return Tokenizer.from_file(str(path)).compile()
    except Exception as error:  # the library has no error type of its own
        raise InputError(f"cannot read {path}: {runtime.cause(error)}") from error


def tokens(tokenizer: CompiledTokenizer, word: str) -> list[list[int]]:
    """Returns the padded token ids of a word's prompt, which are the input that `build` declares."""
    spaced = word.replace("_", " ").replace("-", " ")  # the tokenizer would drop these, and join the parts
    ids = tokenizer.encode(PROMPT.format(spaced)).ids[: CONTEXT - 1]
    return [ids + [END] * (CONTEXT - len(ids))]


def build(graph: Graph, weights: Weights) -> Node:
    x = graph.lookup(weights["text_model.embeddings.token_embedding.weight"], graph.parameter(np.int32, CONTEXT))
    x += graph.constant(weights["text_model.embeddings.position_embedding.weight"])
    *layers, last = weights.layers("text_model.encoder.layers")
    for name in layers:
        x = graph.layer(x, block(weights, name), name)
    head = Linear.read(weights, "text_model.head").after(*Linear.read(weights, "text_model.final_layer_norm"))
    return graph.linear(graph.normalise(graph.last_layer(x, block(weights, last), CONTEXT - 1, None)), head)
