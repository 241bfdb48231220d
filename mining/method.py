"""Defines what every method is given, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from ..store.images import Images, Regions, unit
from .head import Head
from .settings import MiningSettings
from .vocabulary import everyday


class Reference(Protocol):
    """Gives access to the tagged images. They may far exceed memory, so ask in few, large, bounded calls."""

    @property
    def size(self) -> int: ...

    def search(self, queries: Images, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the keys and cosines of each query's nearest images, both (queries, k) and best first.

        An image is never its own neighbour. Where the search runs short, the key is -1 and the cosine is -inf.
        """
        ...

    def holds(self, keys: np.ndarray) -> np.ndarray:
        """Marks the keys that belong to reference images."""
        ...

    def gather(self, keys: np.ndarray, *, vectors: bool = True) -> Images:
        """Returns the images with these keys, which are distinct, ascending and never -1.

        It is quicker without `vectors`.
        """
        ...

    def sample(self, most: int) -> Images:
        """Returns the images with the lowest keys: a fair sample, or all of a small reference."""
        ...


@dataclass(frozen=True)
class WordVectors:
    """Holds the vectors that the encoder's text tower gives some words, in the space of the images' vectors."""

    words: np.ndarray  # (r,) ascending: the words that have a vector
    vectors: np.ndarray  # (r, dimensions) of unit length
    everyday: np.ndarray  # (entries, dimensions) of unit length: the whole everyday list
    mean: np.ndarray  # (dimensions,) what the images' unit vectors were centred on
    # The list as it was when these were read, since a model must outlive changes to it.
    entries: np.ndarray  # (r,) each word's entry, or -1
    lineages: np.ndarray  # (entries, depth) each entry's kinds from the widest down, then itself, then -1
    commonness: np.ndarray  # (entries,)
    is_exclusive: np.ndarray  # (entries,) a thing of this kind is of only one of its sorts

    @classmethod
    def of(
        cls, names: Sequence[str], words: np.ndarray, vectors: np.ndarray, listed: np.ndarray, mean: np.ndarray
    ) -> WordVectors:
        """Joins the vectors of some of the named words, and the `listed` ones of the everyday list, with that list."""
        found, lines = (
            (everyday.find(names[int(word)]) for word in words),
            map(everyday.lineage, everyday.entries()),
        )
        return cls(
            words,
            vectors,
            listed,
            mean,
            entries=np.array([entry.number if entry else -1 for entry in found], np.int64),
            lineages=np.array(list(zip_longest(*lines, fillvalue=-1))).T,
            commonness=np.array([entry.commonness for entry in everyday.entries()], np.float32),
            is_exclusive=np.array([entry.name in everyday.EXCLUSIVE for entry in everyday.entries()]),
        )

    def directions(self, words: np.ndarray) -> np.ndarray:
        """Returns the (dimensions, words) vectors that set each word apart from words in general.

        A word that has no text vector gets zeros.
        """
        rows = np.searchsorted(self.words[:-1], words)
        return (self.vectors[rows] - self.everyday.mean(axis=0)).T * (self.words[rows] == words)

    def uncentred(self, vectors: np.ndarray) -> np.ndarray:
        """Turns centred vectors back into the unit vectors that the encoder gave.

        Where encoders are joined, only the part that has the text tower is kept.
        """
        along = vectors @ self.mean
        distance = np.sqrt(np.maximum(along**2 + 1 - self.mean @ self.mean, 0)) - along  # from the mean to length 1
        return unit((self.mean + distance[:, None] * vectors) * self.columns)

    @cached_property
    def columns(self) -> np.ndarray:
        """Tells which dimensions the text tower has. Joined encoders have the others."""
        return np.count_nonzero(self.everyday, axis=0) > 0


@dataclass(frozen=True)
class Words:
    """Holds all that is known of the vocabulary's words."""

    names: list[str]
    counts: np.ndarray  # (words,) how many reference images carry each
    indexed: np.ndarray  # (words,) bool: may be given as a keyword. The others are only evidence
    exemplar_keys: np.ndarray  # (words, 10) int64: each word's top search results, best first; -1 if short
    exemplars: Regions  # the vectors of each word's exemplars
    cooccurrence: sparse.csr_array  # (words, words) Eq. 15, in 0..1, the top entries of each row
    content: sparse.csr_array  # Eq. 16, laid out as `cooccurrence`
    combined: sparse.csr_array  # Eq. 17, laid out as `cooccurrence`
    text: WordVectors | None = None  # if the encoder has a text tower
    wordnet: sparse.csr_array | None = None  # (words, words) Jiang-Conrath similarity, if the settings ask for it
    written: bool = False  # the exemplars show the keywords as text, and the targets are scanned pages
    head: Head | None = None
    # (words, a few): words that share a number repeat each other. None if an image may get words that repeat.
    parts: np.ndarray | None = None


@dataclass(frozen=True)
class Clusters:
    """Holds clusters of regions and their links to keywords, for reverse annotation.

    The regions are those of the reference, or with `--method reverse` those of the targets.
    """

    centres: np.ndarray  # (clusters, dimensions)
    mass: np.ndarray  # (clusters,) the sum of d(centre, region) over each cluster's regions: p2's denominator
    links: sparse.csr_array  # (clusters, words) p1, for each keyword's best clusters
    exemplars: np.ndarray  # (exemplars, dimensions)
    checked: np.ndarray  # (stored links, a few) the rows of `exemplars` that each link's members are verified against


@dataclass(frozen=True)
class Context:
    """Holds all that a method may consult."""

    reference: Reference
    words: Words
    clusters: Clusters
    settings: MiningSettings


@dataclass(frozen=True)
class Fitted:
    """Holds what a method learnt from the reference. It is plain data, because it is stored and sent to workers."""

    min_score: float = 0.0  # the default cut or, if `arrays` has `cuts` for each word, the lowest
    choices: dict[str, Any] = field(default_factory=dict)  # JSON; recorded in manifest.json
    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    def cut(self, settings: MiningSettings) -> float | np.ndarray:
        """Returns the lowest score at which a word is given: one number for all words, or a (words,) array."""
        return self.arrays.get("cuts", self.min_score) if settings.min_score is None else settings.min_score


@dataclass(frozen=True)
class Scores:
    scores: sparse.csr_array  # (targets, words) in 0..1. Only pairs with evidence, a bounded number a target
    outliers: np.ndarray | None = None  # (targets,) the chance that a target resembles nothing in the reference


class Method(Protocol):
    """Scores the words for each target, after a fit to the reference.

    It must be deterministic and single-threaded: the job runs one call a core, and calls may share their arguments.
    """

    @property
    def together(self) -> int | None:
        """Returns the most targets that one call may link, or None if no target's scores depend on another."""
        ...

    def fit(self, context: Context) -> Fitted: ...

    def score(self, targets: Images, context: Context, fitted: Fitted) -> Scores:
        """Scores a few thousand targets at most. `targets.tags` and `targets.captions` are their own, if any."""
        ...
