"""Scores a published snapshot against a truth file. This is the only code that reads one. Does not import Beam."""

import os
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from more_itertools import unique_everseen
from scipy import sparse

from ..index.keywords import KeywordIndex
from ..mining import metrics
from ..sources.inputs import read_input
from ..sources.settings import ReadSettings
from ..store.errors import InputError
from ..store.snapshot import Snapshot, open_snapshot
from ..store.text.casing import with_lower_tags
from ..store.text.spelling import fold, word_finder


@dataclass(frozen=True)
class WordFigures:
    """Holds the figures of one true word, measured over its rows in the keyword index."""

    word: str
    keyword: str | None  # the keyword that this word is, or is an alias of
    true: int  # the images that the word is true of
    indexed: int
    precision: float
    recall: float
    f1: float
    average_precision: float


@dataclass(frozen=True)
class Evaluation:
    quality: metrics.Quality
    calibration_error: float  # measured on the keywords that were given
    published_f1: float  # the mean over words of the F1 of all their rows in the keyword index
    bias: float  # the mean score of those rows, less the share of them that is true
    per_word: list[WordFigures]
    images: int  # images of the truth file that were targets of the run; an unreadable one counts as missed
    unmatched: int  # images of the truth file that were not targets
    words: int  # words that are true of some image and, if the run had a word list, are in it


def evaluate(
    out: str | os.PathLike[str], truth: str | os.PathLike[str], settings: ReadSettings | None = None
) -> Evaluation:
    snapshot, settings = open_snapshot(out).last_run(), settings or ReadSettings()
    batches = [b.select(["id", "uri", "tags"]) for b in read_input(os.fspath(truth), settings, need_images=False)]
    if not batches:
        raise InputError(f"{truth} is empty: it has no rows")
    rows = pa.Table.from_batches(batches).combine_chunks()
    ids = _target_ids(snapshot, rows)
    images = ids.drop_null().unique()
    if not len(images):
        raise InputError(f"no id in {truth} is a target of the run in {out}")

    tags = pc.list_flatten(with_lower_tags(rows)["tags"])
    tagged = pa.table({"image_id": ids.take(pc.list_parent_indices(rows["tags"])), "keyword": tags}).drop_null()
    listed = snapshot.manifest.get("vocabulary", {}).get("listed")
    words = listed or list(unique_everseen(sorted(tagged["keyword"].unique().to_pylist()), key=fold))
    spelled = tagged["keyword"].unique().to_pylist()
    meant = [
        (tag, word) for tag, word in zip(spelled, map(word_finder(words), spelled), strict=True) if word is not None
    ]
    true = _matrix(tagged.append_column("score", pa.array(np.ones(len(tagged)))), images, meant, len(words))
    if not true.nnz:
        raise InputError(f"{truth} has no tags" + (" that are in the run's vocabulary" if listed else ""))
    wanted, columns = pc.field("image_id").isin(images), ["image_id", "keyword", "score"]
    keywords = list(map(KeywordIndex(snapshot).find, words))
    if listed:  # each listed word is a keyword of its own, whatever else it resembles
        keywords = [word if word == keyword else None for word, keyword in zip(words, keywords, strict=True)]
    answers = [(keyword or words[word], word) for word, keyword in enumerate(keywords)]  # padding is not in the index
    given, ranking = (
        _matrix(snapshot.dataset(table).to_table(columns, wanted), images, answers, len(words))
        for table in ("annotations", "keyword_index")
    )
    marked = sparse.csr_array((np.ones(given.nnz, bool), given.indices, given.indptr), given.shape)
    counts, indexed, precision, recall, f1 = metrics.word_figures(true, ranking)
    figures = zip(
        words,
        keywords,
        *(own.tolist() for own in (counts, indexed, precision, recall, f1, metrics.average_precisions(true, ranking))),
        strict=True,
    )
    return Evaluation(
        published_f1=float(f1[counts > 0].mean()),
        bias=metrics.bias(true, ranking),
        per_word=[WordFigures(*row) for row in figures if row[2]],
        quality=metrics.evaluate(true, marked, ranking),
        calibration_error=metrics.calibration_error(true, given),
        images=len(images),
        unmatched=pc.count_distinct(pc.coalesce(rows["id"], rows["uri"]).filter(ids.is_null())).as_py(),
        words=int(np.count_nonzero(true.sum(axis=0))),
    )


def _target_ids(snapshot: Snapshot, truth: pa.Table) -> pa.ChunkedArray:
    """Returns the run's id for each truth row, matched by id or else by URI, or null if it was not a target."""
    targets = snapshot.dataset("images").to_table(["image_id", "uri"], pc.field("collection") == snapshot.targets)
    by_id = pc.index_in(truth["id"], targets["image_id"].combine_chunks(), skip_nulls=True)
    by_uri = pc.index_in(truth["uri"], targets["uri"].combine_chunks(), skip_nulls=True)
    return targets["image_id"].take(pc.coalesce(by_id, by_uri))


def _matrix(pairs: pa.Table, images: pa.Array, meant: list[tuple[str, int]], words: int) -> sparse.csr_array:
    """Returns an (images, words) matrix of each pair's best score, zeros included.

    `meant` pairs each keyword with the column of a word that it stands for.
    """
    columns = pa.table(
        {
            "keyword": pa.array([name for name, _ in meant], pa.string()),
            "column": pa.array([n for _, n in meant], pa.int64()),
        }
    )
    cells = pairs.append_column("row", pc.index_in(pairs["image_id"], images)).join(columns, "keyword")
    best = (
        cells.select(["row", "column", "score"]).drop_null().group_by(["row", "column"]).aggregate([("score", "max")])
    )
    row, column, score = (best[name].to_numpy() for name in ("row", "column", "score_max"))
    return sparse.csr_array((score, (row, column)), shape=(len(images), words))
