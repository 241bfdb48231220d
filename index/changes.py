"""What changed between the last two runs of an output folder."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
from more_itertools import constrained_batches

from ..store.errors import InputError
from ..store.snapshot import Snapshot, older_snapshot, open_snapshot
from .keywords import KeywordIndex

_PAIRS_AT_ONCE = 2_000_000
_PAIRS = pa.schema({"keyword": pa.string(), "image_id": pa.string(), "change": pa.string()})


@dataclass(frozen=True)
class Changes:
    """Every list is sorted."""

    before: str  # the snapshots' names
    after: str
    keywords_came: list[str]
    keywords_went: list[str]
    images_came: list[str]  # the ids of readable targets
    images_went: list[str]
    pairs: pa.Table  # keyword, image_id and change ("came" or "went"), for the images that both runs have


def diff(out: str | os.PathLike[str]) -> Changes:
    """Compare the current keyword index with that of the run before. Raises `InputError` if none is kept."""
    current = open_snapshot(out)
    after = current.last_run()
    new = _counts(after)
    before = _run_before(current)
    old = _counts(before)
    had, has = _target_ids(before), _target_ids(after)
    came, went = (own.filter(pc.invert(pc.is_in(own, other))).sort() for own, other in ((has, had), (had, has)))
    pairs = pa.concat_tables(
        [_PAIRS.empty_table(), *_changed_pairs(before, after, old, new, pa.concat_arrays([came, went]))]
    )
    return Changes(
        before=before.name,
        after=after.name,
        keywords_came=sorted(new.keys() - old.keys()),
        keywords_went=sorted(old.keys() - new.keys()),
        images_came=came.to_pylist(),
        images_went=went.to_pylist(),
        pairs=pairs.sort_by([(name, "ascending") for name in _PAIRS.names]),
    )


def _run_before(current: Snapshot) -> Snapshot:
    names = [*current.manifest["earlier"], *current.last_run().manifest["earlier"]]
    for older in filter(None, (older_snapshot(current.out, name) for name in names)):
        run = older.last_run()
        is_kept = "keyword_index" in run.manifest["files"] and older_snapshot(current.out, run.name)
        if is_kept and run.name != current.last_run().name:
            return run
    raise InputError(f"{current.out} keeps no earlier run to compare with; --keep-snapshots says how many stay")


def _counts(snapshot: Snapshot) -> dict[str, int]:
    keywords = KeywordIndex(snapshot).keywords()
    return dict(zip(keywords["keyword"].to_pylist(), keywords["images"].to_pylist(), strict=True))


def _target_ids(snapshot: Snapshot) -> pa.Array:
    wanted = (pc.field("collection") == snapshot.targets) & (pc.field("status") == "ok")
    return snapshot.dataset("images").to_table(["image_id"], wanted)["image_id"].unique()


def _changed_pairs(
    before: Snapshot, after: Snapshot, old: dict[str, int], new: dict[str, int], skipped: pa.Array
) -> Iterator[pa.Table]:
    """A range of keywords at a time, so that neither index is held whole."""
    indexes, columns = [snapshot.dataset("keyword_index") for snapshot in (before, after)], ["keyword", "image_id"]
    sizes = {word: old.get(word, 0) + new.get(word, 0) for word in sorted(old | new)}
    for words in constrained_batches(sizes, _PAIRS_AT_ONCE, get_len=sizes.__getitem__, strict=False):
        within = (pc.field("keyword") >= words[0]) & (pc.field("keyword") <= words[-1])
        had, has = (index.to_table(columns, within) for index in indexes)
        for change, own, other in (("came", has, had), ("went", had, has)):
            found = own.join(other, columns, join_type="left anti").filter(~pc.field("image_id").isin(skipped))
            yield found.append_column("change", pa.repeat(change, len(found)))
