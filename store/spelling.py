"""Defines how tags, keywords and queries are spelled."""

import re
import unicodedata
from collections.abc import Callable, Sequence

IRREGULAR = {
    "calves": "calf",
    "children": "child",
    "feet": "foot",
    "geese": "goose",
    "halves": "half",
    "hooves": "hoof",
    "knives": "knife",
    "leaves": "leaf",
    "lenses": "lens",
    "loaves": "loaf",
    "men": "man",
    "mice": "mouse",
    "scarves": "scarf",
    "shelves": "shelf",
    "teeth": "tooth",
    "wives": "wife",
    "wolves": "wolf",
    "women": "woman",
}
# Without its ending, each of these is another word.
NOT_PLURAL = {"blues", "glasses", "goods", "jeans", "lens", "mars", "news", "paris", "shorts", "woods"}
# "buses" and "horses", "cities" and "cookies": spelling cannot tell which singular ends in e, so both forms lose it.
UNCERTAIN_E = re.compile(r"(?:(?<=.ch|.sh|.ss|.us)|(?<=..[xzo])|(?<=.i))e$")
_JOINER = re.compile(r"(?<=[^\W\d])[-_](?=[^\W\d])")


def normalise(text: str) -> str:
    """Returns a text with one spelling for case, Unicode forms and spacing. Accents and other scripts are kept."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def fold(text: str) -> str:
    """Returns a key that a word or phrase shares with its English plural. It is for matching, never for showing."""
    head, space, word = normalise(text).rpartition(" ")
    if word in IRREGULAR:
        word = IRREGULAR[word]
    elif word not in NOT_PLURAL and word.isalpha():
        if len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "us")):
            word = word[:-1]
        word = UNCERTAIN_E.sub("", word)
        if word.endswith("i") and text.rstrip().casefold().endswith(("ie", "ies")):
            word = word[:-1] + "y"
    return head + space + word


def word_finder(names: Sequence[str]) -> Callable[[str], int | None]:
    """Returns a function that finds a word's place among the names, or None.

    It looks for the word's own spelling, and then for its singular or plural.
    """
    places = list(enumerate(names))[::-1]  # the first of two alike wins
    exact, folded = ({spell(name): place for place, name in places} for spell in (normalise, fold))
    return lambda word: exact.get(normalise(word), folded.get(fold(word)))


def word_key(text: str) -> str:
    """Returns a key like `fold`'s that ignores how words are joined: "polar bears", "polar-bear" or "polarbear"."""
    return fold(_JOINER.sub(" ", text)).replace(" ", "")
