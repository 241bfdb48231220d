"""Evidence from an encoder's text tower: how well an image matches a word itself."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit

from ..store.images import Images
from .candidates import shortlist
from .logistic import Logistic
from .method import Words

BLOCK = 1_000_000  # image-word pairs held densely at once
PROBES = 1000
USUAL_LEVEL, USUAL_WEIGHT = 2.0, 2  # the prior for the mean match of a word's images, and the images it is worth

# Over the features of `Text.alone`, where the reference has too few tags to fit them on.
TEXT_ALONE = Logistic.given(1.45, 0.45, 1.0, 0.0)


@dataclass(frozen=True)
class Text:
    """A match is the cosine to a word, less that to all words, in standard deviations over the reference."""

    words: np.ndarray  # (r,) the indexed words that the tower has read
    vectors: np.ndarray  # (r, dimensions): an image's dot product with one is its match
    sums: np.ndarray  # (r,) of the matches of sampled images that carry the word
    counts: np.ndarray  # (r,) of those images

    @classmethod
    def fit(cls, sample: Images, words: Words) -> "Text | None":
        if words.text is None or not len(read := np.flatnonzero(words.text.any(axis=1) & words.indexed)):
            return None
        # The mean is shrunk, or a list of one or two words would cancel itself.
        vectors = (words.text[read] - words.text[read].sum(axis=0) / (len(read) + 2)).astype(np.float32)
        blocks = np.array_split(vectors, len(read) * PROBES // BLOCK + 1)
        variances = np.concatenate([np.mean((sample.vectors[:PROBES] @ block.T) ** 2, axis=0) for block in blocks])
        # Halfway between each word's own spread, which is wide for a common subject, and that of all words.
        vectors /= np.maximum(variances * variances.mean(), 1e-12)[:, None] ** 0.25
        tags = sample.tags[:, read]
        return cls(read, vectors, np.einsum("wd,wd->w", tags.T @ sample.vectors, vectors), tags.sum(axis=0))

    def of(self, words: np.ndarray) -> np.ndarray:
        """(words, dimensions); zero for a word that was not read."""
        return self.vectors[self._rows(words)] * np.isin(words, self.words)[:, None]

    def shortlist(self, images: Images, vocabulary_size: int) -> tuple[sparse.csr_array, np.ndarray]:
        """The chances of the likeliest words by text alone, and (images, 1) the best match."""
        parts, bests = [], []
        for vectors in np.array_split(images.vectors, min(len(images), len(images) * len(self.words) // BLOCK + 1)):
            matches = vectors @ self.vectors.T
            bests.append(matches.max(axis=1, keepdims=True))
            chances = expit(TEXT_ALONE.logits(self.alone(matches, bests[-1])))
            parts.append(shortlist(chances, self.words, vocabulary_size))
        return sparse.csr_array(sparse.vstack(parts)), np.concatenate(bests)

    def alone(self, matches: np.ndarray, best: np.ndarray) -> list[np.ndarray]:
        """The match, its gap to the best, and a prior: the longer the list, the less likely each word."""
        return [matches, matches - best, np.full_like(matches, -np.log(len(self.words) + 2))]

    def matches(self, images: Images, words: np.ndarray, counted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For (images, candidates) words: the match, and the mean match of the word's other images.

        `counted` marks the pairs that are among the sampled ones.
        """
        rows, read = self._rows(words), np.isin(words, self.words)
        matches = np.stack([self.vectors[own] @ vector for own, vector in zip(rows, images.vectors, strict=True)])
        sums = (self.sums[rows] - counted * matches) * read + USUAL_WEIGHT * USUAL_LEVEL
        return matches * read, sums / ((self.counts[rows] - counted) * read + USUAL_WEIGHT)

    def _rows(self, words: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.words[:-1], words)
