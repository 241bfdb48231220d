"""The words and short phrases of a caption."""

import re
import unicodedata
from functools import cache

from ..store.spelling import normalise

LONGEST = 3  # words in a phrase
MOST_WORDS = 200  # read from one line of a caption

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
ADDRESS = re.compile(r"(?:https?://|www\.)\S+|</?[a-z][^<>]*>")
CLITIC = re.compile(r"['’](?:s|re|ve|ll|d|m)\b|\b\w+n['’]t\b")
LOOSE_JOINER = re.compile(r"(?<!\w)[-']|[-'](?!\w)")


def caption_terms(caption: str) -> list[str]:
    """Distinct and normalised. A phrase never crosses punctuation, a number or a function word."""
    terms: dict[str, None] = {}
    for line in caption.splitlines():
        text = CLITIC.sub(" . ", ADDRESS.sub(" . ", normalise(line))).replace("’", "'")
        text = LOOSE_JOINER.sub(" . ", "".join(map(_spaced, text)))
        run: list[str] = []
        for word in text.split()[:MOST_WORDS]:
            is_content = word not in FUNCTION_WORDS and any(map(str.isalpha, word)) and len(word.encode()) > 1
            run = [*run[1 - LONGEST :], word] if is_content else []
            for start in reversed(range(len(run))):
                terms[" ".join(run[start:])] = None
    return list(terms)


@cache
def _spaced(character: str) -> str:
    # By category, because a regular expression's \w would cut Indic and Thai words at their vowel marks.
    return " . " if unicodedata.category(character)[0] in "PS" and character not in "-'" else character
