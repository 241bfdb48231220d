"""Says what a collection's terms are in the languages that it uses: their lemmas, their meanings and their capitals."""

from collections import Counter
from collections.abc import Mapping
from functools import cache, cached_property

from ...store.text import dictionaries
from ...store.text.spelling import lowered, normalise, unmarked, word_key
from . import everyday, translations
from .everyday import Entry
from .inflections import inflections
from .junk import why_junk, why_junk_in
from .languages import FUNCTION_WORDS, KANA, SPACED, UNSPACED, is_english, usage_of
from .segmenting import segment


class Lexicon:
    """Answers for normalised terms. A term that is of none of the collection's other languages counts as English."""

    def __init__(self, typed: Mapping[str, int]) -> None:
        """`typed` has the terms as they were spelled, each with its number of images."""
        self._spelled: dict[str, str] = {}
        lower: Counter[str] = Counter()
        for term, images in sorted(typed.items(), key=lambda item: (-item[1], item[0])):
            lower[lowered(self._spelled.setdefault(normalise(term), term))] += images
        self.usage = usage_of(lower)
        self.language, self.base, self._lemma = cache(self._language), cache(self._base), cache(self._find_lemma)

    def shown(self, term: str) -> str:
        """Returns a term's commonest spelling, in lower case unless it is German."""
        spelled = self._spelled.get(term, term)
        return spelled if self.language(term) == "de" else lowered(spelled)

    def key(self, term: str) -> str:
        """Returns what a term shares with its inflections and, if it is an everyday word, with that word's names."""
        entry = self.entry(term)
        return word_key(entry.name if entry else self.base(term))

    def entry(self, term: str) -> Entry | None:
        language = self.language(term)
        return self._translated(term, self.base(term), language) if language else everyday.find(term)

    def meaning(self, term: str) -> tuple[str, bool] | None:
        """Returns a term of another language in English, word for word, and whether every word could be translated."""
        if not (language := self.language(term)):
            return None
        if entry := self.entry(term):
            return entry.name, True
        words = self._lemmas(term, language)
        entries = [self._translated(word, lemma, language) for word, lemma in words]
        names = (entry.name if entry else lemma for entry, (_, lemma) in zip(entries, words, strict=True))
        return " ".join(names), all(entries)

    def why_junk(self, term: str) -> str | None:
        if self.entry(term):
            return None
        language = self.language(term)
        return why_junk(term) or (language and why_junk_in(language, normalise(self.base(term))))

    def other_forms(self, term: str) -> list[str]:
        """Returns the inflections and other names that one of the collection's terms has in its language.

        They are stored with the model and the index, so that neither tagging nor a query needs a dictionary.
        """
        if term not in self._spelled or not (language := self.language(term)):
            return []
        base, entry, key = self.base(term), self.entry(term), self.key(term)
        forms = translations.names(language).get(entry, []) if entry else []
        if " " not in term:
            forms = [*forms, base, *(inflections(base, language) if language in SPACED else ())]
        return [form for form in forms if self.key(lowered(form)) == key]

    def _language(self, term: str) -> str | None:
        """Returns the language of a term, or None for English."""
        languages, main = self.usage.languages, self.usage.main
        if not languages:
            return None
        if not term.isascii() and UNSPACED.fullmatch(term):
            return self._unspaced_language(term)
        words = self._words(term, "en")
        if not words or not all(word.replace("-", "").isalpha() for word in words):
            return None
        known = next((language for language in languages if self._knows_all(words, language)), None)
        if main:  # a compound that no dictionary has is of that language too
            return known or (None if all(map(is_english, words)) else main)
        if not everyday.is_name(term) and not all(dictionaries.lemma(word, "en") for word in words):
            return known
        # English has the word too, and wins. But a German "Kind" has its capital, and "Mann" is only a name in English.
        is_noun = known == "de" and self._capitals_tell and self._spelled.get(term, term)[0].isupper()
        is_name = not everyday.is_name(term) and not all(map(is_english, words))
        is_listed = known and translations.find_by_lemma(self._lemma(words[-1], known), known)
        return known if is_listed and (is_noun or is_name) else None

    @cached_property
    def _capitals_tell(self) -> bool:
        """Tells whether the English terms are mostly in lower case."""
        english = [term for term in self._spelled if everyday.is_name(term) and not self._knows(term, "de")]
        return 2 * sum(self._spelled[term][0].isupper() for term in english) <= len(english)

    def _unspaced_language(self, term: str) -> str | None:
        """Without kana, a word may be Chinese or Japanese. It is Japanese if other words have kana."""
        if {"ja", "zh"}.isdisjoint(self.usage.languages):
            return None
        likely = ("ja", "zh") if "ja" in self.usage.languages else ("zh", "ja")
        listed = (language for language in likely if translations.find(term, language))
        return "ja" if KANA.search(term) else next(listed, likely[0])

    def _base(self, term: str) -> str:
        """Returns a term of another language with each word as its lemma, and an English one as it is."""
        if not (language := self.language(term)):
            return term
        return (" " if language in SPACED else "").join(lemma for _, lemma in self._lemmas(term, language))

    def _words(self, term: str, language: str) -> list[str]:
        """Splits a term, in the spelling that a dictionary would know: with its ß."""
        text = unmarked(lowered(self._spelled.get(term, term)))
        return [word.usual for word in segment(text, language)] if language in ("zh", "ja") else text.split()

    def _lemmas(self, term: str, language: str) -> list[tuple[str, str]]:
        """Returns a term's words with their lemmas. In German, those before the last are taken for adjectives."""
        words = self._words(term, language)
        if language == "de":
            words[:-1] = (dictionaries.entry(word, "de") or word for word in words[:-1])
        return [(word, self._lemma(word, language)) for word in words]

    def _knows_all(self, words: list[str], language: str) -> bool:
        return language in SPACED and all(self._knows(word, language) for word in words)

    def _knows(self, word: str, language: str) -> bool:
        is_telling = len(word) > 3 or language == self.usage.main  # "usa" and "rio" are Spanish verbs by mere chance
        return bool(translations.find(word, language) or (is_telling and dictionaries.lemma(word, language)))

    def _find_lemma(self, word: str, language: str) -> str:
        if language not in SPACED or word in FUNCTION_WORDS[language]:
            return word
        found = self._german_lemma(word) if language == "de" else _romance_lemma(word, language)
        listed = translations.find(word, language)
        is_misread = listed and listed != translations.find_by_lemma(found, language)  # "weiß" is no form of "wissen"
        return word if is_misread or found in FUNCTION_WORDS[language] else found

    def _german_lemma(self, word: str) -> str:
        """Takes a word for a noun, unless it was typed in lower case and only its other lemma is among the terms."""
        if "ss" in word and dictionaries.lemma(sharp := word.replace("ss", "ß"), "de"):  # Swiss, or from capitals
            word = sharp
        noun, other = (dictionaries.entry(form, "de") for form in (word.capitalize(), word))
        is_plural = noun and noun.lower() != word and normalise(noun) in self._spelled
        is_lower = self._spelled.get(normalise(word), word).islower()
        if other and is_lower and normalise(other) in self._spelled and not is_plural:
            return other
        return noun or other or dictionaries.guessed_lemma(word.capitalize(), "de")

    def _translated(self, word: str, lemma: str, language: str) -> Entry | None:
        found = translations.find(word, language) or translations.find_by_lemma(lemma, language)
        # A loanword keeps its meaning. An English alias does not: German "Stand" is not "standing".
        loans = (form for form in (word, lemma) if everyday.is_name(form) or not is_english(form.lower()))
        return found or next(filter(None, map(everyday.find, loans)), None)


def _romance_lemma(word: str, language: str) -> str:
    """Prefers a word's singular to the dictionary's lemma, which for some plurals is a verb or the other gender."""
    singulars = (word, word.removesuffix("s"), word.removesuffix("es"))
    found = [form for form in singulars if dictionaries.entry(form, language) == form]
    found.append(dictionaries.lemma(word, language) or word)
    return next((form for form in found if translations.find(form, language)), found[0])
