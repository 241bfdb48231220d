"""Obeys people's corrections, and learns from them what else to change.

For each corrected word, a Gaussian process over the images' vectors shifts the log odds that the method gave. It is
fitted by Laplace's method (Rasmussen and Williams 2006, section 3.4), so a verdict moves the images that look like its
own. People mark mostly errors, from which alone it would seem that the method is always wrong. So a fair sample of
other images, the anchors, counts weakly as having just the chances that the method gives them.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from ..store.images import Images
from .method import Words
from .ranking import entries_in, entry_rows

SHARPNESS, VARIANCE = 5.0, 4.0  # the kernel is VARIANCE * exp(SHARPNESS * (cosine - 1))
REACH = 0.05  # the method's scores are read down to this share of a word's cut, and lower ones count as that
ANCHORS = 2500
MOST_A_WORD = 300  # the newest verdicts that are learnt from
# What an anchor weighs against a verdict, by the number of tags that the method has learnt the word from.
_TAGS, _ANCHOR_WEIGHTS = (0, 200), (0.1, 0.5)
_LIKELIEST, _OTHERS = 60, 40  # of the anchors: those that a word's fit takes, and those that stand for the rest
_LOWEST_CUT, _HIGHEST_SCORE = 0.02, 0.99


@dataclass(frozen=True)
class Feedback:
    """Holds n verdicts on w words, and the shifts that were learnt from them, as weights of m images."""

    keys: np.ndarray  # (n,) of the verdicts' images
    columns: np.ndarray  # (n,) their words' places in `words`
    is_right: np.ndarray  # (n,)
    words: np.ndarray  # (w,) ascending
    cuts: np.ndarray  # (w,) the score from which each is usually given
    vectors: np.ndarray  # (m, dimensions)
    weights: sparse.csr_array  # (m, w)

    def shift(self, scores: sparse.csr_array, images: Images) -> sparse.csr_array:
        """Returns the (images, all words) scores with the learnt shifts."""
        given = self._dense(scores)
        shifted = expit(_odds(given, self.cuts) + _kernel(images.vectors @ self.vectors.T) @ self.weights)
        # A score that was too low or too high to be read stays as it is, unless the shift clearly moves it.
        stays = ((given < REACH * self.cuts) & (shifted < self.cuts)) | ((given > _HIGHEST_SCORE) & (shifted > 0.98))
        return self._with(scores, np.where(stays, given, np.minimum(shifted, _HIGHEST_SCORE)))

    def obey(self, scores: sparse.csr_array, images: Images) -> sparse.csr_array:
        """Returns the scores with 1 for each keyword that is right, and none for those that are wrong."""
        given, (rows, verdicts) = self._dense(scores), self._on(images)
        given[rows, self.columns[verdicts]] = self.is_right[verdicts]
        return self._with(scores, given)

    def marked(self, images: Images, size: int) -> np.ndarray:
        """Returns the pairs of these images that have a verdict, numbered as row * `size` + word."""
        rows, verdicts = self._on(images)
        return rows * size + self.words[self.columns[verdicts]]

    def _on(self, images: Images) -> tuple[np.ndarray, np.ndarray]:
        verdicts = np.flatnonzero(np.isin(self.keys, images.keys))
        rows, places = np.nonzero(images.keys[:, None] == self.keys[verdicts])
        return rows, verdicts[places]

    def _dense(self, scores: sparse.csr_array) -> np.ndarray:
        rows, columns, values = entries_in(scores, self.words)
        dense = np.zeros((len(scores.indptr) - 1, len(self.words)), np.float32)
        dense[rows, columns] = values
        return dense

    def _with(self, scores: sparse.csr_array, dense: np.ndarray) -> sparse.csr_array:
        """Undoes `_dense`, and keeps the scores of all other words."""
        (rows, columns), others = np.nonzero(dense), ~np.isin(scores.indices, self.words)
        places = np.append(entry_rows(scores)[others], rows), np.append(scores.indices[others], self.words[columns])
        return sparse.csr_array(
            (np.append(scores.data[others], dense[rows, columns]), places), scores.shape, np.float32
        )


def learn(
    anchors: Images, marked: Images, scores: sparse.csr_array, verdicts: np.ndarray, cuts: np.ndarray, known: Words
) -> Feedback:
    """Learns from (n, 3) `verdicts`, the oldest first: a row of `scores`, a word, and 1 if that is right.

    `scores` has the anchors' rows and then those of the marked images. `cuts` are for all words.
    """
    keys, vectors = np.append(anchors.keys, marked.keys), np.vstack([anchors.vectors, marked.vectors])
    lasts = len(verdicts) - 1 - np.unique(verdicts[::-1, :2], axis=0, return_index=True)[1]
    rows, word, is_right = verdicts[np.sort(lasts)].T
    words, columns = np.unique(word, return_inverse=True)
    cuts, by_word, entries = np.maximum(cuts[words], _LOWEST_CUT), sparse.csc_array(scores[:, words]), []
    for column, cut in enumerate(cuts):
        odds, own = _odds(by_word[:, [column]].toarray()[:, 0], cut), np.flatnonzero(columns == column)[-MOST_A_WORD:]
        held, stands_for = _anchors(odds[: len(anchors)], ~np.isin(anchors.keys, keys[rows[own]]))
        stands_for *= np.interp(known.counts[words[column]], _TAGS, _ANCHOR_WEIGHTS)
        used, wanted = np.append(rows[own], held), np.append(is_right[own], expit(odds[held]))
        weights = _fit(vectors[used], odds[used], wanted, np.append(np.ones(len(own)), stands_for))
        entries.append((weights, used, np.full(len(used), column)))
    weights, used, places = map(np.concatenate, zip(*entries, strict=True))
    distinct, used = np.unique(used, return_inverse=True)
    matrix = sparse.csr_array((weights, (used, places)), (len(distinct), len(words)), np.float32)
    return Feedback(keys[rows], columns, is_right > 0, words, cuts, vectors[distinct], matrix)


def _anchors(odds: np.ndarray, is_free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows of the anchors for one word's fit, and how many of the sample each stands for."""
    free = np.flatnonzero(is_free)
    ranked = free[np.argsort(-odds[free], kind="stable")]
    likeliest, rest = ranked[:_LIKELIEST], np.sort(ranked[_LIKELIEST:])
    others = rest[:_OTHERS]
    return np.append(likeliest, others), np.append(
        np.ones(len(likeliest)), np.full(len(others), len(rest)) / len(others)
    )


def _kernel(cosines: np.ndarray) -> np.ndarray:
    return VARIANCE * np.exp(SHARPNESS * (cosines - 1))


def _odds(scores: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    return logit(np.clip(scores, REACH * cuts, _HIGHEST_SCORE))


def _fit(vectors: np.ndarray, odds: np.ndarray, wanted: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Returns each image's weight in the likeliest shift, if it counts as `counts` images with the `wanted` chance."""
    among, weights = _kernel(vectors @ vectors.T).astype(np.float64), np.zeros(len(vectors))
    for _ in range(100):  # Newton's method, in steps that move no log odds by more than 1
        chances = expit(odds + among @ weights)
        curvature = (counts * chances * (1 - chances))[:, None] * among + np.eye(len(among))
        step = np.linalg.solve(curvature, counts * (wanted - chances) - weights)
        weights += step / max(1, moved := np.abs(among @ step).max())
        if moved < 1e-4:
            break
    return weights
