"""Recognises tags that say nothing of what a picture shows, however well they go with some pictures."""

import re

from ...store.text.spelling import fold
from . import everyday
from .languages import FUNCTION_WORDS

_MAKERS = "canon|nikon|nikkor|pentax|olympus|leica|sigma|tamron|tokina|zeiss|lumix|panasonic|minolta|ricoh|hasselblad"
_MONTHS = "january|february|march|april|may|june|july|august|september|october|november|december"
_RULES = {  # each is matched against the whole tag, without its spaces
    "a machine tag": r"[\w.-]+:[\w.-]+=.*|geotagged|geo:.*|uploaded:.*|.*tagged",
    "a camera, a lens or a way of processing": (
        rf".*({_MAKERS}|powershot|cybershot|coolpix|finepix|fujifilm|kodak|ilford|lensbaby|strobist|photoshop|lightroom).*"
        r"|.*(\dmm|photomatix|instagram|hipstamatic|iphoneography|cameraphone|lomography|squareformat|mediumformat).*"
        r"|eos.*|sony|fuji|gopro|holga|lomo|velvia|dslr|slr|digital|film|analog(ue)?|raw|hdr|xpro|gimp|dof|exif"
        r"|rebel(xti?)?|xti?|d[3-9]0x?|d[1-8]00|k\d\d+d|[1-7]\d{0,2}d|iso\d+|f/?\d\.\d"
    ),
    "an award or a photo group": (
        r".*(flickr|award|finest|elite|excellen|diamondclass|platinum|bestof|thebest|supershot|awesomeshot|impressed"
        r"|interestingness|fave|.photographer|.photography|aplusphoto|superb|masterpiece|ilove|mywinners|gallery.).*"
        r"|explored?|spec(animal|nature)|bravo|top[fv]\d+|\d+(favs?|views)|(delete|save)(me)?\d*"
        r"|365(days)?|project365|52weeks"
    ),
    "a date": (
        rf"\D*(19|20)\d\d(-?\d\d){{0,2}}|\d\d?[./-]\d\d?[./-]\d+|\d*({_MONTHS})\d*"
        r"|(mon|tues|wednes|thurs|fri|satur|sun)day|today|yesterday|weekend"
    ),
}
_PATTERNS = {reason: re.compile(pattern) for reason, pattern in _RULES.items()}
_SIZES = frozenset(["small", "little", "big", "large", "young", "younger", "older"])
_VAGUE = _SIZES | frozenset(
    """
    photo photograph photography foto picture pic image shot view scene background foreground self beautiful beauty
    pretty lovely nice cute adorable cool awesome amazing great good best favorite favourite love fun funny interesting
    wow new original wear wearing dressed hold holding held look looking take taking make making go going goes try
    trying use using carry carrying put putting come coming watching show showing covered colored coloured side top
    middle back area thing object piece pair lot
    """.split()  # noqa: SIM905
)
_VAGUE_ELSEWHERE = frozenset(  # as normalised lemmas
    """
    bild hintergrund vordergrund seite klein gross jung schön tragen halten schauen machen
    arrière-plan petit grand jeune beau porter tenir regarder faire
    fondo imagen pequeño grande gran joven bonito llevar sostener mirar hacer
    照片 图片 背景 大 小 穿 穿着 戴 拿着 写真 画像 大きな 大きい 小さな 小さい 着る 持つ
    """.split()  # noqa: SIM905
)


def why_junk(tag: str) -> str | None:
    """Returns the reason why a normalised tag is junk, or None if it is not. No everyday word is junk."""
    if everyday.find(tag):
        return None
    squashed = tag.replace(" ", "")
    if reason := next((reason for reason, pattern in _PATTERNS.items() if pattern.fullmatch(squashed)), None):
        return reason
    if tag in FUNCTION_WORDS["en"] and len(tag) > 1:
        return "a function word"
    first, _, rest = tag.partition(" ")
    says_little = first in _SIZES and everyday.find(rest)  # "young girl" adds nothing to "girl"
    return "too vague" if says_little or tag in _VAGUE or fold(tag) in _VAGUE else None


def why_junk_in(language: str, lemma: str) -> str | None:
    """Returns the reason why a normalised lemma of a language other than English is junk there, or None."""
    if lemma in FUNCTION_WORDS.get(language, ()):
        return "a function word"
    return "too vague" if lemma in _VAGUE_ELSEWHERE else None
