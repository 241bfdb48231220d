"""Surveys the reference to find each word's exemplars, and how far its images' neighbours agree on it.

A word's exemplars are its top search results: the images with that tag whose neighbours most often have it too.
"""

from dataclasses import dataclass

import numpy as np

from ..store.images import Images, Regions
from .albums import Albums, scatter, tagged_alike
from .method import Reference
from .neighbours import Neighbourhood, neighbourhood
from .ranking import entry_rows, places

EXEMPLARS = 10  # the most that a word has
NEIGHBOURS = 16
CANDIDATES = 20  # kept for each word, since near-duplicates are dropped later
CARRIERS = 12  # the sample is expected to hold at least this many images with each word
SURVEYED = 5000  # the sample is expected to hold at least this many images in all
BLOCK = 1024

CANDIDATE = np.dtype([("word", np.int32), ("agreement", np.float32), ("key", np.int64)])


@dataclass(frozen=True)
class Survey:
    """Holds each word's candidate exemplars, and how far the neighbours of its images agree on it."""

    candidates: np.ndarray  # of CANDIDATE, by word and then best first
    carriers: np.ndarray  # (words,) surveyed images that carry the word
    agreement: np.ndarray  # (words,) the sum over those of the share of their neighbours that carry it too


def survey(images: Images, reference: Reference, counts: np.ndarray) -> Survey:
    """Surveys a sample of one shard. An image's key and tags alone decide whether it takes part."""
    rows = entry_rows(images.tags)
    chance = np.maximum(CARRIERS / np.maximum(counts, 1), SURVEYED / reference.size)
    chosen = np.unique(rows[scatter(images.keys)[rows] < chance[images.tags.indices]])
    albums = Albums.measure(reference)
    nothing = Survey(np.empty(0, CANDIDATE), np.zeros(len(counts)), np.zeros(len(counts)))
    blocks = images.take(chosen).blocks(BLOCK)
    return merge_surveys([nothing, *(_survey_block(block, reference, albums, len(counts)) for block in blocks)])


def _survey_block(images: Images, reference: Reference, albums: Albums, size: int) -> Survey:
    near, weights = independent_neighbours(images, reference, albums)
    rows, words = entry_rows(images.tags), images.tags.indices
    candidates = np.empty(len(rows), CANDIDATE)
    candidates["word"], candidates["key"] = words, images.keys[rows]
    candidates["agreement"] = near.vote(weights)[rows, words]
    return Survey(candidates, np.bincount(words, minlength=size), np.bincount(words, candidates["agreement"], size))


def independent_neighbours(images: Images, reference: Reference, albums: Albums) -> tuple[Neighbourhood, np.ndarray]:
    """Returns the images' neighbours and their weights, which fall with rank and sum to at most 1.

    An image's own album has no weight, and each other album counts once.
    """
    near = neighbourhood(reference, images, NEIGHBOURS)
    vectors = near.images.vectors[near.rows]
    firsts = albums.firsts(albums.owners(near.images)[near.rows], vectors @ vectors.transpose(0, 2, 1))
    is_counted = (
        near.found & ~albums.shared(images, near) & (firsts == np.arange(NEIGHBOURS)) & ~tagged_alike(images, near)
    )
    ranks = np.arange(1, np.clip(reference.size, 2, NEIGHBOURS + 1))
    return near, is_counted / np.maximum(is_counted.cumsum(axis=1), 1) / (1 / ranks).sum()


def merge_surveys(surveys: list[Survey]) -> Survey:
    candidates = np.concatenate([part.candidates for part in surveys])
    candidates = candidates[np.lexsort((candidates["key"], -candidates["agreement"], candidates["word"]))]
    return Survey(
        candidates[places(candidates["word"]) < CANDIDATES],
        np.sum([part.carriers for part in surveys], axis=0),
        np.sum([part.agreement for part in surveys], axis=0),
    )


def choose_exemplars(candidates: np.ndarray, words: int, reference: Reference) -> tuple[np.ndarray, Regions]:
    """Picks each word's best candidates that are not near-duplicates of each other.

    Returns their keys and vectors, as `Words` holds them.
    """
    ranked = np.full((words, CANDIDATES), -1, np.int64)
    ranked[candidates["word"], places(candidates["word"])] = candidates["key"]
    duplicate = Albums.measure(reference).duplicate
    keys = np.full((words, EXEMPLARS), -1, np.int64)
    # Filled in place: with a large vocabulary this is the job's largest array.
    vectors = np.empty((words * EXEMPLARS, reference.sample(1).vectors.shape[1]), np.float32)
    filled = 0
    for start in range(0, words, BLOCK):
        block = ranked[start : start + BLOCK]
        distinct = np.unique(block[block >= 0])
        if not len(distinct):
            continue
        found = reference.gather(distinct).vectors[np.searchsorted(distinct, block)]
        kept = (block >= 0) & ~np.tril(found @ found.transpose(0, 2, 1) >= duplicate, -1).any(axis=2)
        word, place = np.nonzero(kept & (kept.cumsum(axis=1) <= EXEMPLARS))
        keys[start + word, places(word)] = block[word, place]
        vectors[filled : filled + len(word)] = found[word, place]
        filled += len(word)
    return keys, Regions(np.concatenate([[0], np.cumsum((keys >= 0).sum(axis=1))]), vectors[:filled])
