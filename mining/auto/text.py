"""Evidence from an encoder's text tower: how well an image matches a word itself."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit

from ...store.images import Images
from ..logistic import Logistic
from ..method import TextVectors
from .candidates import shortlist

BLOCK = 1_000_000  # image-word pairs held densely at once
PROBES = 1000
USUAL_LEVEL, USUAL_WEIGHT = 2.0, 2  # the prior for the mean match of a word's images, and the images it is worth

# Over the features of `Text.alone`, where the reference has too few tags to fit them on.
# benchmarks/text_alone.py gives them.
TEXT_ALONE = Logistic.given(0.0, 0.17, 59.0, -4.3)


@dataclass(frozen=True)
class Text:
    """A match is the cosine to a word, less that to all words, in standard deviations over the reference."""

    words: np.ndarray  # (r,) the indexed words that the tower has read
    vectors: np.ndarray  # (r, dimensions): an image's dot product with one is its match
    plain: np.ndarray  # (r, dimensions): that with one of these, plus its level, is the cosine before centring
    levels: np.ndarray  # (r,)
    sums: np.ndarray  # (r,) of the matches of sampled images that carry the word
    counts: np.ndarray  # (r,) of those images

    @classmethod
    def fit(cls, sample: Images, text: TextVectors | None, indexed: np.ndarray) -> "Text | None":
        if text is None or not len(read := np.flatnonzero(text.vectors.any(axis=1) & indexed)):
            return None
        # The mean is shrunk, or a list of one or two words would cancel itself.
        vectors = (text.vectors[read] - text.vectors[read].sum(axis=0) / (len(read) + 2)).astype(np.float32)
        blocks = np.array_split(vectors, len(read) * PROBES // BLOCK + 1)
        variances = np.concatenate([np.mean((sample.vectors[:PROBES] @ block.T) ** 2, axis=0) for block in blocks])
        # Halfway between each word's own spread, which is wide for a common subject, and that of all words.
        vectors /= np.maximum(variances * variances.mean(), 1e-12)[:, None] ** 0.25
        tags = sample.tags[:, read]
        sums = np.einsum("wd,wd->w", tags.T @ sample.vectors, vectors)
        return cls(read, vectors, text.slope * text.vectors[read], text.levels[read], sums, tags.sum(axis=0))

    def of(self, words: np.ndarray) -> np.ndarray:
        """(words, dimensions); zero for a word that was not read."""
        return self.vectors[self._rows(words)] * np.isin(words, self.words)[:, None]

    def shortlist(self, images: Images, vocabulary_size: int) -> tuple[sparse.csr_array, np.ndarray]:
        """The chances of the likeliest words by text alone, and (images, 1) the best match."""
        parts, bests = [], []
        for vectors in np.array_split(images.vectors, min(len(images), len(images) * len(self.words) // BLOCK + 1)):
            features = self.alone_of_all(vectors)
            bests.append(features[0].max(axis=1, keepdims=True))
            parts.append(shortlist(expit(TEXT_ALONE.logits(features)), self.words, vocabulary_size))
        return sparse.csr_array(sparse.vstack(parts)), np.concatenate(bests)

    def alone_of_all(self, vectors: np.ndarray) -> list[np.ndarray]:
        """(images, r) each: the match, its gap to the best, and the plain cosine.

        A match only compares images, so only the cosine can tell that a word is true of all of them, or of none.
        """
        matches = vectors @ self.vectors.T
        return [matches, matches - matches.max(axis=1, keepdims=True), vectors @ self.plain.T + self.levels]

    def alone(self, images: Images, words: np.ndarray, matches: np.ndarray, best: np.ndarray) -> list[np.ndarray]:
        """The same for (images, candidates) words, whose matches are known."""
        rows, read = self._rows(words), np.isin(words, self.words)
        return [matches, matches - best, (_dots(self.plain, rows, images) + self.levels[rows]) * read]

    def matches(self, images: Images, words: np.ndarray, counted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For (images, candidates) words: the match, and the mean match of the word's other images.

        `counted` marks the pairs that are among the sampled ones.
        """
        rows, read = self._rows(words), np.isin(words, self.words)
        matches = _dots(self.vectors, rows, images)
        sums = (self.sums[rows] - counted * matches) * read + USUAL_WEIGHT * USUAL_LEVEL
        return matches * read, sums / ((self.counts[rows] - counted) * read + USUAL_WEIGHT)

    def _rows(self, words: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.words[:-1], words)


def _dots(vectors: np.ndarray, rows: np.ndarray, images: Images) -> np.ndarray:
    """(images, candidates): each image with its own rows of `vectors`."""
    return np.stack([vectors[own] @ image for own, image in zip(rows, images.vectors, strict=True)])
