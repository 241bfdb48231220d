"""Cuts Chinese and Japanese, which have no spaces, into words. Each library is loaded when it is first needed."""

import functools
import threading
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from . import translations

Role = Literal["noun", "other", "grammar"]  # only nouns join into compounds

_LONGEST_RUN = 1000  # characters; Sudachi refuses much longer texts
# Jieba's pronouns, numerals, prepositions, conjunctions, adverbs, particles, suffixes and words for positions.
_CHINESE_GRAMMAR = frozenset("rmpcdueyokhf")
_CHINESE_EMPTY = {*"是有着著且往很个只条张位些拿放看", "没有", "还有", "正在", "看着", "放在", "可以", "进行"}
_CHINESE_PLACES = ("上", "里", "中", "下", "边", "在")
_JAPANESE_ROLES: dict[str, Role] = {"名詞": "noun", "動詞": "other", "形容詞": "other", "形状詞": "other"}
_JAPANESE_EMPTY = frozenset(["事", "物", "所", "様", "為", "横", "側", "方", "隣", "近く", "後ろ", "沢山", "達", "等"])

_threads = threading.local()


class Word(NamedTuple):
    text: str  # as it was written, but a verb or an adjective as a dictionary lists it
    usual: str  # in simplified characters, or in the usual Japanese spelling
    role: Role


def segment(text: str, language: str) -> list[Word]:
    """Returns the words of a run of Chinese ("zh") or Japanese ("ja") characters."""
    words: list[Word] = []
    for word in (_japanese if language == "ja" else _chinese)(text[:_LONGEST_RUN]):
        if words and translations.find(words[-1].text + word.text, language):  # 飛行 and 機 make an airplane
            last = words.pop()
            word = Word(last.text + word.text, last.usual + word.usual, "noun")
        words.append(word)
    return words


def _chinese(text: str) -> Iterator[Word]:
    import rjieba

    simplified = _simplifier().convert(text)  # Jieba's dictionary has few traditional characters
    written, start = text if len(text) == len(simplified) else simplified, 0
    for usual, tag in rjieba.tag(simplified, False):
        word, start = written[start : start + len(usual)], start + len(usual)
        is_listed = translations.find(usual, "zh") is not None
        if not is_listed and usual.endswith(_CHINESE_PLACES) and translations.find(usual[:-1], "zh"):
            yield from (Word(word[:-1], usual[:-1], "other"), Word(word[-1], usual[-1], "grammar"))  # 床上: on the bed
        elif not is_listed and (tag[0] in _CHINESE_GRAMMAR or tag in ("q", "x") or usual in _CHINESE_EMPTY):
            yield Word(word, usual, "grammar")
        else:
            yield Word(word, usual, "noun" if tag[0] == "n" else "other")


def _japanese(text: str) -> Iterator[Word]:
    if not hasattr(_threads, "tokenizer"):  # a tokenizer serves one thread
        _threads.tokenizer = _japanese_dictionary().tokenizer()
    words: list[Word] = []
    for morpheme in _threads.tokenizer.tokenize(text):
        (kind, sort, use, *_), usual = morpheme.part_of_speech(), morpheme.normalized_form()
        is_empty = usual in _JAPANESE_EMPTY or sort in ("数詞", "非自立可能", "助動詞語幹") or use == "副詞可能"
        if (kind, sort) == ("接尾辞", "名詞的") and not is_empty and words and words[-1].role == "noun":
            words[-1] = Word(words[-1].text + morpheme.surface(), words[-1].usual + usual, "noun")  # 自転車
        elif kind in _JAPANESE_ROLES and (not is_empty or translations.find(usual, "ja")):
            role = _JAPANESE_ROLES[kind]
            words.append(Word(morpheme.surface() if role == "noun" else morpheme.dictionary_form(), usual, role))
        else:
            words.append(Word(morpheme.surface(), usual, "grammar"))
    return iter(words)


@functools.cache
def _simplifier() -> Any:
    import opencc

    return opencc.OpenCC("t2s")


@functools.cache
def _japanese_dictionary() -> Any:
    import sudachipy

    return sudachipy.Dictionary(dict="small")
