"""Computes word-to-word relations, and refines scores over them (Liu et al. 2008)."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from .method import Words
from .ranking import top_columns, unit_sums

RELATED = 20  # entries kept for each word
EPSILON = 0.5  # the share of co-occurrence in the combined relation (Eq. 17)
BLOCK = 2_000_000  # word pairs held at once


def correlate(
    rows: np.ndarray, tag_shards: Iterable[sparse.csr_array], words: Words
) -> tuple[sparse.csr_array, sparse.csr_array, sparse.csr_array]:
    """Returns the co-occurrence, content and combined relations (Eq. 15, 16 and 17) of the words `rows`.

    Each is (rows, words), in 0..1, and is stored only at the best entries of Eq. 17.
    A row of Eq. 15 is divided by its bound, n log N. Eq. 16 is the mean cosine between two words' exemplars.
    Any word may point to a keyword, but only keywords are pointed to, so a long tail of other tags costs little.
    """
    shape, keywords = (len(rows), len(words.names)), np.flatnonzero(words.indexed)
    together, images = sparse.csr_array((len(rows), len(keywords)), dtype=np.float32), 0
    for tags in tag_shards:
        together += tags[:, rows].T.tocsr() @ tags[:, keywords]
        images += len(tags.indptr) - 1
    counts = np.maximum(words.counts[rows], 1)
    rarity = (np.log(max(images, 1) / counts) / (counts * np.log(max(images, 2)))).astype(np.float32)
    centres = words.exemplars.means()
    looks = centres[keywords]
    columns = np.zeros((len(rows), min(RELATED, len(keywords))), np.int64)
    values = np.zeros((3, *columns.shape), np.float32)
    step = max(1, BLOCK // max(len(keywords), 1))
    for start in range(0, len(rows), step):
        block = slice(start, start + step)
        cooccurrence = together[block].toarray() * rarity[block, None]
        content = np.clip(centres[rows[block]] @ looks.T, 0, 1)
        combined = EPSILON * cooccurrence + (1 - EPSILON) * content
        combined[rows[block, None] == keywords] = 0
        columns[block] = np.sort(top_columns(combined, RELATED), axis=1)
        values[:, block] = [np.take_along_axis(v, columns[block], axis=1) for v in (cooccurrence, content, combined)]
    kept = values[2] > 0
    starts = np.concatenate([[0], np.cumsum(kept.sum(axis=1))])
    others = keywords[columns[kept]]
    cooccurrence, content, combined = (sparse.csr_array((v[kept], others, starts), shape=shape) for v in values)
    return cooccurrence, content, combined


def refine(
    scores: sparse.csr_array, relation: sparse.csr_array, beta: float = 0.3, rounds: int = 1
) -> sparse.csr_array:
    """Applies Eq. 22 to (images, words) scores, with the rows of the (words, words) relation scaled to sum to 1."""
    relation, refined = unit_sums(relation), scores
    for _ in range(rounds):
        refined = beta * (refined @ relation) + (1 - beta) * scores
    return refined
