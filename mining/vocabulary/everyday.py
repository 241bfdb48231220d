"""Reads the built-in list of everyday words, in everyday.txt.

It is the vocabulary where there are no tags. Where there are, it says which tags name the same thing, which do not, and
which are presumed to be visible.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from ...store.text.spelling import word_key

# A thing of one of these kinds is of only one of its sorts. With others it is not so: a man may be a cyclist too, and a
# landscape has both a lake and a hill.
EXCLUSIVE = ("animal", "vehicle", "musical instrument")


class Entry(NamedTuple):
    number: int
    name: str
    aliases: tuple[str, ...]
    kind: str | None  # the entry that it is one sort of
    commonness: int  # 1 for the commonest words, -1 for those that are seldom wanted, else 0


@cache
def entries() -> list[Entry]:
    found: list[Entry] = []
    for line in Path(__file__).with_suffix(".txt").read_text("utf-8").splitlines():
        kind, _, words = line.partition("#")[0].partition(":")
        for word in filter(None, map(str.strip, words.split(";"))):
            name, _, others = word.lstrip("*~").partition(" = ")
            aliases = tuple(filter(None, others.split(", ")))
            found.append(Entry(len(found), name, aliases, kind.strip("-") or None, {"*": 1, "~": -1}.get(word[0], 0)))
    return found


def find(word: str) -> Entry | None:
    """Returns the entry that has this word as its name or an alias, in any spelling, or None."""
    return _by_key().get(word_key(word))


def is_name(word: str) -> bool:
    """Tells whether a word is an entry's own name in any spelling, and so English."""
    return (entry := find(word)) is not None and word_key(entry.name) == word_key(word)


def lineage(entry: Entry) -> list[int]:
    """Returns the numbers of an entry's kinds from the widest down, and then its own: animal, dog, poodle."""
    kind = find(entry.kind) if entry.kind else None
    return [*(lineage(kind) if kind else []), entry.number]


@cache
def _by_key() -> dict[str, Entry]:
    return {word_key(name): entry for entry in entries() for name in (entry.name, *entry.aliases)}
