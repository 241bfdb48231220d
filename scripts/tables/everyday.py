"""Remakes what tagmine knows of the everyday words. Run it after a change to everyday.txt, the prompt or the weights.

python -m scripts.tables.everyday           writes siglip-everyday.npz and siglip2-everyday.npz
python -m scripts.tables.everyday OUT...    prints WEIGHTS and CUT for mining/auto/text_alone.py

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
from tagmine.mining.auto.judge import Judge
from tagmine.mining.logistic import fit_logistic
from tagmine.mining.vocabulary import everyday
from tagmine.model import encoders
from tagmine.model.folder import find_model
from tagmine.model.model import open_model

PHOTOS = 3000  # of each run
WELL_LEARNT = 15  # tagged images


def write_vectors(encoder: str) -> None:
    words, tower = [entry.name for entry in everyday.entries()], siglip_text.TOWERS[encoder]
    with mock.patch.object(siglip_text, "_ready_words", return_value={}):
        vectors = tower.encode(encoders.resolve(EncoderSettings(encoder, precision="fp32")), words)
    np.savez_compressed(tower.everyday_file, words=words, vectors=vectors.astype(np.float16))


def lessons(out: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For the everyday words that the tags teach well: the text's features, `auto`'s chances, and what it publishes."""
    model = open_model(find_model(out))
    context, fitted = model.context, model.fitted
    words, images = context.words, context.reference.sample(PHOTOS)
    photos = words.text.uncentred(images.vectors)
    taught = np.flatnonzero(words.indexed & (words.counts >= WELL_LEARNT))
    taught = [word for word in taught if everyday.find(words.names[word])]
    entries = [everyday.find(words.names[word]) for word in taught]
    fits = text_alone.everyday_fits(photos, words.text)
    shares = fits[:, [entry.number for entry in entries]] - text_alone.log_total(fits)
    features = [shares, np.broadcast_to([entry.commonness for entry in entries], shares.shape)]
    cuts = fitted.arrays["cuts"].copy()
    fitted.arrays["cuts"] = cuts / 100
    with mock.patch("tagmine.mining.auto.judge.MOST_PAIRS", len(words.names)):
        found = Judge(context, fitted)(images)
    chances = sparse.csr_array((found.chances, (found.images, found.words)), images.tags.shape)[:, taught].toarray()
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
    if outs := parser.parse_args().outs:
        print_weights(outs)
    else:
        for name in siglip_text.TOWERS:
            write_vectors(name)
