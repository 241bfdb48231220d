"""Without a word list, the words that pictures show are indexed, and the others are not."""

import numpy as np
import pytest
from mining_job import prepare, scenes


def indexed(vectors, terms, owners=None):
    words = prepare(vectors, terms, owners=owners)[0].words
    return {name for name, kept in zip(words.names, words.indexed, strict=True) if kept}


def seldom_noted(count, chance, seed):
    """Subjects decide the neighbours. Clouds add a little to the look of a quarter of the images, and few say so."""
    rng = np.random.default_rng(seed)
    vectors, terms, _ = scenes(count, seed, dimensions=128)
    cloudy = rng.random(count) < 0.25
    vectors[:, 0] += 5 * cloudy
    for own, has_clouds in zip(terms, cloudy, strict=True):
        own += ["clouds"] * bool(has_clouds and rng.random() < chance)
        own += [f"award{number}" for number in rng.choice(40, 8, replace=False)]
    return vectors, terms


@pytest.mark.parametrize("seed", range(3))
def test_a_word_that_few_taggers_note_is_kept_by_its_look_and_random_ones_are_not(seed):
    assert indexed(*seldom_noted(1200, 0.15, seed)) == {"clouds", *(f"subject{number}" for number in range(8))}


def test_one_owners_album_has_a_look_but_gives_no_keyword():
    vectors, terms = seldom_noted(1200, 0.15, 0)
    owners = np.where(["clouds" in own for own in terms], -7, np.arange(1200))
    assert "clouds" not in indexed(vectors, terms, owners)


def test_a_few_photographers_can_confirm_each_others_words():
    assert "clouds" in indexed(*seldom_noted(1200, 0.15, 0), owners=np.arange(1200) % 3 - 9)


def test_a_word_with_many_separate_looks_is_kept_though_no_plane_parts_them():
    vectors, terms, shown = scenes(3000, subjects=150, dimensions=12, spread=0.2)
    is_noted = (shown % 3 == 0) & (np.random.default_rng(0).random(3000) < 0.4)
    assert "various" in indexed(
        vectors, [own + ["various"] * int(noted) for own, noted in zip(terms, is_noted, strict=True)]
    )
