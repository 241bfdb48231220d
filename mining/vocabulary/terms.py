"""Which words are known, and which images carry them."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from ...store.errors import InputError
from ...store.lists import owners_of
from ...store.spelling import fold, normalise
from ..voices import scatter
from .phrases import caption_terms

MOST_WORDS = 50_000
MOST_TERMS = 2000  # of one image
WORDS_AN_IMAGE = 20  # beyond MOST_TERMS: a reference cannot teach more words than that for each of its images
LONGEST_TERM = 100  # characters
FEW_IMAGES = 200  # in a smaller reference, a word that only one image carries is kept


@dataclass(frozen=True)
class Vocabulary:
    names: list[str]
    listed: list[bool]  # named in the user's word list
    spellings: list[list[str]]  # the terms that count as each word

    def matrix(self, terms: pa.ListArray) -> sparse.csr_array:
        """(images, words) float32: 1 where an image's terms hold the word in any spelling."""
        spellings, words = self._lookup
        found = pc.index_in(terms.flatten(), spellings).fill_null(-1).to_numpy()
        pairs = (owners_of(terms)[found >= 0], words[found[found >= 0]])
        matrix = sparse.csr_array((np.ones(len(pairs[0]), np.float32), pairs), shape=(len(terms), len(self.names)))
        matrix.data[:] = 1
        return matrix

    @cached_property
    def _lookup(self) -> tuple[pa.Array, np.ndarray]:
        spellings = pa.array(self.spellings, pa.list_(pa.string()))
        return spellings.flatten(), owners_of(spellings)


def image_terms(tags: pa.ListArray, captions: pa.Array) -> pa.ListArray:
    """Each image's tags, then the words and phrases of its caption."""
    if not pc.any(pc.not_equal(captions, "")).as_py():
        return pc.list_slice(tags, 0, MOST_TERMS) if len(tags.values) > MOST_TERMS else tags
    rows = zip(tags.to_pylist(), captions.to_pylist(), strict=True)
    return pa.array(
        [list(dict.fromkeys([*own, *caption_terms(caption or "")]))[:MOST_TERMS] for own, caption in rows],
        pa.list_(pa.string()),
    )


def count_terms(terms: pa.ListArray, voices: np.ndarray) -> pa.Table:
    """Counts that add up across shards. Distinct voices do not, so each term sums a hash of its voices and the
    square of that: their variance is zero when there is only one voice."""
    pairs = pa.table({"term": terms.flatten(), "image": owners_of(terms)})
    pairs = pairs.group_by(["term", "image"], use_threads=False).aggregate([])
    hashes = (scatter(voices) * 2**16).astype(np.int64)[pairs["image"].to_numpy()]
    columns = {"images": np.ones_like(hashes), "voice": hashes, "voice_squared": hashes**2}
    sums = pa.table({"term": pairs["term"], **columns}).group_by("term", use_threads=False)
    sums = sums.aggregate([(name, "sum") for name in columns])
    return pa.table({"term": sums["term"], **{name: sums[f"{name}_sum"] for name in columns}})


def choose_vocabulary(counts: pa.Table, listed: list[str] | None, reference_size: int) -> Vocabulary:
    """The listed words, then the commonest others, those of only one voice last. Beside a list, the others are
    only evidence."""
    spelled: dict[str, str] = {}
    for name in listed or []:
        spelled.setdefault(normalise(name), name)
    names = list(spelled.values())
    if len(names) > MOST_WORDS:
        raise InputError(f"the vocabulary lists {len(names):,} words; the limit is {MOST_WORDS:,}")
    counts = counts.filter(pc.less_equal(pc.utf8_length(counts["term"]), LONGEST_TERM))
    counts = counts.sort_by([("images", "descending"), ("term", "ascending")]).slice(0, 4 * MOST_WORDS)
    terms: list[str] = counts["term"].to_pylist()
    sums = np.column_stack([counts[name].to_numpy() for name in ("images", "voice", "voice_squared")]).astype(object)
    groups: dict[str, list[int]] = defaultdict(list)
    for row, term in enumerate(terms):
        groups[fold(term)].append(row)

    # A list may hold both "window" and "windows": then each keeps its own spelling.
    spellings = [[term] for term in spelled]
    taken = set(spelled)
    for own in spellings:
        others = [terms[row] for row in groups.pop(fold(own[0]), [])]
        own += sorted({*others, *_numbers(own[0])} - taken)
        taken.update(own)

    totals = {key: sums[rows].sum(axis=0) for key, rows in groups.items()}
    one_voice = {key: images * squared == voice**2 for key, (images, voice, squared) in totals.items()}
    others = [key for key, total in totals.items() if total[0] > 1 or reference_size < FEW_IMAGES]
    others = sorted(others, key=lambda key: (one_voice[key], -totals[key][0], key))
    others = others[: min(MOST_WORDS - len(names), MOST_TERMS + WORDS_AN_IMAGE * reference_size)]
    return Vocabulary(
        names=names + [terms[groups[key][0]] for key in others],
        listed=[True] * len(names) + [False] * len(others),
        spellings=spellings + [[terms[row] for row in groups[key]] for key in others],
    )


def _numbers(term: str) -> list[str]:
    """A term's regular singular or plural, which a target may carry though no reference image does."""
    return [form for form in (term + "s", term + "es", term[:-1], term[:-2]) if fold(form) == fold(term)]
