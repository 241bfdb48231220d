"""Which words are worth indexing: those that pictures predict, and better than the tagger's habits do."""

import numpy as np

from ...store.images import Images
from ..method import Reference
from ..neighbours import Neighbourhood, neighbourhood
from ..voices import Voices
from .terms import FEW_IMAGES

NEIGHBOURS = 16
LENIENT, STRICT = 0.025, 0.1  # the least merit, among clean tags and among very noisy ones
WEAK, ALIKE = 1.75, 0.5
DOUBT = 5  # a word's merit is shrunk as if so many more of its images had no agreeing neighbour
COMMON = 15  # images that carry a word before the company it keeps can be measured
HABIT = 3.5  # merit lost for each unit of `_stray_company`
SAMPLE = 4000
TWIN_TAGS, TWIN_OVERLAP = 6, 0.35
RANKED, SURELY_RANKED = 0.75, 0.65  # the least area under the ROC curve: as measured, and less three standard errors


def witnesses(images: Images, reference: Reference, voices: Voices) -> tuple[Neighbourhood, np.ndarray]:
    """Neighbours, and their weights, which fall with rank and sum to at most 1. Each other voice is heard once."""
    near = neighbourhood(reference, images, NEIGHBOURS)
    vectors = near.images.vectors[near.rows]
    firsts = voices.firsts(voices.of(near.images)[near.rows], vectors @ vectors.transpose(0, 2, 1))
    heard = near.found & ~voices.echoes(images, near) & (firsts == np.arange(NEIGHBOURS))
    heard &= ~_twins(images, near)
    ranks = np.arange(1, np.clip(reference.size, 2, NEIGHBOURS + 1))
    return near, heard / np.maximum(heard.cumsum(axis=1), 1) / (1 / ranks).sum()


def _twins(images: Images, near: Neighbourhood) -> np.ndarray:
    """(images, k): neighbours with much the same long list of tags, which betrays an album where no owner is known.

    Not where most of the neighbours are so: then the collection is tagged by a scheme.
    """
    own, theirs = images.tags[np.repeat(np.arange(len(images)), NEIGHBOURS)], near.images.tags[near.rows.ravel()]
    shared, lengths = (own * theirs).sum(axis=1), np.diff(own.indptr) * np.diff(theirs.indptr)
    twins = ((shared >= TWIN_TAGS) & (shared >= TWIN_OVERLAP * np.sqrt(lengths))).reshape(near.rows.shape)
    return twins & (twins.mean(axis=1, keepdims=True) <= 0.5)


def predictable(agreement: np.ndarray, counts: np.ndarray, looks: np.ndarray, reference: Reference) -> np.ndarray:
    """(words,) bool, from the mean share of the witnesses of a word's images that carry it too, and from the
    (words, dimensions) unit mean of its exemplars."""
    chance = counts / reference.size
    merit = (agreement - chance) / np.maximum(1 - chance, 0.05) * counts / (counts + DOUBT)
    random = (agreement < 2 * chance) & (merit < STRICT)
    # The more random tags an image has, the likelier it is that a weak word got its merit by luck.
    least = np.clip(chance[random].sum() / 50, LENIENT, STRICT)
    stray = random & (counts >= COMMON)
    habit = HABIT * np.maximum(_stray_company(stray, reference), 0) if stray.any() else 0
    merit -= habit
    luck = 0.4 + 1.6 * np.sqrt(counts * chance * (1 - chance))  # about three standard deviations of the sum
    good = (merit >= least) & ((agreement - chance) * counts > luck)
    # A rare, weak word that looks just like a strong one, as a club for cat photos does, has borrowed its merit.
    weak = np.flatnonzero(good & (merit < WEAK * least) & (counts < COMMON))
    strong = looks[good & (merit >= WEAK * least)]
    for block in np.array_split(weak, len(weak) // 100 + 1):
        good[block] = (looks[block] @ strong.T).max(axis=1, initial=0) < ALIKE
    # Few taggers note clouds or a colour, so neighbours seldom agree on them; yet their images share a look.
    if reference.size < FEW_IMAGES:
        good |= (counts > 0) & (counts < DOUBT)
        good |= _ranking_power(~good & (counts >= DOUBT), reference)[0] >= RANKED
    else:
        area, error = _ranking_power(~good & (counts >= COMMON) & (merit - 2 * habit >= LENIENT), reference)
        good |= area - 3 * error >= SURELY_RANKED
    return good if good.any() else counts > 0


def _ranking_power(asked: np.ndarray, reference: Reference) -> tuple[np.ndarray, np.ndarray]:
    """Both (words,): the chance that an image with the word is nearer than one without it to the word's images from
    other voices, and the standard error of that by luck. A word not asked for gets 0."""
    sample, voices = reference.sample(SAMPLE), Voices.measure(reference)
    counts, (area, error) = sample.tags.sum(axis=0), np.zeros((2, len(asked)))
    words = np.flatnonzero(asked & (counts >= DOUBT) & (counts < len(sample)))
    if not len(words):
        return area, error
    cosines, owners = sample.vectors @ sample.vectors.T, voices.of(sample)
    heard = ((cosines < voices.duplicate) & (owners[:, None] != owners)).astype(np.float32)
    cosines *= heard
    for block in np.array_split(words, len(words) // 500 + 1):
        tags, carriers = sample.tags[:, block].T.tocsr(), counts[block]
        others = tags @ heard
        nearness = np.where(others > 0, tags @ cosines / np.maximum(others, 1), -1)
        ranks = np.take_along_axis(tags.toarray(), np.argsort(nearness), axis=1) @ np.arange(len(sample))
        pairs = carriers * (len(sample) - carriers)
        area[block], error[block] = (ranks - carriers * (carriers - 1) / 2) / pairs, np.sqrt(len(sample) / 12 / pairs)
    return area, error


def _stray_company(stray: np.ndarray, reference: Reference) -> np.ndarray:
    """(words,): by how much more of their tags a word's images spend on `stray` words than their witnesses do.

    An award for animal photos is as predictable as "animal". It gives itself away by coming with other awards.
    """
    sample, voices = reference.sample(SAMPLE), Voices.measure(reference)
    sums, marks = np.zeros(len(stray)), stray.astype(np.float32)
    for block in sample.blocks(1000):
        near, weights = witnesses(block, reference, voices)
        theirs = (near.images.tags @ marks / (np.diff(near.images.tags.indptr) + 1))[near.rows]
        each = weights.sum(axis=1) / (np.diff(block.tags.indptr) + 1)
        excess = each * (block.tags @ marks) - (weights * theirs).sum(axis=1)
        sums += excess @ block.tags - marks * (each @ block.tags)  # a word is not its own company
    return sums / np.maximum(sample.tags.sum(axis=0), DOUBT)
