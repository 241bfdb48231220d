"""Opens a model, and holds the one path from prepared images to their keywords."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from scipy import sparse

from ..index.reference import ShardedReference, open_reference
from ..mining.feedback import REACH, Feedback
from ..mining.keywords import best_keywords, indexed_pairs
from ..mining.method import Context, Fitted, Scores, Words
from ..mining.neighbours import known_images
from ..mining.registry import make_method
from ..store.images import Images
from ..store.process import open_once
from ..store.shards import Piece
from ..store.work import read_data
from . import parts
from .folder import ModelFiles


@dataclass(frozen=True)
class Keywords:
    """Holds the keywords that some images were given."""

    pairs: sparse.csr_array  # (images, words) scores of all that the keyword index lists
    best: pa.Table  # image (its row), rank, keyword, score and, if the method estimates it, outlier


class Model:
    """Gives prepared images their keywords with a fitted method. Threads may share it."""

    def __init__(self, context: Context, fitted: Fitted, feedback: Sequence[Feedback] = ()) -> None:
        self.context, self.fitted, self.method = context, fitted, make_method(context.settings)
        self.names, self._feedback = pa.array(context.words.names, pa.string()), feedback
        self._scoring = fitted
        for own in feedback:
            self._scoring = _lowered(self._scoring, own.words, self.usual_cuts)

    @classmethod
    def read(cls, stored: ModelFiles, reference: ShardedReference) -> Model:
        fitted = read_data(stored.fitted)
        words = replace(read_words(stored.words, stored.correlations), wordnet=fitted["wordnet"])
        context = Context(reference, words, parts.restore_clusters(fitted["clusters"]), stored.settings)
        feedback = [parts.restore_feedback(read_data(piece)) for piece in stored.feedback]
        return cls(context, parts.restore_fitted(fitted["method"]), feedback)

    @property
    def usual_cuts(self) -> np.ndarray:
        """Returns the (words,) scores from which the words are given, without --min-score."""
        return np.broadcast_to(self.fitted.arrays.get("cuts", self.fitted.min_score), len(self.names))

    def reaching(self, words: np.ndarray) -> Model:
        """Returns a model whose `scores` go well below the cuts of some words, as corrections to those need."""
        model = Model(self.context, self.fitted, self._feedback)
        model._scoring = _lowered(self._scoring, words, self.usual_cuts)
        return model

    def scores(self, images: Images) -> Scores:
        """Returns the method's scores as corrected, before the cuts."""
        result = self.method.score(images, self.context, self._scoring)
        scores = result.scores
        for change in [*(own.shift for own in self._feedback), *(own.obey for own in self._feedback)]:
            scores = change(scores, images)
        return replace(result, scores=scores)

    def keywords(self, images: Images) -> Keywords:
        """Returns the images' keywords. Each image's depend on it alone, unless the method links targets `together`."""
        words, settings = self.context.words, self.context.settings
        result = self.scores(self._with_known_tags(images))
        pairs = indexed_pairs(result.scores, words, self.fitted.cut(settings))
        marked = [pair for own in self._feedback for pair in own.marked(images, len(words.names))]
        image, rank, word, score = best_keywords(pairs, words, settings.top_k, pad=settings.min_score == 0, but=marked)
        columns = {"image": image, "rank": rank.astype(np.int32), "keyword": self.names.take(word), "score": score}
        outliers = {} if result.outliers is None else {"outlier": result.outliers.astype(np.float32)[image]}
        return Keywords(pairs, pa.table(columns | outliers))

    def _with_known_tags(self, images: Images) -> Images:
        """Gives each image that is in the reference too its tags from there and, if it has none, its caption."""
        is_known, known = known_images(self.context.reference, images, vectors=False)
        if known is None:
            return images
        tags = images.tags.maximum(sparse.diags_array(is_known.astype(np.float32)) @ known.tags)
        captions = np.where(is_known & (images.captions == ""), known.captions, images.captions)
        return replace(images, tags=sparse.csr_array(tags), captions=captions)


def _lowered(fitted: Fitted, words: np.ndarray, usual_cuts: np.ndarray) -> Fitted:
    """Lowers some words' cuts. A method that has cuts of its own returns no score below them."""
    if "cuts" not in fitted.arrays:
        return fitted
    cuts = fitted.arrays["cuts"].copy()
    cuts[words] = REACH * usual_cuts[words]
    return replace(fitted, arrays=fitted.arrays | {"cuts": cuts})


def read_words(words: Piece, correlations: list[Piece]) -> Words:
    return parts.restore_correlations(parts.restore_words(read_data(words)), list(map(read_data, correlations)))


def open_model(stored: ModelFiles) -> Model:
    """Returns the model that all of a job's tasks in this process share, within the run's --memory-gb."""
    return open_once("model", stored, lambda: Model.read(stored, open_reference(stored.reference)))
