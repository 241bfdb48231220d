"""Tells the language of a caption, or of a collection's words, by function words and dictionaries."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ...store.text.dictionaries import entry, lemma
from . import everyday, translations

SPACED = ("de", "fr", "es")  # besides English
LEAD = 2  # by so many words another language must beat English, which borrows freely: "Tour de France"
# A collection uses a language if this share of its words are that language's everyday words, or any of its words. The
# second bar is higher, since every dictionary has places and brands.
EVERYDAY_SHARE, DICTIONARY_SHARE = 0.01, 0.2
_COMMONEST = 2000  # terms by which a collection is judged

_HAN, _KANA = "\u3005\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af", "\u3041-\u3096\u30a1-\u30fa\u30fc"
UNSPACED = re.compile(rf"((?:(?<![A-Za-z])[A-Za-z])?[{_HAN}{_KANA}]+)")  # with the T of "Tシャツ"
KANA = re.compile(f"[{_KANA}]")


def _listed_words() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for line in Path(__file__).with_name("function-words.txt").read_text("utf-8").splitlines():
        if line and not line.startswith("#"):
            language, _, words = line.partition(":")
            found.setdefault(language, []).extend(words.split())
    return found


_LISTED = _listed_words()
FUNCTION_WORDS = {language: frozenset(word.lstrip("*") for word in words) for language, words in _LISTED.items()}
_TELLING = {language: frozenset(_LISTED[language]) - FUNCTION_WORDS["en"] for language in SPACED}
_FOREIGN = frozenset().union(*_TELLING.values())
_ENGLISH = FUNCTION_WORDS["en"].difference(*(FUNCTION_WORDS[language] for language in SPACED))


def caption_language(words: Sequence[str]) -> str | None:
    """Returns the language of a caption's lower-case words, or None if they do not show it.

    A word counts for each language that has it. Function words mostly settle the matter, with no dictionary.
    """
    distinct = set(words)
    english = len(distinct & _ENGLISH)
    if distinct.isdisjoint(_FOREIGN):
        return "en" if english else None
    leads = {language: len(distinct & telling) - english for language, telling in _TELLING.items()}
    for language, telling in _TELLING.items():  # "Le chat" opens with an article and an everyday word
        leads[language] += words[0] in telling and any(translations.find(word, language) for word in words[1:2])
    best, second = sorted(leads.values(), reverse=True)[:2]
    if best - max(second, 0) < LEAD:
        others = [word for word in distinct - _FOREIGN - FUNCTION_WORDS["en"] if word.isalpha()]
        known = sum(lemma(word, "en") is not None for word in others)
        if best + len(others) - known < LEAD:  # no other dictionary could tip it
            return "en" if english else None
        for language in leads:
            leads[language] += sum(lemma(word, language) is not None for word in others) - known
    language = max(leads, key=leads.__getitem__)
    return language if leads[language] >= LEAD else None


def is_english(word: str) -> bool:
    """Tells whether a lower-case word is an ordinary English one, and not just a name."""
    return entry(word, "en") is not None


def has_other_script(word: str) -> bool:
    return not word.isascii() and any(c.isalpha() and "LATIN" not in unicodedata.name(c, "") for c in word)


@dataclass(frozen=True)
class Usage:
    """Says which languages a collection uses besides English."""

    languages: tuple[str, ...] = ()  # the commonest first. "zh" stands for any word without kana in Chinese characters
    main: str | None = None  # one of `SPACED` that is five times as common as English, so that "Boot" is a boat
    is_english: bool = True  # over half of the words are English, and under a quarter are surely not


def usage_of(terms: Mapping[str, int]) -> Usage:
    """Judges a collection by its terms, in lower case, and the number of images that have each."""
    words: Counter[str] = Counter()
    for term, images in Counter(terms).most_common(_COMMONEST):
        words.update(dict.fromkeys((word for word in term.split() if _is_word(word)), images))
    total = words.total()
    unknown = {word: images for word, images in words.items() if not lemma(word, "en") and not everyday.is_name(word)}

    def share(test: Callable[[str], object]) -> float:
        return sum(images for word, images in unknown.items() if test(word)) / max(total, 1)

    shares = {
        "ja": share(KANA.search),
        "zh": share(lambda word: UNSPACED.search(word) and not KANA.search(word)),
    }
    shares = {language: own for language, own in shares.items() if own >= EVERYDAY_SHARE}
    other_scripts, latin = share(has_other_script), share(lambda word: not has_other_script(word))
    for language in SPACED:
        is_used = share(partial(translations.find, language=language)) >= EVERYDAY_SHARE
        if is_used or latin >= DICTIONARY_SHARE:  # else there is no need to load the dictionary
            own = share(partial(lemma, language=language))
            shares |= {language: own} if is_used or own >= DICTIONARY_SHARE else {}
    used = sorted(shares, key=shares.__getitem__, reverse=True)
    first = next((language for language in used if language in SPACED), None)
    if first is None:
        return Usage(tuple(used), is_english=latin < 1 / 2 and other_scripts < 1 / 4)
    english = sum(images for word, images in words.items() if is_english(word) and not lemma(word, first)) / total
    is_mostly_english = latin < 1 / 2 and other_scripts + shares[first] < 1 / 4
    return Usage(tuple(used), first if shares[first] > 5 * english else None, is_mostly_english)


def _is_word(text: str) -> bool:
    """Tells words from codes and numbers. Marks count, since `isalpha` would refuse the vowels of Indic scripts."""
    return (len(text) > 1 or not text.isascii()) and all(unicodedata.category(letter)[0] in "LM" for letter in text)
