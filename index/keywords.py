"""Answers queries on the published keyword index."""

import difflib
import functools
import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..store.errors import InputError
from ..store.schemas import KEYWORDS
from ..store.snapshot import Snapshot, open_snapshot
from ..store.text.spelling import normalise, spellings, word_key
from .intersection import Candidates, Intersector
from .row_groups import Layout, RowGroup, Run, count_rows, open_table, to_arrow, to_numpy

TOP = 20
_CACHED_GROUPS = 256  # about 2 MB each, with ids of 16 letters
_LONGEST_PHRASE = 5  # words


class UnknownWord(InputError):
    """Reports a word that is no keyword. `is_query` says that free-text search may be what the user wants."""

    def __init__(
        self, word: str, suggestions: list[str], *, dropped_as: str | None = None, is_query: bool = False
    ) -> None:
        hint = f"; did you mean {' or '.join(map(repr, suggestions))}?" if suggestions else ""
        if dropped_as:
            hint = f": this tag was left out as {dropped_as}; `run --keep WORD` makes it a keyword"
        hint += " (`tagmine search` takes any text)" if is_query else ""
        super().__init__(f"no image has the keyword {word!r}{hint}")
        self.word, self.suggestions, self.dropped_as = word, suggestions, dropped_as


class KeywordIndex:
    """Searches one snapshot's index. It remembers the row groups it used last, and may be shared between threads."""

    def __init__(self, snapshot: Snapshot, cached_groups: int = _CACHED_GROUPS) -> None:
        self.snapshot = snapshot
        self._layout = Layout(snapshot)
        has_aliases = "keywords" in snapshot.manifest["files"]  # format 1 has none
        self._keyword_files = open_table(snapshot, "keywords") if has_aliases else []
        self._cached_groups = cached_groups
        # With --min-score 0 nearly every image is listed under every word, so being listed cannot be what excludes it.
        self.likely: float = np.float32(snapshot.manifest.get("method", {}).get("min_score", 0)).item()
        self._intersector = Intersector(cached_groups, self.likely)
        self._details = functools.lru_cache(4)(_read_details)

    def search(
        self,
        words: str | Sequence[str],
        *,
        match_any: bool = False,
        exclude: str | Sequence[str] = (),
        top: int = TOP,
        min_score: float | None = None,
    ) -> pa.Table:
        """Returns the best images first, with `image_id`, `score`, `uri` and, if the index has any, `boxes`.

        The score is the lowest of the words' scores, or with `match_any` the highest. Raises `UnknownWord`.
        """
        check_top(top)
        found = self._best(words, match_any, exclude, top, min_score)
        hits = pa.concat_tables(self._table(lists, best) for lists, best in found)
        if len(found) == 1 or not len(hits):
            return hits
        order = np.argsort(-to_numpy(hits["score"].combine_chunks()), kind="stable")
        ids = hits["image_id"].combine_chunks().dictionary_encode().indices
        firsts = np.unique(to_numpy(ids)[order], return_index=True)[1]
        return hits.take(to_arrow(order[np.sort(firsts)[:top]]))

    def count(
        self,
        words: str | Sequence[str],
        *,
        match_any: bool = False,
        exclude: str | Sequence[str] = (),
        min_score: float | None = None,
        most: int = sys.maxsize,
    ) -> int:
        """Counts the images that `search` would find with no `top`. It is quicker if it may stop at `most`."""
        found = self._best(words, match_any, exclude, most, min_score)
        return min(most, len(pa.concat_arrays([best.ids for _, best in found]).unique()))

    def score(self, image_id: str, word: str) -> float | None:
        """Returns an image's score for a word, or None if the index does not list the image under it."""
        for run in self._layout.runs(self.keyword(word)):
            rows = run.group.read(["image_id", "score"])[run.rows]
            if (row := pc.index(rows["image_id"], image_id).as_py()) >= 0:
                return rows["score"][row].as_py()
        return None

    def keywords(self) -> pa.Table:
        """Returns every `keyword`, its number of `images` and its `aliases`, the commonest first."""
        names = self._commonest()
        columns = names, [self._layout.counts[name] for name in names], [self._aliases.get(name, []) for name in names]
        return pa.table(list(columns), schema=pa.schema(map(KEYWORDS.field, ("keyword", "images", "aliases"))))

    def dropped(self) -> dict[str, str]:
        """Returns the commonest tags that did not become keywords, each with the reason."""
        vocabulary = self.snapshot.manifest.get("vocabulary", {})
        return vocabulary.get("reasons") or dict.fromkeys(
            vocabulary.get("dropped", []), "not predicted by the pictures"
        )

    def keyword(self, word: str) -> str:
        """Returns the index's spelling of a word or phrase. Raises `UnknownWord`."""
        if found := self.find(word):
            return found
        text, names = normalise(word), {normalise(keyword): keyword for keyword in self._commonest()}
        within = [name for name in names if f" {text}" in f" {name}"]
        close = dict.fromkeys([*difflib.get_close_matches(text, names, cutoff=0.7), *within])
        reasons = {word_key(tag): reason for tag, reason in self.dropped().items()}
        raise UnknownWord(word, [names[name] for name in close][:3], dropped_as=reasons.get(word_key(word)))

    def preload(self) -> None:
        """Reads the commonest keywords' ids and scores now, so that no later query waits for a long list."""
        runs = [run for keyword in self._commonest()[: self._cached_groups] for run in self._layout.runs(keyword)]
        self._intersector.load(runs[: self._cached_groups * 3 // 4][::-1])

    def _commonest(self) -> list[str]:
        return sorted(self._layout.counts, key=self._layout.counts.__getitem__, reverse=True)

    def _terms(self, words: str | Sequence[str]) -> list[list[str]]:
        """Returns the keyword of each word or phrase; for a phrase that is no keyword, those of its words."""
        words = [word for word in ([words] if isinstance(words, str) else words) if word.strip()]
        if all(map(self.find, words)):
            return [[self.keyword(word)] for word in words]
        terms = []
        while words:  # a phrase may have been typed without quotes
            lengths = range(min(len(words), _LONGEST_PHRASE), 1, -1)
            length = next((length for length in lengths if self.find(" ".join(words[:length]))), 1)
            phrase, words = " ".join(words[:length]), words[length:]
            if self.find(phrase) or len(phrase.split()) == 1:
                terms.append([self.keyword(phrase)])
            else:
                terms.append([keyword for term in self._terms(phrase.split()) for keyword in term])
        return terms

    def find(self, word: str) -> str | None:
        """Returns the index's spelling of a word or phrase, or None if it is unknown."""
        if self._layout.runs(word):  # before `spellings`, which may load a dictionary
            return word
        candidates = (self._listed.get(form, form) for form in spellings(word))
        found = next((keyword for keyword in candidates if self._layout.runs(keyword)), None)
        return found or self._by_alias.get(normalise(word)) or self._by_alias.get(word_key(word))

    @functools.cached_property
    def _aliases(self) -> dict[str, list[str]]:
        found = {}
        for file in self._keyword_files:
            with file.opened() as stream:
                found |= {row["keyword"]: row["aliases"] for row in pq.ParquetFile(stream).read().to_pylist()}
        return found

    @functools.cached_property
    def _by_alias(self) -> dict[str, str]:
        """Maps each keyword and alias to its keyword, both normalised and by `word_key`. The former wins."""
        pairs = [(name, keyword) for keyword, own in reversed(self._aliases.items()) for name in (*own, keyword)]
        return {spell(name): keyword for spell in (word_key, normalise) for name, keyword in pairs}

    @functools.cached_property
    def _listed(self) -> dict[str, str]:
        """Maps the normalised form of each keyword from a word list to its spelling there."""
        listed = self.snapshot.manifest.get("vocabulary", {}).get("listed") or []
        return {normalise(keyword): keyword for keyword in reversed(listed)}

    def _best(
        self, words: str | Sequence[str], match_any: bool, exclude: str | Sequence[str], top: int, least: float | None
    ) -> list[tuple[dict[str, list[Run]], Candidates]]:
        """Returns the keywords' lists, shortest first, and the best hits, for each way in which an image may match."""
        least = lowest_score(least)
        try:
            terms = self._terms(words)
        except UnknownWord as error:
            raise UnknownWord(error.word, error.suggestions, dropped_as=error.dropped_as, is_query=True) from None
        if not terms:
            raise InputError("give a word to search for; `tagmine keywords` lists them")
        excluded, found = [self._layout.runs(keyword) for term in self._terms(exclude) for keyword in term], []
        for keywords in terms if match_any else [[keyword for term in terms for keyword in term]]:
            runs = {keyword: self._layout.runs(keyword) for keyword in keywords}
            lists = dict(sorted(runs.items(), key=lambda item: (count_rows(item[1]), item[0])))
            found.append((lists, self._intersector.best(list(lists.values()), excluded, top, least)))
        return found

    def _table(self, lists: dict[str, list[Run]], hits: Candidates) -> pa.Table:
        keywords = list(lists)
        details = self._details_at(lists[keywords[0]], hits.places[:, 0])
        table = pa.table({"image_id": hits.ids, "score": to_arrow(hits.scores), "uri": details["uri"]})
        if "boxes" not in details.column_names:
            return table
        found: list[list[dict[str, Any]]] = [[] for _ in range(len(table))]
        for keyword, places in zip(keywords, hits.places.T, strict=True):
            for ours, boxes in zip(found, self._details_at(lists[keyword], places)["boxes"].to_pylist(), strict=True):
                ours += [{"keyword": keyword, **box} for box in boxes or []]
        kind = pa.list_(pa.struct([("keyword", pa.string()), *details["boxes"].type.value_type]))
        return table.append_column("boxes", pa.array(found, kind))

    def _details_at(self, runs: list[Run], places: np.ndarray) -> pa.Table:
        starts = np.cumsum([0, *(count_rows([run]) for run in runs)])
        numbers = np.searchsorted(starts, places, "right") - 1
        parts = [
            self._details(runs[n].group).take(to_arrow(places[numbers == n] - starts[n] + runs[n].rows.start))
            for n in sorted(set(numbers.tolist())) or [0]
        ]
        return pa.Table.from_batches(parts).take(to_arrow(np.argsort(np.argsort(numbers, kind="stable"))))


def _read_details(group: RowGroup) -> pa.RecordBatch:
    return group.read([name for name in ("uri", "boxes") if name in group.footer.schema.to_arrow_schema().names])


def check_top(top: int) -> None:
    if top < 1:
        raise InputError(f"--top must be at least 1, not {top}")


def lowest_score(min_score: float | None) -> float:
    """Checks a lowest score, and rounds it as the published scores are, so that 0.7 lets a score of 0.7 pass."""
    if min_score is not None and not 0 <= min_score <= 1:
        raise InputError(f"--min-score must be between 0 and 1, not {min_score}")
    return np.float32(min_score or 0).item()


def open_index(out: str | os.PathLike[str]) -> KeywordIndex:
    return KeywordIndex(open_snapshot(out).last_run())
