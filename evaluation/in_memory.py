"""Holds a labelled data set in memory, so that many methods can be scored on it after one encoding."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from more_itertools import chunked
from scipy import sparse

from ..features.encoders.encoder import Encoded, Encoder
from ..features.pictures.bad_image import BadImage
from ..mining.correlations import correlate
from ..mining.describing import describe_words
from ..mining.exemplars import survey
from ..mining.head import Head, Sums, head_words
from ..mining.method import Context, Method, WordVectors
from ..mining.metrics import Quality, evaluate
from ..mining.neighbours import InMemory
from ..mining.ranking import top_entries
from ..mining.reverse import cluster_mass, link_keywords, train_centres
from ..mining.settings import MiningSettings
from ..mining.vocabulary.terms import count_terms
from ..mining.vocabulary.words import Vocabulary, Wishes, choose_vocabulary
from ..model.preparing import Centring
from ..sources.inputs import read_input, read_word_list, reading
from ..sources.settings import ReadSettings
from ..store import files
from ..store.errors import InputError
from ..store.images import Images
from ..store.process import cores

BATCH = 32


@dataclass(frozen=True)
class DataSet:
    reference: pa.Table
    targets: pa.Table
    truth: pa.ListArray  # each target's true words
    listed: list[str]


@dataclass(frozen=True)
class Trial:
    """Holds all that is needed to fit a method and to measure it on the targets."""

    context: Context
    targets: Images
    truth: sparse.csr_array

    def quality(self, method: Method) -> Quality:
        """Fits a method and measures it by the benchmark protocol, which gives every target five keywords."""
        context = replace(self.context, settings=replace(self.context.settings, min_score=0))
        scores = method.score(self.targets, context, method.fit(context)).scores
        return evaluate(self.truth, top_entries(scores, self.context.settings.top_k), scores)


def read_data_set(folder: str) -> DataSet:
    """Reads a folder that holds reference.csv, targets.csv, truth.csv and vocabulary.txt."""
    reference, targets = _rows(f"{folder}/reference.csv"), _rows(f"{folder}/targets.csv")
    truth = _rows(f"{folder}/truth.csv", need_images=False)
    true = dict(zip(truth["id"].to_pylist(), truth["tags"].to_pylist(), strict=True))
    if missing := [name for name in targets["id"].to_pylist() if name not in true]:
        raise InputError(f"{folder}/truth.csv has no row for the target {missing[0]}")
    words = pa.array([true[name] for name in targets["id"].to_pylist()], pa.list_(pa.string()))
    return DataSet(reference, targets, words, read_word_list(f"{folder}/vocabulary.txt"))


def _rows(location: str, need_images: bool = True) -> pa.Table:
    batches = list(read_input(location, ReadSettings(), need_images=need_images))
    if not batches:
        raise InputError(f"{location} has no rows")
    rows = pa.Table.from_batches(batches)
    if need_images and rows["uri"].null_count:
        raise InputError(f"{location} has a row without a path")
    return rows


def encode_rows(rows: pa.Table, encoder: Encoder) -> Encoded:
    def encode(paths: list[str]) -> Encoded:
        try:
            return encoder.encode([_read(path) for path in paths])
        except BadImage as error:
            raise InputError(f"an image from {paths[0]} to {paths[-1]} cannot be read: {error}") from None

    paths = rows["uri"].to_pylist()
    with ThreadPoolExecutor(cores()) as pool:
        return Encoded.stacked(list(pool.map(encode, chunked(paths, BATCH))))


def _read(path: str) -> bytes:
    with reading(path):
        return files.read_bytes(path)


def prepare_trial(data: DataSet, reference: Encoded, targets: Encoded) -> Trial:
    terms, size = data.reference["tags"].combine_chunks(), len(data.reference)
    keys = np.random.default_rng(0).permutation(size + len(data.targets))  # the lowest keys must be a fair sample
    vocabulary = choose_vocabulary(count_terms(terms, keys[:size]), Wishes(data.listed), size)
    centring = Centring.measure(reference.vectors)

    def images(encoded: Encoded, own: np.ndarray, tags: sparse.csr_array) -> Images:
        return centring.prepare(pa.table({"key": own, "owner": own, "caption": [""] * len(own)}), encoded, tags)

    truth = vocabulary.matrix(data.truth)
    queries = images(targets, keys[size:], sparse.csr_array(truth.shape, dtype=np.float32))
    return Trial(
        mining_context(images(reference, keys[:size], vocabulary.matrix(terms)), queries, vocabulary), queries, truth
    )


def mining_context(images: Images, targets: Images, vocabulary: Vocabulary, text: WordVectors | None = None) -> Context:
    reference, counts = InMemory(images), images.tags.sum(axis=0).astype(np.int64)
    known = head_words(counts, vocabulary.candidates)
    head = Head.fit(Sums.of(images, known), known)
    words, _ = describe_words(vocabulary, counts, survey(images, reference, counts), reference, head, text)
    cooccurrence, content, combined = correlate(np.arange(len(counts)), [images.tags], words)
    words = replace(words, cooccurrence=cooccurrence, content=content, combined=combined)
    centres = train_centres(targets, len(targets))
    return Context(reference, words, link_keywords(words, centres, cluster_mass(targets, centres)), MiningSettings())
