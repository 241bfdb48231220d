"""Synthetic collections, mined in memory."""

import numpy as np
import pyarrow as pa

from tagmine.evaluation.in_memory import mining_context
from tagmine.mining.method import WordVectors
from tagmine.mining.vocabulary import everyday
from tagmine.mining.vocabulary.terms import count_terms
from tagmine.mining.vocabulary.words import Wishes, choose_vocabulary
from tagmine.store.images import Images, unit


def lists(terms):
    return pa.array(terms, pa.list_(pa.string()))


def as_images(vectors, terms, vocabulary, first_key=0, owners=None):
    keys = first_key + np.arange(len(vectors))
    tags = vocabulary.matrix(lists(terms or [[]] * len(keys)))
    return Images(keys, unit(vectors), tags, keys if owners is None else owners, np.full(len(keys), "", object))


def prepare(vectors, terms, listed=None, owners=None, text=None):
    """The context and vocabulary of a reference. `text` maps the words' names to their vectors."""
    owners = np.arange(len(vectors)) if owners is None else owners
    vocabulary = choose_vocabulary(count_terms(lists(terms), owners), Wishes(listed), len(vectors))
    images = as_images(vectors, terms, vocabulary, owners=owners)
    read = None
    if text:  # SigLIP's cosines are near 0.15 for a match, and the everyday words match only by chance
        others = unit(np.random.default_rng(0).normal(size=(len(everyday.entries()), vectors.shape[1])))
        words, mean = np.arange(len(vocabulary.names)), np.zeros(vectors.shape[1], np.float32)
        read = WordVectors.of(vocabulary.names, words, 0.15 * text(vocabulary.names), 0.15 * others, mean)
    return mining_context(images, images, vocabulary, read), vocabulary


def scenes(count, seed=0, subjects=8, dimensions=32, spread=0.7, kept=1.0):
    """Vectors around one centre for each subject; tags that name it with chance `kept`, and junk; the subjects."""
    centres = np.random.default_rng(99).normal(size=(subjects, dimensions))
    rng = np.random.default_rng(seed)
    shown = np.arange(count) % subjects
    vectors = centres[shown] + spread * rng.normal(size=(count, dimensions))
    terms = [[f"subject{subject}"] * (rng.random() < kept) + [f"junk{rng.integers(5)}"] for subject in shown]
    return vectors, terms, shown
