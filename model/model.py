"""Opens a model, and holds the one path from prepared images to their keywords."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from scipy import sparse

from ..index.reference import ShardedReference, open_reference
from ..mining.keywords import best_keywords, indexed_pairs
from ..mining.method import Context, Fitted, Words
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

    def __init__(self, context: Context, fitted: Fitted) -> None:
        self.context, self.fitted, self.method = context, fitted, make_method(context.settings)
        self.names = pa.array(context.words.names, pa.string())

    @classmethod
    def read(cls, stored: ModelFiles, reference: ShardedReference) -> "Model":
        fitted = read_data(stored.fitted)
        words = replace(read_words(stored.words, stored.correlations), wordnet=fitted["wordnet"])
        context = Context(reference, words, parts.restore_clusters(fitted["clusters"]), stored.settings)
        return cls(context, parts.restore_fitted(fitted["method"]))

    def keywords(self, images: Images) -> Keywords:
        """Returns the images' keywords. Each image's depend on it alone, unless the method links targets `together`."""
        words, settings = self.context.words, self.context.settings
        result = self.method.score(self._with_known_tags(images), self.context, self.fitted)
        pairs = indexed_pairs(result.scores, words, self.fitted.cut(settings))
        image, rank, word, score = best_keywords(pairs, words, settings.top_k, pad=settings.min_score == 0)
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


def read_words(words: Piece, correlations: list[Piece]) -> Words:
    return parts.restore_correlations(parts.restore_words(read_data(words)), list(map(read_data, correlations)))


def open_model(stored: ModelFiles) -> Model:
    """Returns the model that all of a job's tasks in this process share, within the run's --memory-gb."""
    return open_once("model", stored, lambda: Model.read(stored, open_reference(stored.reference)))
