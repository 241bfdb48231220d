"""Reads translations.txt, which names the commoner everyday words in other languages."""

from functools import cache
from pathlib import Path

from ...store.text.dictionaries import entry
from ...store.text.spelling import word_key
from . import everyday
from .everyday import Entry

LANGUAGES = ("de", "fr", "es", "zh", "ja")  # the file's columns


def find(word: str, language: str) -> Entry | None:
    """Returns the everyday word that a word of this language names, or None."""
    return _by_key(language).get(word_key(word))


def find_by_lemma(lemma: str, language: str) -> Entry | None:
    """Does as `find`, for a lemma from the dictionary, which files a few German nouns under another of their forms."""
    return find(lemma, language) or (_german_lemmas().get(lemma) if language == "de" else None)


@cache
def names(language: str) -> dict[Entry, list[str]]:
    """Returns each everyday word's names in a language."""
    found = {}
    for line in Path(__file__).with_suffix(".txt").read_text("utf-8").splitlines():
        if line and not line.startswith("#"):
            english, *cells = line.split("|")
            found[everyday.find(english)] = list(filter(None, cells[LANGUAGES.index(language)].split(",")))
    return found


@cache
def _by_key(language: str) -> dict[str, Entry]:
    return {word_key(name): meant for meant, own in names(language).items() for name in own}


@cache
def _german_lemmas() -> dict[str, Entry]:
    return {entry(name, "de") or name: meant for meant, own in names("de").items() for name in own if name.istitle()}
