"""Computes the word-to-word relation that a hierarchy of senses gives (Jiang and Conrath 1997)."""

import numpy as np
from scipy import sparse

from ..correlations import RELATED
from ..ranking import from_columns, top_columns


def jiang_conrath(senses: list[list[list[int]]], counts: np.ndarray) -> sparse.csr_array:
    """Returns (words, words) 1 / (1 + distance) between two words' closest senses, at the best entries of each row.

    A sense lists itself and then its ancestors. Information content comes from the words' `counts` in the reference.
    """
    size = len(senses)
    flat = [sense for own in senses for sense in own]
    owners = np.repeat(np.arange(size), [len(own) for own in senses])
    known, starts = np.unique(owners, return_index=True)
    under: dict[int, list[int]] = {}
    for row, sense in enumerate(flat):
        for concept in sense:
            under.setdefault(concept, []).append(row)
    members = {concept: np.array(rows) for concept, rows in under.items()}
    mass = (counts[owners] + 1) / np.bincount(owners, minlength=size)[owners]
    total = mass.sum()
    content = {concept: np.log(total / mass[rows].sum()) for concept, rows in members.items()}
    own_content = np.array([content[sense[0]] for sense in flat])

    columns = np.tile(np.arange(min(RELATED, size)), (size, 1))
    values = np.zeros(columns.shape, np.float32)
    for word in known:
        distance = np.full(len(flat), np.inf)
        for sense in senses[word]:
            shared = np.zeros(len(flat))
            for concept in sorted((c for c in sense if content[c] > 1e-9), key=content.__getitem__):
                shared[members[concept]] = content[concept]
            distance = np.minimum(distance, content[sense[0]] + own_content - 2 * shared)
        similarity = np.zeros(size)
        similarity[known] = 1 / (1 + np.minimum.reduceat(distance, starts))
        similarity[word] = 0
        columns[word] = top_columns(similarity[None], RELATED)[0]
        values[word] = similarity[columns[word]]
    relation = from_columns(values, columns, size)
    relation.eliminate_zeros()
    return relation
