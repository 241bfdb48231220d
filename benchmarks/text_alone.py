"""Fit the weights of the text tower's evidence for a folder that has no tags: `TEXT_ALONE` in mining/text.py.

Folders and word lists are drawn from the references of Corel5k and NUS-WIDE. No truth file is read.
"""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa
from photos import DATA
from scipy import sparse
from scipy.special import expit

from tagmine.evaluation.in_memory import encode_rows, read_data_set
from tagmine.features.encoders.settings import EncoderSettings
from tagmine.mining.auto.method import UNFITTED_CUT
from tagmine.mining.auto.text import TEXT_ALONE, Text
from tagmine.mining.logistic import Logistic, fit_logistic
from tagmine.mining.method import TextVectors
from tagmine.mining.vocabulary.terms import choose_vocabulary, count_terms
from tagmine.model import encoders
from tagmine.store.images import Images, unit

KINDS = ("mixed", "themed", "of one or two subjects")
Pairs = tuple[np.ndarray, np.ndarray, np.ndarray]  # features; is true; the word is true of no image in its folder


def load(name: str, folder: Path | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Vectors of the images and of the listed words, and (images, words) tags."""
    data, settings = read_data_set(str(DATA / name)), encoders.resolve(EncoderSettings("siglip"))
    terms: pa.ListArray = data.reference["tags"].combine_chunks()
    vocabulary = choose_vocabulary(count_terms(terms, np.arange(len(terms))), data.listed, len(terms))
    if folder:
        vectors = np.load(folder / f"siglip-{name}-reference.npy")
    else:
        vectors = encode_rows(data.reference, encoders.load(settings)).vectors
    return (
        vectors,
        encoders.encode_text(settings, data.listed),
        vocabulary.matrix(terms)[:, : len(data.listed)].toarray() > 0,
    )


def draw(vectors: np.ndarray, text: np.ndarray, tags: np.ndarray, kind: str, rng: np.random.Generator) -> Pairs:
    chances = np.sqrt(tags.sum(axis=0))
    words = rng.choice(len(text), rng.choice([2, 6, 15, 40]), replace=False, p=chances / chances.sum())
    pool = np.arange(len(vectors))
    if kind == "themed":
        centred = unit(vectors - vectors.mean(axis=0))
        pool = np.argsort(-(centred @ rng.choice(centred, 4).T).max(axis=1))[: len(vectors) // 12]
    elif kind != "mixed":
        pool = np.flatnonzero(tags[:, words[: rng.integers(1, 3)]].any(axis=1))
    rows = rng.permutation(pool)[: rng.choice([20, 60, 300])]
    mean, untagged = vectors[rows].mean(axis=0), sparse.csr_array((len(rows), len(words)), dtype=np.float32)
    images = Images(rows, unit(vectors[rows] - mean), untagged, rows, np.full(len(rows), ""))
    read = TextVectors.centred(text[words], mean, (vectors[rows] ** 2).mean(axis=0))
    features, true = (
        Text.fit(images, read, np.ones(len(words), bool)).alone_of_all(images.vectors),
        tags[rows][:, words],
    )
    kept = rng.permutation(true.size)[:400]
    absent = np.broadcast_to(~true.any(axis=0), true.shape)
    return np.reshape(features, (len(features), -1))[:, kept], true.ravel()[kept], absent.ravel()[kept]


def joined(parts: list[Pairs]) -> Pairs:
    return tuple(np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))


def fit(parts: list[Pairs]) -> Logistic:
    features, true, _ = joined(parts)
    return fit_logistic(list(features), true, np.ones(len(true)))[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vectors", type=Path, help="ready vectors, as siglip-DATASET-reference.npy")
    folder, rng, pairs = parser.parse_args().vectors, np.random.default_rng(0), {}
    for name in ("corel5k", "nuswide"):
        data = load(name, folder)
        pairs |= {(name, kind): joined([draw(*data, kind, rng) for _ in range(150)]) for kind in KINDS}
        print(f"fitted on {name}:", fit([pairs[name, kind] for kind in KINDS]).weights.round(2))
    print("fitted on both:", fit(list(pairs.values())).weights.round(2), "\nin use:", TEXT_ALONE.weights)
    for (name, kind), (features, true, absent) in pairs.items():
        given = expit(TEXT_ALONE.logits(list(features))) >= UNFITTED_CUT
        rates = f"precision {true[given].mean():.2f}, recall {given[true].mean():.2f}"
        print(f"{name}, {kind}: {rates}; a word that no photo has goes to {given[absent].mean():.1%} of them")


if __name__ == "__main__":
    main()
