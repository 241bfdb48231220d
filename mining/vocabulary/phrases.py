"""Extracts the words and short phrases of a caption."""

import re
import unicodedata
from functools import cache
from itertools import pairwise

from ...store.spelling import normalise

LONGEST = 3  # words in a phrase
MOST_WORDS = 200  # the most that are read from one line of a caption

# English grammar, which never names what a picture shows. In other languages, predictability does this work.
FUNCTION_WORDS = frozenset(
    """
    a about above across after again against all almost along alongside also although am amid among an and another any
    are around as at atop away be because been before behind being below beneath beside besides between beyond both but
    by can could did do does doing down during each either else even ever every few for from front get gets getting had
    has have having he her here hers herself him himself his how i if in inside into is it its itself just like many may
    me might more most much must my near nearby next no nor not now of off on once one only onto or other others our out
    outside over own past same several she should so some someone something such than that the their them themselves
    then there these they this those though through to together too toward towards under underneath until up upon us
    very via was we were what when where whether which while whilst who whom whose why will with within without would
    yet you your two three four five six seven eight nine ten
    """.split()  # noqa: SIM905
)
# After a subject these are verbs, whatever stands before it.
VERBS = frozenset(
    form
    for verb in "run jump walk sit stand play ride swim climb wear hold look pose smile leap throw dig".split()  # noqa: SIM905
    for form in (verb, verb + "s")
) | {"dressed", "covered", "catches", "carries", "watches"}
ADDRESS = re.compile(r"(?:https?://|www\.)\S+|</?[a-z][^<>]*>")
CLITIC = re.compile(r"['’](?:s|re|ve|ll|d|m)\b|\b\w+n['’]t\b")
PARTICIPLE = re.compile(r"[aeiouy].*ing$")
LOOSE_JOINER = re.compile(r"(?<!\w)[-']|[-'](?!\w)")


def caption_terms(caption: str) -> list[str]:
    """Returns a caption's distinct words and phrases, normalised.

    A phrase never crosses punctuation, a number, a function word or a likely verb.
    """
    terms: dict[str, None] = {}
    for line in caption.splitlines():
        text = CLITIC.sub(" . ", ADDRESS.sub(" . ", normalise(line))).replace("’", "'")
        words = [".", *LOOSE_JOINER.sub(" . ", "".join(map(_spaced, text))).split()[:MOST_WORDS], "."]
        run: list[str] = []
        opener = "."
        for word, following in pairwise(words):
            if word in FUNCTION_WORDS or not any(map(str.isalpha, word)) or len(word.encode()) < 2:
                run, opener = [], word
            elif _is_verb(word, opener, bool(run), following):
                run, opener = [], word
                terms[word] = None
            else:
                run = [*run[1 - LONGEST :], word]
                terms.update(dict.fromkeys(" ".join(run[start:]) for start in reversed(range(len(run)))))
    return list(terms)


def _is_verb(word: str, opener: str, has_subject: bool, following: str) -> bool:
    """Guesses whether a word is a verb.

    It is one in "a dog runs" and "men wearing hats", but not in "dog toys", "a swimming pool" or "rock climbing".
    """
    if PARTICIPLE.search(word):
        return opener in ("is", "are", "and", "while") or (has_subject and following != ".")
    if has_subject and word in VERBS:
        return True
    return has_subject and opener in ("a", "an", "one") and word.endswith("s") and not word.endswith(("ss", "us", "is"))


@cache
def _spaced(character: str) -> str:
    # By category, because a regular expression's \w would cut Indic and Thai words at their vowel marks.
    return " . " if unicodedata.category(character)[0] in "PS" and character not in "-'" else character
