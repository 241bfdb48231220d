"""Tells a `.txt` sidecar that lists tags, as taggers and gallery-dl write them, from one that holds a caption."""

import re

from more_itertools import partition

from .description import Description

_BETWEEN = re.compile(r"[,;|\n\r，、；،]")
_JOINED = re.compile(r"[^\W_]{2}_|_[^\W_]{2}")  # as in `long_hair`, and not in the faces `^_^` and `o_o`
_SENTENCE = re.compile(r"[^\W\d_]{3}[.!?](?:\s|$)|[。！？]")
_ARTICLE = re.compile(r"(?i)(?:an?|the)\s")
_UNSPACED = re.compile("[\u3040-\u30ff\u4e00-\u9fff]")  # Japanese and Chinese, whose words have about two characters
_LONGEST_TAG = 6  # words


def is_tag_list(text: str) -> bool | None:
    """Returns None where a text could be either, as `polar bear` or `Paris, France` could."""
    items = _items(text)
    length = sum(map(_count_words, items)) / max(len(items), 1)
    if len(items) > 3 and length <= 3 and 4 * len(_SENTENCE.findall(text)) <= len(items) and not _ARTICLE.match(text):
        return True
    if length > 4 or _SENTENCE.search(text) or _ARTICLE.match(text):
        return len(items) > 7 and length <= 4  # a sentence, and then many tags
    return True if any(" " not in item and _JOINED.search(item) for item in items) else None


def read_texts(texts: list[str], kind: str) -> list[Description]:
    """Reads one folder's texts. With `kind` auto, a doubtful one is read as most of the clear ones are."""
    verdicts = [is_tag_list(text) if kind == "auto" else kind == "tags" for text in texts]
    lead = verdicts.count(True) - verdicts.count(False)
    said = []
    for text, verdict in zip(texts, verdicts, strict=True):
        if verdict is None:
            verdict = lead > 0 if lead else len(_items(text)) > 1
        said.append(_as_tags(text) if verdict else Description(caption=text))
    return said


def _as_tags(text: str) -> Description:
    items = _items(re.sub(r"\\(?=[()])", "", text))  # prompts escape their brackets
    tags, prose = map(list, partition(lambda item: _count_words(item) > _LONGEST_TAG, items))
    return Description(tags, ", ".join(prose) or None)


def _items(text: str) -> list[str]:
    items = [item for part in _BETWEEN.split(text) if (item := part.strip())]
    if len(items) == 1 and 4 * len(_JOINED.findall(text)) >= len(words := text.split()) and text.islower():
        return words  # as image boards list them: `1girl long_hair smile`
    return items


def _count_words(item: str) -> int:
    return len(item.split()) if item.isascii() else max(len(item.split()), len(_UNSPACED.findall(item)) // 2)
