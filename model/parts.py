"""Converts each part of a model to and from its stored form: plain data under fixed names, whatever the code's are.

The work files of a fit are written in this form too, so a model's folder is a selection of them.
"""

from dataclasses import replace
from typing import Any

from scipy import sparse

from ..mining.feedback import Feedback
from ..mining.head import Head
from ..mining.method import Clusters, Fitted, Words, WordVectors
from ..mining.vocabulary.words import Vocabulary
from ..store.images import Regions

Stored = dict[str, Any]


def store_vocabulary(vocabulary: Vocabulary) -> Stored:
    return {
        "names": vocabulary.names,
        "spellings": vocabulary.spellings,
        "meanings": vocabulary.meanings,
        "untranslated": vocabulary.untranslated,
        "counts": vocabulary.counts,
        "one_owner": vocabulary.one_owner,
        "asked": vocabulary.asked,
        "closed": vocabulary.is_closed,
        "may_repeat": vocabulary.may_repeat,
        "dropped": vocabulary.dropped,
        "languages": vocabulary.languages,
        "english": vocabulary.is_english,
    }


def restore_vocabulary(stored: Stored) -> Vocabulary:
    return Vocabulary(
        names=stored["names"],
        spellings=stored["spellings"],
        meanings=stored["meanings"],
        untranslated=stored["untranslated"],
        counts=stored["counts"],
        one_owner=stored["one_owner"],
        asked=stored["asked"],
        is_closed=stored["closed"],
        may_repeat=stored["may_repeat"],
        dropped={term: (count, reason) for term, (count, reason) in stored["dropped"].items()},
        languages=stored["languages"],
        is_english=stored["english"],
    )


def store_head(head: Head) -> Stored:
    return {
        "words": head.words,
        "centre": head.centre,
        "rates": head.rates,
        "weights": head.weights,
        "inverse": head.inverse,
        "whitening": head.whitening,
    }


def restore_head(stored: Stored) -> Head:
    return Head(*(stored[name] for name in ("words", "centre", "rates", "weights", "inverse", "whitening")))


def store_words(words: Words) -> Stored:
    """Returns the words' stored form. The correlations and WordNet's relation are derived from it, and stored apart."""
    return {
        "names": words.names,
        "counts": words.counts,
        "indexed": words.indexed,
        "exemplar_keys": words.exemplar_keys,
        "exemplars": {"offsets": words.exemplars.offsets, "vectors": words.exemplars.vectors},
        "written": words.written,
        "read": words.text and _store_text(words.text),
        "head": words.head and store_head(words.head),
        "parts": words.parts,
    }


def restore_words(stored: Stored) -> Words:
    """Undoes `store_words`. Format 1 has no `read`, `head` or `parts`."""
    read, head, empty = stored.get("read"), stored.get("head"), sparse.csr_array((len(stored["names"]),) * 2)
    return Words(
        names=stored["names"],
        counts=stored["counts"],
        indexed=stored["indexed"],
        exemplar_keys=stored["exemplar_keys"],
        exemplars=Regions(stored["exemplars"]["offsets"], stored["exemplars"]["vectors"]),
        cooccurrence=empty,
        content=empty,
        combined=empty,
        text=_restore_text(read) if read else None,
        written=stored["written"],
        head=restore_head(head) if head else None,
        parts=stored.get("parts"),
    )


def _store_text(text: WordVectors) -> Stored:
    return {
        "words": text.words,
        "vectors": text.vectors,
        "everyday": text.everyday,
        "mean": text.mean,
        "entries": text.entries,
        "lineages": text.lineages,
        "commonness": text.commonness,
        "exclusive": text.is_exclusive,
    }


def _restore_text(stored: Stored) -> WordVectors:
    names = ("words", "vectors", "everyday", "mean", "entries", "lineages", "commonness", "exclusive")
    return WordVectors(*(stored[name] for name in names))


def store_correlations(cooccurrence: sparse.csr_array, content: sparse.csr_array, combined: sparse.csr_array) -> Stored:
    """Returns the stored form of the three relations' rows for one block of words."""
    return {"cooccurrence": cooccurrence, "content": content, "combined": combined}


def restore_correlations(words: Words, blocks: list[Stored]) -> Words:
    def whole(name: str) -> sparse.csr_array:
        return sparse.csr_array(sparse.vstack([block[name] for block in blocks]))

    return replace(words, cooccurrence=whole("cooccurrence"), content=whole("content"), combined=whole("combined"))


def store_clusters(clusters: Clusters) -> Stored:
    return {
        "centres": clusters.centres,
        "mass": clusters.mass,
        "links": clusters.links,
        "exemplars": clusters.exemplars,
        "checked": clusters.checked,
    }


def restore_clusters(stored: Stored) -> Clusters:
    return Clusters(*(stored[name] for name in ("centres", "mass", "links", "exemplars", "checked")))


def store_feedback(feedback: Feedback) -> Stored:
    return {
        "images": feedback.keys,
        "columns": feedback.columns,
        "right": feedback.is_right,
        "words": feedback.words,
        "cuts": feedback.cuts,
        "vectors": feedback.vectors,
        "weights": feedback.weights,
    }


def restore_feedback(stored: Stored) -> Feedback:
    return Feedback(*(stored[name] for name in ("images", "columns", "right", "words", "cuts", "vectors", "weights")))


def store_fitted(fitted: Fitted) -> Stored:
    return {"min_score": fitted.min_score, "choices": fitted.choices, "arrays": fitted.arrays}


def restore_fitted(stored: Stored) -> Fitted:
    return Fitted(stored["min_score"], stored["choices"], stored["arrays"])
