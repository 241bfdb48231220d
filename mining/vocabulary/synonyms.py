"""Merges synonyms that the everyday list lacks: words whose text is alike, and whose pictures are too."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from . import everyday
from .words import Vocabulary

ALIKE = 0.955  # the least cosine between the text vectors of two synonyms
APART = 1.3  # the most squared distance between two synonyms' mean pictures, in units of what chance alone gives
# Taggers often give both of two synonyms, as with "nyc" and "newyork". Then the texts may be a little less alike.
ALIKE_IF_SHARED, SHARED = 0.935, 1 / 3  # of each word's images
LEAST_IMAGES = 4


def merge_synonyms(
    vocabulary: Vocabulary, read: np.ndarray, cosines: np.ndarray, vectors: np.ndarray, tags: sparse.csr_array
) -> Vocabulary:
    """Returns the vocabulary with each synonym merged into the word that it matches.

    `cosines` are between the `read` words' texts. `vectors` and `tags` are of a sample of the reference.
    Only a word that is neither everyday nor asked for can join another: the one that reads most like it.
    """
    names, carriers = vocabulary.meanings, sparse.csc_array(tags[:, read])
    is_free = [word >= vocabulary.asked and not everyday.find(names[word]) for word in read]
    is_plain = np.array([not any(map(str.isdigit, names[word])) for word in read])  # numbers all read alike
    cosines = cosines * is_plain * (np.diff(carriers.indptr) >= LEAST_IMAGES)
    np.fill_diagonal(cosines, 0)
    into: dict[int, int] = {}
    for row in reversed(np.flatnonzero(is_free & is_plain & (cosines.max(axis=1, initial=0) >= ALIKE_IF_SHARED))):
        other = int(cosines[row].argmax())
        word, target = int(read[row]), int(read[other])
        ours, theirs = (carriers[:, [column]].indices for column in (row, other))
        is_narrower = f" {names[target]} " in f" {names[word]} " or f" {names[word]} " in f" {names[target]} "
        if len(ours) < LEAST_IMAGES or is_narrower or target in into:
            continue
        is_shared = len(np.intersect1d(ours, theirs)) >= SHARED * max(len(ours), len(theirs))
        is_alike = cosines[row, other] >= ALIKE and word not in into.values()  # likeness alone would drift in a chain
        if is_shared or (is_alike and _look_alike(vectors, ours, theirs)):
            into[word] = target
    spellings, counts = [list(own) for own in vocabulary.spellings], list(vocabulary.counts)
    for word, target in into.items():
        spellings[target] += spellings[word]
        counts[target] += counts[word]
    columns = {name: getattr(vocabulary, name) for name in ("names", "meanings", "untranslated", "one_owner")}
    columns |= {"spellings": spellings, "counts": counts}
    kept = {name: [item for word, item in enumerate(own) if word not in into] for name, own in columns.items()}
    return replace(vocabulary, **kept)


def _look_alike(vectors: np.ndarray, ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Tells whether two sets of images could be samples of one distribution.

    The names of two related breeds have similar text vectors, but their images do not pass this.
    """
    ours = np.setdiff1d(ours, theirs)
    if not len(ours):  # the one word never comes without the other
        return True
    one, other = vectors[ours], vectors[theirs]
    variance = (one.var(axis=0).sum() * len(one) + other.var(axis=0).sum() * len(other)) / (len(one) + len(other) - 2)
    return bool(
        np.square(one.mean(axis=0) - other.mean(axis=0)).sum() <= APART * variance * (1 / len(one) + 1 / len(other))
    )
