"""Extracts the words and short phrases of a caption."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import pairwise

from ...store.text.dictionaries import entry
from ...store.text.spelling import lowered, tidied
from .languages import FUNCTION_WORDS, KANA, SPACED, UNSPACED, caption_language
from .segmenting import Word, segment

LONGEST = 3  # words in a phrase
MOST_WORDS = 200  # the most that are read from one line of a caption

# After a subject these are verbs, whatever stands before it.
VERBS = frozenset(
    form
    for verb in "run jump walk sit stand play ride swim climb wear hold look pose smile leap throw dig".split()  # noqa: SIM905
    for form in (verb, verb + "s")
) | {"dressed", "covered", "catches", "carries", "watches"}
INFINITIVES = {"de": ("en", "ln", "rn"), "fr": ("er", "ir", "re"), "es": ("ar", "er", "ir", "ír")}
ADDRESS = re.compile(r"(?i)(?:https?://|www\.)\S+|</?[a-z][^<>]*>")
CLITIC = re.compile(r"(?i)'(?:s|re|ve|ll|d|m)\b|\b\w+n't\b")
ELISION = re.compile(r"^((?:[cdjlmnst]|\w*qu)')(?=\w)")
IDIOM = re.compile(r"\ben train (?:de\b|d')")  # "is doing", with no train in sight
PARTICIPLE = re.compile(r"[aeiouy].*ing$")
LOOSE_JOINER = re.compile(r"(?<!\w)[-']|[-'](?!\w)")

Runs = Iterator[list[str]]  # stretches of words that may form phrases


class _Punctuation(dict[int, str]):
    """Turns marks into " . ", by category: a pattern's \\w would cut Indic and Thai words at their vowel marks."""

    def __missing__(self, code: int) -> str:
        is_mark = unicodedata.category(character := chr(code))[0] in "PS" and character not in "-'"
        return self.setdefault(code, " . " if is_mark else character)


_PUNCTUATION = _Punctuation()


def caption_terms(caption: str) -> list[str]:
    """Returns a caption's distinct words and phrases. They keep their case only if the line is German, or may be.

    Each line has a language of its own. A phrase never crosses punctuation, a number, a function word or a likely verb.
    """
    terms: list[str] = []
    for line in caption.splitlines():
        text = ADDRESS.sub(" . ", tidied(line)).replace("’", "'")
        if not text.isascii() and len(parts := UNSPACED.split(text)) > 1:
            language = "ja" if KANA.search(text) else "zh"
            words = (word for part in parts[1::2][:MOST_WORDS] for word in (*segment(part, language), None))
            terms += _phrases(_unspaced_runs(words), "")
            text = " . ".join(parts[::2])
        terms += _spaced_terms(text)
    return list(dict.fromkeys(terms))


def _phrases(runs: Runs, space: str) -> list[str]:
    return [
        space.join(run[start:end])
        for run in runs
        for end in range(1, len(run) + 1)
        for start in range(end - 1, max(end - LONGEST, 0) - 1, -1)
    ]


def _spaced_terms(text: str) -> Iterable[str]:
    text = (CLITIC.sub(" . ", text) if "'" in text else text).translate(_PUNCTUATION)
    typed = (LOOSE_JOINER.sub(" . ", text) if "'" in text or "-" in text else text).split()[:MOST_WORDS]
    lower = lowered(" ".join(typed)).split()
    parted = [part for word in lower for part in ELISION.split(word) if part] if "'" in text else lower
    language = caption_language(parted)
    if language == "de" and any(word[0].isupper() for word in typed[1:]):
        return _german_terms(typed)
    if language in SPACED:
        return _phrases(_foreign_runs(IDIOM.sub(".", " ".join(parted)).split(), language), " ")
    return _phrases(_english_runs(lower if language else typed), " ")


def _is_empty(word: str, language: str) -> bool:
    """Tells whether a lower-case word is grammar, a number or a lone letter."""
    return word in FUNCTION_WORDS[language] or not any(map(str.isalpha, word)) or len(word.encode()) < 2


def _english_runs(words: list[str]) -> Runs:
    run: list[str] = []
    opener = "."
    for typed, following in pairwise([*words, "."]):
        if (is_empty := _is_empty(word := typed.lower(), "en")) or _is_verb(word, opener, bool(run), following):
            yield from (run, [] if is_empty else [typed])
            run, opener = [], word
        else:
            run.append(typed)
    yield run


def _foreign_runs(words: list[str], language: str) -> Runs:
    run: list[str] = []
    for word in words:
        if (is_empty := _is_empty(word, language)) or _is_conjugated(word, language):
            yield from (run, [] if is_empty else [word])
            run = []
        else:
            run.append(word)
    yield run


def _german_terms(words: list[str]) -> Iterator[str]:
    """Yields each word, and each noun with the adjectives before it. Only a noun has a capital.

    An adjective alone loses its ending, or "junge" (young) would be taken for "Junge" (boy).
    """
    adjectives: list[str] = []
    for before, typed, following in zip([".", *words], words, [*words[1:], "."], strict=False):
        word, is_noun = typed.lower(), typed[0].isupper() and len(typed) > 1
        if is_noun and before == ".":  # the first word has a capital in any case
            leads_on = following[0].isupper() or _adjective(following)
            is_noun = not (word in FUNCTION_WORDS["de"] or (leads_on and _adjective(word)))
        if is_noun:
            yield from (" ".join([*adjectives[start:], typed]) for start in range(len(adjectives), -1, -1))
        elif not _is_empty(word, "de"):
            yield (lemma := _adjective(word)) or word
            if lemma:
                adjectives = [*adjectives, word][1 - LONGEST :]
                continue
        adjectives = []


def _unspaced_runs(words: Iterable[Word | None]) -> Runs:
    run: list[str] = []
    for word in words:
        if word and word.role == "noun":
            run.append(word.text)
        else:
            yield from (run, [word.text] if word and word.role == "other" else [])
            run = []


def _is_conjugated(word: str, language: str) -> bool:
    lemma = entry(word, language) or word
    return lemma.endswith(INFINITIVES[language]) and word not in (lemma, lemma + "s", lemma + "es")


def _adjective(word: str) -> str | None:
    """Returns the lemma of a lower-case German word that is declined, as an adjective is before a noun."""
    is_declined = word.endswith(("e", "em", "en", "er", "es")) and word not in FUNCTION_WORDS["de"]
    return lemma if is_declined and (lemma := entry(word, "de")) != word else None


def _is_verb(word: str, opener: str, has_subject: bool, following: str) -> bool:
    """Guesses whether an English word is a verb.

    It is one in "a dog runs" and "men wearing hats", but not in "dog toys", "a swimming pool" or "rock climbing".
    """
    if PARTICIPLE.search(word):
        return opener in ("is", "are", "and", "while") or (has_subject and following != ".")
    if has_subject and word in VERBS:
        return True
    return has_subject and opener in ("a", "an", "one") and word.endswith("s") and not word.endswith(("ss", "us", "is"))
