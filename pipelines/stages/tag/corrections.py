"""Finds the targets that people have corrected, and adds what can be learnt from that to the model."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from scipy import sparse

from ....index.lookups import find_targets
from ....index.reference import lowest_keys
from ....mining.feedback import ANCHORS, learn
from ....model.folder import ModelFiles
from ....model.model import Model, open_model
from ....model.parts import store_feedback
from ....store.columns import images_of
from ....store.corrections import Correction
from ....store.images import Images
from ....store.shards import Piece
from ...engine.stage import Output, Reduction, Tally
from ..fit.vocabulary import open_vocabulary

_FEW_ANCHORS = 1000  # a smaller reference is no fair sample of pictures, and the targets serve instead


@dataclass(eq=False)
class LearnCorrections(Reduction):
    """Learns from the corrections that name a target and a keyword. Tasks are pieces of the prepared targets."""

    targets: list[Piece]
    model: ModelFiles
    corrections: list[Correction]
    title = "Learning from corrections"

    def perform(self, task: Piece, tally: Tally) -> list[pa.Table]:
        tally.add(task.rows)
        return list(find_targets([task], (correction.image_id for correction in self.corrections)))

    def merge(self, partials: list[list[pa.Table]]) -> list[pa.Table]:
        return [table for tables in partials for table in tables]

    def finish(self, merged: list[pa.Table]) -> Output:
        assert self.model.vocabulary
        model, size = open_model(self.model), self.model.reference.words
        anchors, named = self._anchors(model), [ids for table in merged for ids in table["image_id"].to_pylist()]
        rows = {image_id: len(anchors) + row for row, ids in enumerate(named) for image_id in ids}
        typed = pa.array([correction.keyword for correction in self.corrections], pa.string())
        words = open_vocabulary(self.model.vocabulary).find(typed)
        verdicts, no_image, no_keyword = [], [], []
        for correction, word in zip(self.corrections, words, strict=True):
            if correction.image_id not in rows:
                no_image.append(correction.image_id)
            elif word >= 0 and model.context.words.indexed[word]:
                verdicts.append((rows[correction.image_id], word, correction.is_right))
            elif correction.is_right:  # a word that is no keyword is never given, which obeys `wrong`
                no_keyword.append(correction.keyword)
        obeyed = len(self.corrections) - len(no_image) - len(no_keyword)
        facts = {"obeyed": obeyed, "no_image": no_image, "no_keyword": no_keyword}
        if not verdicts:
            return Output(facts=facts)

        both = anchors, images_of(pa.concat_tables(merged), size)
        reaching = model.reaching(np.array(verdicts)[:, 1])
        scores = sparse.vstack([reaching.scores(block).scores for images in both for block in images.blocks(2048)])
        feedback = learn(*both, sparse.csr_array(scores), np.array(verdicts), model.usual_cuts, model.context.words)
        return Output({"feedback": [self.work.put_data("feedback", store_feedback(feedback))]}, facts)

    def _anchors(self, model: Model) -> Images:
        """Returns a fair sample of images, without the tags that would give their words away."""
        if model.context.reference.size >= _FEW_ANCHORS:
            images = model.context.reference.sample(ANCHORS)
        else:
            images = images_of(lowest_keys(self.targets, ANCHORS), self.model.reference.words)
        return replace(images, tags=sparse.csr_array(images.tags.shape, dtype=np.float32))
