"""Looks words up in simplemma's dictionaries. Each is loaded when it is first needed, which takes up to 0.5 s."""

import functools
import threading
from collections.abc import Mapping

_loading = threading.Lock()


@functools.lru_cache(1 << 17)
def entry(form: str, language: str) -> str | None:
    """Returns the lemma of a word in exactly this case, or None if the language has no such word."""
    return _dictionary(language).get(form.encode(errors="replace").decode())


def lemma(word: str, language: str) -> str | None:
    """Returns the lemma of a word as it is spelled, or else in lower case or with a capital."""
    return entry(word, language) or entry(word.lower(), language) or entry(word.capitalize(), language)


def guessed_lemma(word: str, language: str) -> str:
    """Returns the lemma of a word that the dictionary lacks, by its endings and its parts."""
    import simplemma

    return simplemma.lemmatize(word, language, low_memory=True)


@functools.cache
def _dictionary(language: str) -> Mapping[str, str]:
    with _loading:  # or several threads would each load it
        from simplemma.strategies import LOW_MEMORY_DICTIONARY_FACTORY

        return LOW_MEMORY_DICTIONARY_FACTORY.get_dictionary(language)
