from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from tagmine.mining import reverse
from tagmine.mining.hits import locate
from tagmine.mining.method import Context, Words
from tagmine.mining.papers.reverse import WRITING_CUT, Reverse
from tagmine.mining.settings import MiningSettings
from tagmine.store.images import Images, Regions, unit

WORDS = 8


def collection(seed, count, written):
    """Regions and exemplars around one centre a word. Word 0 has no exemplars, and some pages have no words."""
    rng = np.random.default_rng(seed)
    subjects = rng.normal(size=(WORDS, 24))

    def around(which):
        return unit(subjects[which] + 0.7 * rng.normal(size=(len(which), 24)))

    sizes, offsets = np.append(0, rng.integers(1, 4, WORDS - 1)), np.append(0, rng.integers(0, 6, count).cumsum())
    exemplars = Regions(np.append(0, sizes.cumsum()), around(np.arange(WORDS).repeat(sizes)))
    regions = Regions(offsets, around(rng.integers(WORDS, size=offsets[-1])), np.zeros((offsets[-1], 5), np.int32))
    keys, empty = np.arange(count), sparse.csr_array((count, WORDS))
    images = Images(keys, around(keys % WORDS), empty, keys, np.full(count, ""), regions if written else None)
    words = Words(list("abcdefgh"), sizes, np.ones(WORDS, bool), None, exemplars, None, None, None, written=written)
    centres = reverse.train_centres(images, count)
    return images, words, reverse.link_keywords(words, centres, reverse.cluster_mass(images, centres))


def score(images, words, clusters, **settings):
    context = Context(None, words, clusters, MiningSettings(**settings))
    return Reverse().score(images, context, Reverse().fit(context)).scores.toarray()


@pytest.mark.parametrize("written", [False, True])
@pytest.mark.parametrize("count", [1, 7, 90])
def test_every_form_agrees_with_its_equations(count, written, monkeypatch):
    monkeypatch.setattr(reverse, "LINKS_PER_WORD", 5)
    images, words, clusters = collection(count, count, written)
    regions, scale = reverse.regions_of(images), reverse.WRITING if written else reverse.PHOTOS
    exemplars = np.split(words.exemplars.vectors, words.exemplars.offsets[1:-1])[1:]

    def cosine(vectors):
        return np.array([((own if written else unit(own.sum(0))[None]) @ vectors.T).max(0) for own in exemplars])

    to_centres = regions.vectors @ clusters.centres.T
    member = to_centres == to_centres.max(1, keepdims=True)
    d = scale.odds(cosine(clusters.centres)) * member.any(0)
    p1 = d / d.sum(1, keepdims=True)
    p1 *= np.argsort(np.argsort(-p1)) < 5
    p2 = member * (1 + to_centres) / np.maximum((member * (1 + to_centres)).sum(0), 1e-9)
    owner = regions.items == np.arange(count)[:, None]
    paper = owner @ p2 @ p1.T
    each = scale.odds(cosine(regions.vectors)) * (cosine(regions.vectors) > scale.least) * (p1 @ member.T > 0)
    odds = owner @ each.T
    if written:
        page = (owner @ to_centres.max(1) / np.maximum(owner.sum(1), 1)) @ owner
        bar = np.minimum((0.8 + page + np.sort(to_centres)[:, -3:].mean(1)) / 3, reverse.HIGHEST_BAR)
        bar += (scale.even - bar) * min(1 / clusters.mass.mean(), 1)
        rival = np.array([np.delete(each, word, 0).max(0) for word in range(len(each))])
        odds = (owner[:, None] * each / (scale.odds(bar) + rival)).max(2)

    verified = score(images, words, clusters)
    assert verified.any() and not verified[:, 0].any()
    np.testing.assert_allclose(verified[:, 1:], odds / (1 + odds), atol=1e-4)
    np.testing.assert_allclose(score(images, words, clusters, verify=False)[:, 1:], paper, atol=1e-4)
    np.testing.assert_array_equal(score(images, words, clusters, verify=False, yes_above=0.03)[:, 1:], paper > 0.03)


@pytest.mark.parametrize("written", [False, True])
def test_shards_add_up_and_targets_are_independent(written):
    images, words, clusters = collection(0, 60, written)
    parts = [images.take(rows) for rows in np.split(np.arange(60), [0, 1, 25])]
    masses = [reverse.cluster_mass(part, clusters.centres) for part in parts]
    np.testing.assert_allclose(sum(masses), clusters.mass, rtol=1e-5)
    apart = np.vstack([score(part, words, clusters) for part in parts])
    np.testing.assert_allclose(apart, score(images, words, clusters), atol=1e-5)


def test_a_link_keeps_the_exemplars_nearest_its_centre(monkeypatch):
    monkeypatch.setattr(reverse, "EXEMPLARS_PER_LINK", 1)
    _, words, clusters = collection(0, 30, True)
    links = clusters.links.tocoo()
    for cluster, word, [row] in zip(links.row, links.col, clusters.checked, strict=True):
        own = np.arange(*words.exemplars.offsets[word : word + 2])
        assert row == own[np.argmax(words.exemplars.vectors[own] @ clusters.centres[cluster])]


def test_a_box_goes_to_its_best_keyword_or_to_all_that_tie():
    odds = reverse.WRITING.odds(np.array([0.9, 0.8, 0.8, 0.9, 0.9, 0.9]))
    matches = reverse.Matches(np.array([0, 0, 1, 2, 2, 2]), np.array([0, 1, 1, 0, 1, 2]), odds)
    odds = reverse.against_rivals(matches, np.full(3, 0.75)).odds
    assert (odds / (1 + odds) >= WRITING_CUT).tolist() == [True, False, True, True, True, True]


def test_only_keywords_are_scored():
    images, words, clusters = collection(0, 30, False)
    words = replace(words, indexed=np.arange(WORDS) == 3)
    scores = score(images, words, reverse.link_keywords(words, clusters.centres, clusters.mass))
    assert np.flatnonzero(scores.any(0)).tolist() == [3]


def test_hits_are_best_first_without_second_readings_or_weak_matches():
    boxes = np.array([[0, 0, 0, 50, 10], [0, 0, 0, 60, 10], [1, 0, 0, 50, 10], [0, 70, 0, 90, 10]])
    matches = reverse.Matches(
        np.array([0, 1, 2, 3, 3, 0]), np.array([0, 0, 0, 0, 1, 2]), np.array([3, 9, 1, 0.1, 0.1, 9])
    )
    hits = locate(sparse.csr_array([[0.9, 0.3, 0]]), matches, Regions(np.array([0, 4]), np.zeros((4, 2)), boxes), 0.2)
    assert hits.offsets.tolist() == [0, 2, 3]
    np.testing.assert_array_equal(hits.boxes, boxes[[1, 2, 3]])
    np.testing.assert_allclose(hits.scores, [0.9, 0.5, 1 / 11])
