"""Defines how tags, keywords and queries are spelled."""

import functools
import re
import unicodedata
from collections.abc import Callable, Sequence

from .dictionaries import lemma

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
# "buses" and "horses", "cities" and "cookies": spelling cannot tell whether such a plural's singular ends in e.
_UNCERTAIN = ("ses", "xes", "zes", "ches", "shes", "oes", "ies")
_USUALLY_WITHOUT_E = ("sses", "xes", "zzes", "ches", "shes", "oes")
_LONGEST_WORD = 20  # letters
_UNDERSCORE, _HYPHEN = (re.compile(rf"(?<=[^\W\d_]){mark}(?=[^\W\d_])") for mark in "_-")
_HASHTAG = re.compile(r"^#(?=[^\W\d_])")


def tidied(text: str) -> str:
    """Returns a text with one spelling for Unicode forms and spacing."""
    return " ".join(unicodedata.normalize("NFKC", text).split())


def lowered(text: str) -> str:
    """Returns a tidied text in lower case, for showing: unlike `normalise`, it leaves ß as it is."""
    return tidied(text).lower().replace("i\u0307", "i")  # Python keeps the dot of İ as a mark of its own


def normalise(text: str) -> str:
    """Returns a key that a text shares with its other cases, Unicode forms and spacings. Accents count."""
    return tidied(text).casefold().replace("i\u0307", "i").replace("ı", "i")  # I is the dotless i's capital too


def unmarked(text: str) -> str:
    """Returns a tag as plain words: "#long_hair" is "long hair"."""
    return _UNDERSCORE.sub(" ", _HASHTAG.sub("", text)) if "_" in text or "#" in text else text


def fold(text: str) -> str:
    """Returns a key that a word or phrase shares with its English plural. It is for matching, never for showing."""
    head, space, word = unmarked(normalise(text)).rpartition(" ")
    if word not in NOT_PLURAL and word.isalpha():
        word = IRREGULAR.get(word) or (_singular(word) if word.endswith(_UNCERTAIN) else word)
        # A singular such as "canvas" loses its s too, since nothing tells it from a plural.
        if len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "us")) and word not in NOT_PLURAL:
            word = word[:-1]
    return head + space + word


def _singular(plural: str) -> str:
    """Asks the dictionary about an uncertain plural, or else about its longest known tail, as in "fortunecookies"."""
    tails = (plural[start:] for start in range(max(0, len(plural) - _LONGEST_WORD), max(1, len(plural) - 4)))
    tail, known = next(((tail, known.lower()) for tail in tails if (known := lemma(tail, "en"))), (plural, None))
    if known in (tail, tail[:-1]):
        return plural[:-1]
    if plural.endswith("ies"):
        return plural[:-3] + "y"
    return plural[:-2] if known == tail[:-2] or plural.endswith(_USUALLY_WITHOUT_E) else plural[:-1]


def spellings(word: str) -> list[str]:
    """Returns the normalised texts that fold as this word does, its own first."""
    key = fold(word)
    head, space, last = key.rpartition(" ")
    endings = [last + ending for ending in ("", "s", "es", "ses")] + [last[:-1] + "ies"] * last.endswith("y")
    endings += [plural for plural, singular in IRREGULAR.items() if singular == last]
    forms = (head + space + ending for ending in endings)
    return list(dict.fromkeys([normalise(word), *(form for form in forms if fold(form) == key)]))


def word_finder(names: Sequence[str]) -> Callable[[str], int | None]:
    """Returns a function that finds a word's place among the names, or None.

    It looks for the word's own spelling, and then for its singular or plural.
    """
    places = list(enumerate(names))[::-1]  # the first of two alike wins
    exact, folded = ({spell(name): place for place, name in places} for spell in (normalise, fold))
    return lambda word: exact.get(normalise(word), folded.get(fold(word)))


@functools.lru_cache(1 << 16)
def word_key(text: str) -> str:
    """Returns a key like `fold`'s that ignores how words are joined: "polar bears", "polar-bear" or "polarbear"."""
    return fold(_HYPHEN.sub(" ", text)).replace(" ", "")
