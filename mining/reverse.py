"""Implements probabilistic reverse annotation, which compares keywords with clusters of regions, not with every image.

p1 picks each keyword's best clusters. The paper then scores a member by p1 * p2, which cannot tell the members of a
mixed cluster apart, so by default those members are verified against the keyword's exemplars instead. On scanned pages
a match must also beat what else the word might be: another keyword, or a word that is not listed.
"""

from dataclasses import dataclass, replace

import faiss
import numpy as np
from scipy import sparse

from ..store.images import Images, Regions, unit
from .method import Clusters, Words
from .ranking import places

SAMPLE_REGIONS = 30_000  # k-means sees no more than these
MOST_CLUSTERS = 1280
LINKS_PER_WORD = 64
EXEMPLARS_PER_LINK = 12  # those nearest the cluster's centre: its members share their case and style
PHOTO_LINKS_PER_CLUSTER = 256
NEAR_CENTRES = 3  # with one, a rare word would seem common for having a cluster to itself
HIGHEST_BAR = 0.8  # caps `bars`: however clean a word is, its font is not an exemplar's
_BLOCK = 4096


@dataclass(frozen=True)
class Scale:
    """Turns a cosine into the paper's similarity d, which also serves as the odds of a match."""

    least: float  # a lower cosine is no evidence
    even: float  # the odds are even here
    temperature: float

    def odds(self, cosines: np.ndarray) -> np.ndarray:
        return np.exp((cosines - self.even) / self.temperature)


PHOTOS, WRITING = Scale(0, 0.5, 0.1), Scale(0.3, 0.72, 0.035)


@dataclass(frozen=True)
class Matches:
    """Holds verified pairs of a region and a keyword."""

    regions: np.ndarray
    words: np.ndarray
    odds: np.ndarray


def regions_of(images: Images) -> Regions:
    """Returns the regions to compare with exemplars: those with boxes, or else each whole image as one region.

    Only regions with boxes are encoded as exemplars are.
    """
    if images.regions is not None and images.regions.boxes is not None:
        return images.regions
    return Regions(np.arange(len(images) + 1), images.vectors)


def train_centres(sample: Images, total: int) -> np.ndarray:
    """Returns (clusters, dimensions) centres of unit length, found by k-means on a fair sample of `total` images."""
    vectors = regions_of(sample).vectors
    count = min(int(4 * np.sqrt(len(vectors) * total / max(len(sample), 1))), MOST_CLUSTERS)
    if len(vectors) <= count:
        return vectors.astype(np.float32) if len(vectors) else np.zeros((1, vectors.shape[1]), np.float32)
    rows = np.linspace(0, len(vectors) - 1, min(len(vectors), SAMPLE_REGIONS)).astype(int)
    kmeans = faiss.Kmeans(vectors.shape[1], count, niter=6, spherical=True, seed=0, min_points_per_centroid=1)
    kmeans.train(vectors[rows])
    return np.asarray(kmeans.centroids)


def assign(vectors: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns each region's cluster, and its closeness to the centre, which is p2's numerator."""
    cluster, cosines = nearest_centres(vectors, centres, 1)
    return cluster, (1 + cosines[:, 0].clip(-0.999, 1)) / 2


def nearest_centres(vectors: np.ndarray, centres: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns each region's cluster, and the (regions, most) cosines to its nearest centres, best first."""
    shape = len(vectors), min(most, len(centres))
    nearest, cosines = np.zeros(shape, np.int64), np.zeros(shape, np.float32)
    for start in range(0, len(vectors), _BLOCK):
        rows = slice(start, start + _BLOCK)
        block = vectors[rows] @ centres.T
        for place in range(shape[1]):  # For so few, this is quicker than a partition.
            nearest[rows, place] = best = block.argmax(1)
            cosines[rows, place] = block[np.arange(len(block)), best]
            block[np.arange(len(block)), best] = -np.inf
    return nearest[:, 0], cosines


def cluster_mass(targets: Images, centres: np.ndarray) -> np.ndarray:
    """Returns these images' part of each cluster's mass, which is p2's denominator."""
    return np.bincount(*assign(regions_of(targets).vectors, centres), len(centres))


def link_keywords(words: Words, centres: np.ndarray, mass: np.ndarray) -> Clusters:
    """Links each keyword to its best clusters by p1. This is done once for the whole job."""
    exemplars = words.exemplars if words.written else _averaged(words.exemplars)
    known = np.flatnonzero((np.diff(exemplars.offsets) > 0) & words.indexed)
    most = min(LINKS_PER_WORD, len(centres))
    width = min(EXEMPLARS_PER_LINK, np.diff(exemplars.offsets).max(initial=1))
    best, p1 = np.zeros((len(known), most), np.int64), np.zeros((len(known), most), np.float32)
    checked = np.zeros((len(known), most, width), np.int32)
    for start in range(0, len(known), 64):
        block = slice(start, start + 64)
        first, counts = exemplars.offsets[known[block], None], np.diff(exemplars.offsets)[known[block], None]
        rows = first + np.arange(max(counts.max(), width)) % counts  # A keyword with few exemplars repeats them.
        cosines = (exemplars.vectors[rows.ravel()] @ centres.T).reshape(*rows.shape, -1)
        d = _scale(words).odds(cosines.max(1)) * (mass > 0)
        best[block] = np.argpartition(-d, most - 1)[:, :most]
        p1[block] = np.take_along_axis(d / np.maximum(d.sum(1, keepdims=True), 1e-30), best[block], 1)
        own = np.arange(len(rows))[:, None]
        nearness = cosines[own, :, best[block]] - 2 * (np.arange(rows.shape[1]) >= counts)[:, None]
        checked[block] = rows[own[:, None], np.argsort(-nearness)[..., :width]]

    cluster, word, p1 = best.ravel(), known.repeat(most), p1.ravel()
    kept = np.lexsort((-p1, cluster))
    # Any word may be written on a page, but of a huge vocabulary only a few words can describe a photo.
    kept = kept[(p1[kept] > 0) & (words.written | (places(cluster[kept]) < PHOTO_LINKS_PER_CLUSTER))]
    kept = kept[np.lexsort((word[kept], cluster[kept]))]
    starts = np.searchsorted(cluster[kept], np.arange(len(centres) + 1))
    links = sparse.csr_array((p1[kept], word[kept], starts), (len(centres), len(words.names)))
    return Clusters(centres, mass, links, exemplars.vectors, checked.reshape(-1, width)[kept])


def verify(vectors: np.ndarray, cluster: np.ndarray, words: Words, clusters: Clusters) -> Matches:
    """Compares each region with the exemplars of the keywords that are linked to its cluster."""
    links, scale, order = clusters.links, _scale(words), np.argsort(cluster, kind="stable")
    found: list[tuple[np.ndarray, ...]] = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.float32))]
    for members in np.split(order, np.flatnonzero(np.diff(cluster[order])) + 1) if len(order) else []:
        own = slice(*links.indptr[cluster[members[0]] :][:2])
        rows = clusters.checked[own].T
        cosines = clusters.exemplars[rows.ravel()] @ vectors[members].T
        cosines = cosines.reshape(*rows.shape, len(members)).max(0)
        link, member = np.nonzero(cosines > scale.least)
        found.append((members[member], links.indices[own][link], scale.odds(cosines[link, member])))
    return Matches(*map(np.concatenate, zip(*found, strict=True)))


def find_matches(regions: Regions, words: Words, clusters: Clusters) -> Matches:
    cluster, cosines = nearest_centres(regions.vectors, clusters.centres, NEAR_CENTRES if words.written else 1)
    matches = verify(regions.vectors, cluster, words, clusters)
    return against_rivals(matches, bars(regions, cosines, clusters.mass)) if words.written else matches


def bars(regions: Regions, cosines: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """Returns, for each region, the cosine at which a keyword is as likely as a word that is not listed.

    Damage lowers all of a page's cosines, so the bar follows how near the page's words lie to their centres. A word
    near several centres is common or has many look-alikes, so its own bar is higher. Neither depends on the keywords.
    The weights are rounded from a logistic regression on generated pages.
    """
    items = regions.items
    page = np.bincount(items, cosines[:, 0])[items] / np.diff(regions.offsets)[items]
    bar = np.minimum((0.8 + page + cosines.mean(1)) / 3, HIGHEST_BAR)
    # In a tiny collection each word is its own centre, and being near it says nothing.
    trust = 1 - len(mass) / max(mass.sum(), len(mass))
    return (trust * bar + (1 - trust) * WRITING.even).astype(np.float32)


def against_rivals(matches: Matches, bars: np.ndarray) -> Matches:
    """Returns the matches with their odds taken against an unlisted word and the best other keyword together.

    A box shows one word, so keywords compete for it. Only the best rival counts, so that any number of keywords with
    the same exemplars each keep a chance near a half.
    """
    regions, odds = matches.regions, matches.odds
    best, second = np.zeros((2, len(bars)), odds.dtype)
    np.maximum.at(best, regions, odds)
    leads = odds == best[regions]
    np.maximum.at(second, regions, odds * ~leads)
    second = np.where(np.bincount(regions[leads], minlength=len(bars)) > 1, best, second)
    rival = np.where(leads, second[regions], best[regions])
    return replace(matches, odds=odds / (WRITING.odds(bars)[regions] + rival))


def target_scores(matches: Matches, regions: Regions, words: Words) -> sparse.csr_array:
    """Returns (targets, words) chances from 0 to 1, where a target's odds are the sum of its regions'.

    Of a page only the best region counts: a look-alike that is printed ten times is no likelier to be the keyword.
    """
    shape = len(regions.offsets) - 1, len(words.names)
    target, word, odds = regions.items[matches.regions], matches.words, matches.odds
    if words.written:
        pair = target * shape[1] + word
        order = np.argsort(pair)
        starts = np.flatnonzero(np.diff(pair[order], prepend=-1))
        target, word, odds = target[order[starts]], word[order[starts]], np.maximum.reduceat(odds[order], starts)
    scores = sparse.csr_array((odds, (target, word)), shape)
    scores.data /= 1 + scores.data
    return scores


def reverse_scores(targets: Images, words: Words, clusters: Clusters) -> sparse.csr_array:
    regions = regions_of(targets)
    return target_scores(find_matches(regions, words, clusters), regions, words)


def unverified_scores(targets: Images, clusters: Clusters) -> sparse.csr_array:
    """Returns the paper's (targets, words) scores: the sum of p1 * p2 over a target's regions."""
    regions = regions_of(targets)
    cluster, closeness = assign(regions.vectors, clusters.centres)
    p2 = closeness / np.maximum(clusters.mass[cluster], closeness)
    return sparse.csr_array((p2, (regions.items, cluster)), (len(targets), len(clusters.centres))) @ clusters.links


def _scale(words: Words) -> Scale:
    return WRITING if words.written else PHOTOS


def _averaged(exemplars: Regions) -> Regions:
    """Replaces each keyword's exemplars by their mean. For photos that ranks better, and costs a tenth."""
    known = np.diff(exemplars.offsets) > 0
    return Regions(np.append(0, np.cumsum(known)), unit(exemplars.means()[known]))
