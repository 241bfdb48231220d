"""Remakes what tagmine knows of the everyday words. Run it after a change to everyday.txt, the prompt or the weights.

python benchmarks/everyday.py           writes siglip-everyday.npz
python benchmarks/everyday.py OUT...    prints WEIGHTS and CUT for mining/auto/text_alone.py

Each OUT is a finished default run on tagged everyday photos. Only its reference is read, and no true labels.
"""

import argparse
from unittest import mock

import numpy as np
from scipy import sparse
from scipy.special import expit

from tagmine.features.encoders import siglip_text
from tagmine.features.encoders.settings import EncoderSettings
from tagmine.mining.auto import text_alone
from tagmine.mining.auto.method import judge
from tagmine.mining.logistic import fit_logistic
from tagmine.mining.vocabulary import everyday
from tagmine.model import encoders
from tagmine.pipelines.model import open_searchable
from tagmine.store.snapshot import open_snapshot

PHOTOS = 3000  # of each run
WELL_LEARNT = 15  # tagged images


def write_vectors() -> None:
    words = [entry.name for entry in everyday.entries()]
    with mock.patch.object(siglip_text, "_ready_words", dict):
        vectors = siglip_text.encode(encoders.resolve(EncoderSettings("siglip")), words)
    np.savez_compressed(siglip_text.EVERYDAY, words=words, vectors=vectors.astype(np.float16))


def lessons(out: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For the everyday words that the tags teach well: the text's features, `auto`'s chances, and what it publishes."""
    work, searchable = open_searchable(open_snapshot(out))
    context, fitted = searchable.model.open(work)
    words, images = context.words, context.reference.sample(PHOTOS)
    photos = words.text.uncentred(images.vectors)
    taught = np.flatnonzero(words.indexed & (words.counts >= WELL_LEARNT))
    taught = [word for word in taught if everyday.find(words.names[word])]
    entries = [everyday.find(words.names[word]) for word in taught]
    vectors = words.text.everyday[[entry.number for entry in entries]]
    features = text_alone.features(photos, vectors, np.array([entry.commonness for entry in entries]), words.text)
    cuts = fitted.arrays["cuts"].copy()
    fitted.arrays["cuts"] = cuts / 100
    with mock.patch("tagmine.mining.auto.method.MOST_PAIRS", len(words.names)):
        chances = sparse.csr_array(judge(images, context, fitted).chances)[:, taught].toarray()
    return np.reshape(features, (len(features), -1)), chances.ravel(), (chances >= cuts[taught]).ravel()


def print_weights(outs: list[str]) -> None:
    features, chances, published = map(np.hstack, zip(*map(lessons, outs), strict=True))
    weights = fit_logistic(features, chances, np.ones(len(chances)), np.zeros(len(features) + 1), 1.0)
    found = expit(weights[:-1] @ features + weights[-1])
    cuts = np.arange(0.1, 0.55, 0.05)
    agreement = [2 * published[found >= cut].sum() / (published.sum() + (found >= cut).sum()) for cut in cuts]
    print("WEIGHTS", weights.round(2), f"CUT {cuts[np.argmax(agreement)]:.2f}, where F1 is {max(agreement):.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("outs", nargs="*")
    outs = parser.parse_args().outs
    print_weights(outs) if outs else write_vectors()
