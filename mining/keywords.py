"""Turns a method's scores into the pairs that are indexed, and the keywords that each image is given."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from .method import Words
from .ranking import entry_rows, places
from .vocabulary.repeats import without_repeats


def indexed_pairs(scores: sparse.csr_array, words: Words, cut: float | np.ndarray) -> sparse.csr_array:
    """Returns the (targets, words) scores that are above zero and reach the cut, for the words that may be keywords."""
    values = np.clip(scores.data, 0, 1).astype(np.float32)
    kept = (
        (values > 0)
        & (values >= np.broadcast_to(cut, len(words.names))[scores.indices])
        & words.indexed[scores.indices]
    )
    return sparse.csr_array((values[kept], (entry_rows(scores)[kept], scores.indices[kept])), shape=scores.shape)


def best_keywords(
    pairs: sparse.csr_array, words: Words, most: int, *, pad: bool, but: Sequence[int] = ()
) -> tuple[np.ndarray, ...]:
    """Picks each target's `most` best keywords, and returns four arrays: target, rank from 1, word and score.

    With `pad`, the commonest words fill any places that are left, `but` not as the pairs that are listed, which
    are numbered as target * words + word.
    """
    target, word, score = entry_rows(pairs), pairs.indices, pairs.data
    short = np.flatnonzero(np.diff(pairs.indptr) < most)
    if pad and len(short):
        candidates = np.flatnonzero(words.indexed)
        commonest = candidates[np.argsort(-words.counts[candidates], kind="stable")[:most]]
        is_barred = np.isin(short[:, None] * len(words.names) + commonest, but)
        row, column = np.nonzero((pairs[short][:, commonest].toarray() == 0) & ~is_barred)
        target, word = np.append(target, short[row]), np.append(word, commonest[column])
        score = np.append(score, np.zeros(len(row), np.float32))
    order = np.lexsort((word, -words.counts[word], np.negative(score), target))
    if words.parts is not None and not pad:
        order = order[without_repeats(target[order], word[order], words.parts, most)]
    rank = places(target[order]) + 1
    order = order[rank <= most]
    return target[order], rank[rank <= most], word[order], score[order]
