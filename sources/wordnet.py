"""Reads WordNet's noun hierarchy from a folder of its database files. Nothing is downloaded."""

import io
import os
import warnings
from typing import Any

from ..store.errors import InputError

SENSES = 3  # how many of a word's senses are read, the commonest first


def check_wordnet(folder: str) -> None:
    try:
        import nltk  # noqa: F401
    except ImportError:
        raise InputError("WordNet needs NLTK: in tagmine's clone, run pip install '.[wordnet]'") from None
    if not os.path.isfile(os.path.join(os.path.expanduser(folder), "data.noun")):
        raise InputError(f"{folder} holds no WordNet: install wordnet-base, or name its dict folder with --wordnet")


def read_senses(words: list[str], folder: str) -> list[list[list[int]]]:
    """Returns the noun senses of each word. A sense is a list of its own number, then those of all its ancestors."""
    check_wordnet(folder)
    wordnet = _reader(os.path.realpath(os.path.expanduser(folder)))
    return [
        [
            [sense.offset(), *sorted({above.offset() for path in sense.hypernym_paths() for above in path[:-1]})]
            for sense in wordnet.synsets(word.replace(" ", "_"), "n")[:SENSES]
        ]
        for word in words
    ]


def _reader(folder: str) -> Any:
    import nltk
    from nltk.corpus.reader import WordNetCorpusReader

    class Reader(WordNetCorpusReader):
        def open(self, file: str) -> Any:
            if file == "lexnames":  # Debian leaves out this list of topics, which the hierarchy does not need
                return io.StringIO("".join(f"{number} topic 0\n" for number in range(100)))
            return super().open(file)

        def map_wn(self, version: str = "wordnet") -> None:
            """Does nothing, or NLTK would look for a WordNet of its own, to map translations."""

    if folder not in nltk.data.path:
        nltk.data.path.append(folder)  # NLTK reads only the folders that are listed here
    warnings.filterwarnings("ignore", "The multilingual functions")
    try:
        return Reader(folder, None)
    except OSError as error:
        raise InputError(f"cannot read WordNet in {folder}: {error}") from None
