"""Adds WordNet's relation to the words, where the settings ask for it."""

from dataclasses import replace

from ..mining.method import Words
from ..mining.papers.jiang_conrath import jiang_conrath
from ..mining.settings import MiningSettings
from ..sources.wordnet import read_senses


def with_wordnet(words: Words, settings: MiningSettings) -> Words:
    if settings.word_relation != "wordnet":
        return words
    return replace(words, wordnet=jiang_conrath(read_senses(words.names, settings.wordnet), words.counts))
