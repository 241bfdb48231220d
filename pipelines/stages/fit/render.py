"""Draws the keywords in several fonts, as exemplars for scanned pages."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, cast

import numpy as np

from ....features.encoders.settings import EncoderSettings
from ....model import encoders
from ....model.parts import store_words
from ....scans.checks import check_renderable
from ....store import files
from ....store.images import Regions
from ....store.shards import Piece
from ...engine.executor import Executor
from ...engine.stage import Output, Outputs, Reduction, Tally
from .words import open_described

if TYPE_CHECKING:  # It imports OpenCV, which photos do without.
    from ....scans.encoder import WordEncoder


@dataclass(eq=False)
class RenderKeywords(Reduction):
    """Adds rendered exemplars to those that tagged word images gave. Tasks are `range`s of words."""

    words: Piece
    encoding: EncoderSettings
    font_stamps: list[str]  # so that a changed font file is rendered again
    listed: bool
    title = "Rendering keywords"

    def perform(self, task: range, tally: Tally) -> dict[int, np.ndarray]:
        from ....scans.word_rendering import open_fonts, render, why_not_rendered

        words, fonts = open_described(self.words), open_fonts(self.encoding.font)
        encoder, found = cast("WordEncoder", encoders.load(self.encoding)), {}
        for word in task:
            name, tagged = words.names[word], words.exemplars.take(np.array([word])).vectors
            drawn = []
            if (words.indexed[word] or not self.listed) and not why_not_rendered(name, fonts):
                drawn = render(name, fonts)
            elif words.indexed[word] and not len(tagged):
                check_renderable([name], self.encoding)
            found[word] = np.vstack([tagged, encoder.describe(drawn)])
            tally.add(1)
        return found

    def merge(self, partials: list[dict[int, np.ndarray]]) -> dict[int, np.ndarray]:
        return {word: vectors for partial in partials for word, vectors in partial.items()}

    def finish(self, merged: dict[int, np.ndarray]) -> Output:
        words, vectors = open_described(self.words), [merged[word] for word in sorted(merged)]
        exemplars = Regions.of(vectors)
        words = replace(words, exemplars=exemplars, indexed=words.indexed | (not self.listed), written=True)
        return Output({"words": [self.work.put_data("words", store_words(words))]})


def render_keywords(executor: Executor, words: Piece, encoding: EncoderSettings, listed: bool) -> Outputs:
    count, workers = len(open_described(words).names), executor.workers
    stage = RenderKeywords(executor.work, words, encoding, [files.stamp(path) for path in encoding.font], listed)
    return executor.submit(stage, [range(first, count, workers) for first in range(min(workers, count))], count)
