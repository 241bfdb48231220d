"""Models the image-to-word relation: P(word | reference image)."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..ranking import entry_rows, places, unit_sums

MU = 7.33  # the weight of an image's own tags against the collection's (Eq. 21)
ALPHA = 0.1  # the share of a multinomial that comes from the collection (Jeon et al. 2003)
DECAY = 0.8  # in `rare_first`, each word of an image weighs this much of the one before


@dataclass(frozen=True)
class WordModel:
    """Holds P(word | image) as own[image, word] + background[word]."""

    own: sparse.csr_array
    background: np.ndarray

    def expect(self, weights: sparse.csr_array) -> sparse.csr_array:
        """Returns the scores of Eq. 2 at the words that some neighbour carries. The rows of `weights` must sum to 1."""
        scores = sparse.csr_array(weights @ self.own).sorted_indices()
        scores.data += self.background[scores.indices]
        return scores


def multinomial(tags: sparse.csr_array, counts: np.ndarray, size: int) -> WordModel:
    """Returns the model in which an image's words share its probability, so a long annotation weakens each of them."""
    return WordModel((1 - ALPHA) * unit_sums(tags), ALPHA * counts / max(counts.sum(), 1))


def bernoulli(tags: sparse.csr_array, counts: np.ndarray, size: int) -> WordModel:
    """Returns the model of Eq. 21, with mu in units of the reference's size.

    Taken as printed, the equation gives all images the commonest words.
    """
    return WordModel(MU / (MU + 1) * tags, counts / size / (MU + 1))


def rare_first(tags: sparse.csr_array, counts: np.ndarray, size: int) -> WordModel:
    """Returns CLP's greedy solution: an image's words, rarest first, take the increments of a concave function."""
    rows = entry_rows(tags)
    own = sparse.csr_array(tags, dtype=np.float64, copy=True)
    own.data[np.lexsort((tags.indices, counts[tags.indices], rows))] = DECAY ** places(rows)
    return bernoulli(own, counts, size)


def rarity(counts: np.ndarray, size: int) -> np.ndarray:
    """Returns each word's IDF, log(N / n), kept above 0 so that a word on every image can still be given."""
    return np.maximum(np.log(size / np.maximum(counts, 1)), 0.01)
