"""Turns counted terms into words: decides which spellings and synonyms are one word, and which terms are no words."""

import operator
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from more_itertools import map_reduce, unique_everseen
from scipy import sparse

from ...store.errors import InputError
from ...store.lists import list_rows
from ...store.text.spelling import fold, normalise, unmarked, word_key
from . import everyday
from .languages import SPACED
from .lexicon import Lexicon
from .terms import MOST_TERMS

MOST_WORDS = 50_000
WORDS_AN_IMAGE = 20  # beyond MOST_TERMS: a reference cannot teach more words than that for each of its images
LONGEST_TERM = 100  # characters
RAREST = 1 / 200  # a word on one image is kept only if that is this share of the reference, or it is an everyday word
MEASURABLE = 5  # the fewest images on which a word can be measured
UNWANTED, TOO_RARE = "named in --drop", "on too few images"
MOST_DROPPED = 1000  # terms that are named as left out: the commonest


@dataclass(frozen=True)
class Wishes:
    """Holds what the user has asked of the vocabulary."""

    listed: list[str] | None = None  # if given, the only keywords besides `keep`
    keep: Sequence[str] = ()
    drop: Sequence[str] = ()
    confirmed: Sequence[str] = ()  # marked right on some image, in any spelling, so each must be a keyword or an alias
    built_in: bool = False  # the everyday words are keywords, and of the few tags only those that can be learnt
    literal: bool = False  # the words are sought as writing, so none is junk and none has a synonym

    def __post_init__(self) -> None:
        if both := set(map(word_key, self.keep)) & set(map(word_key, self.drop)):
            raise InputError(
                f"{next(word for word in self.keep if word_key(word) in both)!r} is in both --keep and --drop"
            )
        if (count := len(self.listed or ()) + len(self.keep)) > MOST_WORDS:
            raise InputError(f"the vocabulary lists {count:,} words; the limit is {MOST_WORDS:,}")

    def keeping_confirmed(self, vocabulary: Vocabulary) -> Wishes:
        """Adds the confirmed words to `keep`, by their names in a vocabulary that was chosen without them."""
        found, key = vocabulary.find(pa.array(self.confirmed, pa.string())), Lexicon({}).key
        names = (
            vocabulary.names[word] if word >= 0 else typed for typed, word in zip(self.confirmed, found, strict=True)
        )
        unwanted = {key(normalise(word)) for word in self.drop}
        added = unique_everseen((name for name in names if key(normalise(name)) not in unwanted), word_key)
        return replace(self, keep=[*self.keep, *added])


@dataclass(frozen=True)
class Vocabulary:
    """Holds the words: first those that were asked for, and then the others, the commonest first."""

    names: list[str]
    spellings: list[list[str]]  # the terms that count as each word
    meanings: list[str]  # each word in English, as far as it could be translated
    untranslated: list[bool]  # the word is of another language, and its meaning is not all English
    counts: list[int]  # about how many images carry each: one that has two of a word's spellings counts twice
    one_owner: list[bool]  # only one owner uses the word
    asked: int  # how many were asked for
    is_closed: bool  # only those may be keywords, and the others are mere evidence
    may_repeat: bool  # each word is the user's own choice, so an image may get all of them
    dropped: dict[str, tuple[int, str]]  # terms left out, their counts, and why
    languages: list[str]  # those that the terms use besides English
    is_english: bool  # most of the terms are

    @property
    def candidates(self) -> int:
        """Returns how many words, from the first on, may become keywords."""
        return self.asked if self.is_closed else len(self.names)

    def matrix(self, terms: pa.ListArray) -> sparse.csr_array:
        """Returns an (images, words) float32 matrix, with 1 where an image's terms hold the word in any spelling."""
        found = self.find(terms.flatten())
        pairs = (list_rows(terms)[found >= 0], found[found >= 0])
        matrix = sparse.csr_array((np.ones(len(pairs[0]), np.float32), pairs), shape=(len(terms), len(self.names)))
        matrix.data[:] = 1
        return matrix

    def find(self, terms: pa.Array) -> np.ndarray:
        """Returns the number of each term's word, or -1."""
        distinct, (exact, folded) = terms.dictionary_encode(), self._lookup
        spelled = map(normalise, distinct.dictionary.to_pylist())
        words = [exact[term] if term in exact else folded.get(word_key(term), -1) for term in spelled]
        return np.array(words, np.int64)[distinct.indices.to_numpy()]

    def aliases(self, word: int) -> list[str]:
        return [term for term in self.spellings[word] if normalise(term) != normalise(self.names[word])]

    @cached_property
    def _lookup(self) -> tuple[dict[str, int], dict[str, int]]:
        """Returns the words' numbers by spelling, and by `word_key` for a target's tag that no reference image has."""
        exact = {normalise(term): word for word, own in enumerate(self.spellings) for term in own}
        return exact, {word_key(term): word for term, word in reversed(exact.items())}


def choose_vocabulary(counts: pa.Table, wishes: Wishes, reference_size: int) -> Vocabulary:
    """Chooses the words from the table that `count_terms` returns. Whether pictures show them is judged later."""
    counts = counts.filter(pc.less_equal(pc.utf8_length(counts["term"]), LONGEST_TERM))
    counts = counts.sort_by([("images", "descending"), ("term", "ascending")]).slice(0, 4 * MOST_WORDS)
    typed = dict(zip(counts["term"].to_pylist(), counts["images"].to_pylist(), strict=True))
    lexicon = Lexicon(dict.fromkeys([*(wishes.listed or ()), *wishes.keep], 1) | typed)
    sums, key_of = _sums_in_any_case(counts), fold if wishes.literal else lexicon.key
    groups = map_reduce(sums, fold) if wishes.literal else _grouped(list(sums), lexicon)
    unwanted = {key_of(normalise(word)) for word in wishes.drop}
    asked = _asked(wishes, groups, lexicon)
    taken = {term for own in asked.values() for term in own}

    def total(terms: list[str]) -> tuple[int, ...]:
        return tuple(map(sum, zip((0, 0, 0), *(sums[term] for term in terms if term in sums), strict=True)))

    others: dict[str, list[str]] = {}
    dropped: dict[str, tuple[int, str]] = {}
    for key, terms in groups.items():
        if not (terms := [term for term in terms if term not in taken]):
            continue
        name, images = terms[0] if wishes.literal else _name(terms, lexicon), total(terms)[0]
        shown = lexicon.shown(name)
        if key in unwanted:
            dropped[shown] = images, UNWANTED
        elif wishes.literal:
            others[shown] = terms
        elif reason := lexicon.why_junk(name):
            dropped[shown] = images, reason
        elif images == 1 and reference_size * RAREST > 1 and not lexicon.entry(name):
            dropped[shown] = images, TOO_RARE
        elif wishes.built_in and not MEASURABLE <= images <= reference_size / 2:
            dropped[shown] = images, TOO_RARE if images < MEASURABLE else "too few tagged images lack it"
        else:
            known = (other for other in _known_as(name, lexicon) if other not in taken)
            others[shown] = list(dict.fromkeys([*terms, *known]))

    totals = {name: total(terms) for name, terms in (asked | others).items()}
    one_owner = {name: images > 1 and images * squared == owner**2 for name, (images, owner, squared) in totals.items()}
    room = min(MOST_WORDS - len(asked), MOST_TERMS + WORDS_AN_IMAGE * reference_size)
    names = [*asked, *sorted(others, key=lambda name: (one_owner[name], -totals[name][0], name))[:room]]
    meanings = [lexicon.meaning(normalise(name)) or (name, True) for name in names]
    return Vocabulary(
        names=names,
        spellings=_spellings([asked.get(name) or others[name] for name in names], lexicon, wishes.literal),
        meanings=[meaning for meaning, _ in meanings],
        untranslated=[not is_whole for _, is_whole in meanings],
        counts=[totals[name][0] for name in names],
        one_owner=[one_owner[name] for name in names],
        asked=len(asked),
        is_closed=wishes.listed is not None or (wishes.built_in and not others),
        may_repeat=wishes.listed is not None or wishes.literal,
        dropped=dict(sorted(dropped.items(), key=lambda item: (item[1][1] != UNWANTED, -item[1][0]))[:MOST_DROPPED]),
        languages=list(lexicon.usage.languages),
        is_english=lexicon.usage.is_english,
    )


def _sums_in_any_case(counts: pa.Table) -> dict[str, tuple[int, ...]]:
    """Returns the images, owners and squared owners of each normalised term, the commonest first."""
    sums: dict[str, tuple[int, ...]] = {}
    columns = (counts[name].to_pylist() for name in ("term", "images", "owner", "owner_squared"))
    for typed, *own in zip(*columns, strict=True):
        term = normalise(typed)
        sums[term] = tuple(map(operator.add, sums[term], own, strict=True)) if term in sums else tuple(own)
    return dict(sorted(sums.items(), key=lambda item: (-item[1][0], item[0])))


def _grouped(terms: list[str], lexicon: Lexicon) -> dict[str, list[str]]:
    """Groups the terms that are forms of one word, keeping their order."""
    groups: dict[str, list[str]] = defaultdict(list)
    for term in terms:
        groups[lexicon.key(term)].append(term)
    for key, own in list(groups.items()):  # "hangs" is "hanging"; no everyday noun is taken for a verb
        if len(key) > 2 and any(term.endswith("s") for term in own) and not lexicon.entry(own[0]):
            forms = (lexicon.key(stem + "ing") for stem in (key, key.removesuffix("e"), key + key[-1]))
            if participle := next((form for form in forms if form in groups), None):
                groups[participle] += groups.pop(key)
    return groups


def _name(terms: list[str], lexicon: Lexicon) -> str:
    """Returns the name of the word that has these terms, which is usually the commonest of them.

    An English everyday word's usual name is preferred to its aliases, another language's lemma to its inflections, and
    a spelling with spaces to one without.
    """
    entry, language = lexicon.entry(terms[0]), lexicon.language(terms[0])
    usual = [term for term in terms if entry and word_key(term) == word_key(entry.name)]
    is_english = not language or (usual and language in SPACED and not lexicon.usage.main)
    if entry and is_english and (usual or entry.name.endswith("ing")):
        return next((term for term in usual if fold(term) == fold(entry.name) and term == unmarked(term)), entry.name)
    if language in SPACED and (lemma := normalise(lexicon.base(terms[0]))) in terms:
        return lemma
    alike = [term for term in terms if word_key(term) == word_key(terms[0])]
    return min(alike, key=lambda term: (" " not in term, term != unmarked(term)))


def _known_as(name: str, lexicon: Lexicon) -> list[str]:
    """Returns a word's own spelling and, for an everyday word, its other names, which a target or a query may use.

    A name that means something else in the collection's language is left out.
    """
    entry = lexicon.entry(name := normalise(name))
    others = map(normalise, [entry.name, *entry.aliases] if entry else [])
    return list(dict.fromkeys([name, *(other for other in others if lexicon.entry(other) == entry)]))


def _spellings(words: list[list[str]], lexicon: Lexicon, is_literal: bool) -> list[list[str]]:
    """Returns each word's terms as they were spelled, and then the other forms that their language gives them."""
    taken = {term for terms in words for term in terms}
    spellings = [list(map(lexicon.shown, terms)) for terms in words]
    for terms, own in zip(words, spellings, strict=True):
        for form in (form for term in terms for form in lexicon.other_forms(term) if not is_literal):
            if normalise(form) not in taken:
                taken.add(normalise(form))
                own.append(form)
    return spellings


def _asked(wishes: Wishes, groups: dict[str, list[str]], lexicon: Lexicon) -> dict[str, list[str]]:
    """Returns the terms of each word that must be a keyword, by the word as it was typed.

    Two such words are never merged. With both "window" and "windows", or "sea" and "ocean", each has its own terms, and
    the first also has those that belong to neither.
    """
    listed = [entry.name for entry in everyday.entries()] if wishes.built_in else wishes.listed or ()
    own_keys, unwanted = set(map(word_key, listed)), set(map(word_key, wishes.drop))
    unwanted |= {lexicon.key(normalise(word)) for word in wishes.drop if word_key(word) not in own_keys}  # by an alias
    typed: dict[str, str] = {}
    for word in (*(word for word in listed if word_key(word) not in unwanted), *wishes.keep):
        typed.setdefault(normalise(word), word)
    terms = {word: [spelling] for spelling, word in typed.items()}
    taken = set(typed)
    for is_own_spelling in (True, False):
        for word, own in terms.items():
            forms = groups.get(fold(word), [])
            if not wishes.literal:
                forms = [*groups.get(lexicon.key(own[0]), []), *_known_as(word, lexicon)]
            forms = [form for form in forms if not is_own_spelling or word_key(form) == word_key(word)]
            own += [form for form in dict.fromkeys(forms) if form not in taken]
            taken.update(own)
    return terms
