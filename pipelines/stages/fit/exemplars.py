"""Takes the keywords' top images from outside the reference: a folder for each word, or a Flickr search."""

import itertools
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from ....crawl.download import Request
from ....crawl.fetch import fetch
from ....features.encoders.settings import EncoderSettings
from ....features.pictures.loading import load_bytes
from ....model import encoders
from ....model.parts import store_words
from ....model.preparing import Centring
from ....sources.formats.flickr import top_photos
from ....store import files
from ....store.errors import InputError
from ....store.images import Regions
from ....store.shards import Piece
from ....store.text.spelling import word_finder
from ...engine.executor import Executor
from ...engine.stage import Output, Outputs, Reduction, Tally
from ...settings import Settings
from .words import open_described

VectorsByWord = dict[int, np.ndarray]


@dataclass(eq=False)
class ReplaceExemplars(Reduction):
    """Encodes outside pictures as the exemplars of some words. The other words keep their own.

    A task maps words to their files. A word with no files is searched for on Flickr.
    """

    words: Piece
    trained: Piece
    encoding: EncoderSettings
    settings: Settings
    title = "Encoding each word's images"

    def perform(self, task: dict[int, list[files.File]], tally: Tally) -> VectorsByWord:
        words, centring = open_described(self.words), Centring.read(self.trained)
        most, found = words.exemplar_keys.shape[1], {}
        for word, own in task.items():
            pictures = (
                (files.read_bytes(file.location) for file in own) if own else self._search(words.names[word], most)
            )
            good = filter(None, (load_bytes("", data, self.settings.pictures).data for data in pictures))
            if chosen := list(itertools.islice(good, most)):
                found[word] = centring.vectors(encoders.load(self.encoding, in_bulk=True).encode(chosen).vectors)
            tally.add(1)
        return found

    def _search(self, word: str, most: int) -> list[bytes]:
        urls = top_photos(word, most)
        bodies = dict(fetch(map(Request, urls), self.settings.fetching, lambda download: (download.uri, download.body)))
        return [body for url in urls if (body := bodies[url])]

    def merge(self, partials: list[VectorsByWord]) -> VectorsByWord:
        return {word: vectors for partial in partials for word, vectors in partial.items()}

    def finish(self, merged: VectorsByWord) -> Output:
        if not merged:
            raise InputError(f"--exemplars {self.settings.mining.exemplars} gave no readable image")
        words = open_described(self.words)
        own = np.split(words.exemplars.vectors, words.exemplars.offsets[1:-1])
        vectors = [merged.get(word, kept) for word, kept in enumerate(own)]
        keys = words.exemplar_keys.copy()
        keys[list(merged)] = -1
        exemplars = Regions.of(vectors)
        return Output(
            {
                "words": [
                    self.work.put_data("words", store_words(replace(words, exemplars=exemplars, exemplar_keys=keys)))
                ]
            }
        )


def replace_exemplars(
    executor: Executor, words: Piece, trained: Piece, encoding: EncoderSettings | None, settings: Settings
) -> Outputs:
    source = settings.mining.exemplars
    assert source
    if encoding is None:
        raise InputError("--exemplars needs an encoder, but the vectors come from an embedding column")
    described = open_described(words)
    if source == "flickr":  # one task, which alone keeps to Flickr's limits
        tasks = [{int(word): [] for word in np.flatnonzero(described.indexed)}]
    else:
        found, workers = list(_by_word(files.absolute(source), described.names).items()), executor.workers
        tasks = [dict(found[first::workers]) for first in range(min(workers, len(found)))]
    stage = ReplaceExemplars(executor.work, words, trained, encoding, settings)
    return executor.submit(stage, tasks, sum(map(len, tasks)))


def _by_word(folder: str, names: list[str]) -> dict[int, list[files.File]]:
    find, found = word_finder(names), defaultdict(list)
    for file in files.list_files(folder):
        if (word := find(file.location[len(folder) + 1 :].partition("/")[0])) is not None:
            found[word].append(file)
    if not found:
        raise InputError(f"{folder} has no subfolder that is named after a word of the vocabulary")
    return found
