"""Finds the reference images that gave an image a keyword. It does not import Beam."""

import os
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

import pyarrow as pa

from ..index.keywords import TOP, KeywordIndex, check_top
from ..index.lookups import find_targets, reference_rows, target_id
from ..mining.auto.explain import explain
from ..model.published import open_published
from ..store.columns import images_of
from ..store.errors import InputError
from ..store.snapshot import Snapshot, open_snapshot

Sources = dict[tuple[str, str], list[tuple[int, float]]]  # (image id, keyword): reference images and their weights
_COLUMNS = pa.schema({"image_id": pa.string(), "weight": pa.float32(), "uri": pa.string()})


def why(out: str | os.PathLike[str], image: str, keyword: str, *, top: int = TOP) -> pa.Table:
    """Lists the reference images behind a keyword, with `image_id`, `weight` and `uri`, the weightiest first.

    A weight is a share of the support for the keyword. `image` is a target's id, URL or path.
    """
    check_top(top)
    snapshot = open_snapshot(out).last_run()
    pair = target_id(snapshot, image), KeywordIndex(snapshot).keyword(keyword)
    sources = find_sources(snapshot, [pair], top)[pair]
    rows = reference_rows(snapshot, [key for key, _ in sources])
    return pa.Table.from_pylist([{**rows[key], "weight": weight} for key, weight in sources], _COLUMNS)


def find_sources(snapshot: Snapshot, pairs: Iterable[tuple[str, str]], most: int) -> Sources:
    """Returns the keys and weights of the reference images behind each pair of an image id and a keyword.

    An id that is no target's is left out.
    """
    if "reference" not in snapshot.manifest["inputs"]:
        raise InputError(f"{snapshot.out} was made by `tagmine tag`, and a model does not name its reference images")
    published = open_published(snapshot)
    context = published.context()
    numbers = {name: number for number, name in enumerate(context.words.names)}
    asked: dict[str, list[str]] = defaultdict(list)
    for image_id, keyword in pairs:
        asked[image_id].append(keyword)
    if not (found := list(find_targets(published.targets, asked))):
        return {}
    targets = pa.concat_tables(found)
    names = targets["image_id"].to_pylist()
    wanted = [[(name, keyword) for name in own for keyword in asked.get(name, [])] for own in names]
    words = [[numbers[keyword] for _, keyword in own] for own in wanted]
    supports = explain(images_of(targets, len(numbers)), words, context)
    return {
        pair: list(zip(keys[:most].tolist(), weights[:most].tolist(), strict=True))
        for pair, (keys, weights) in zip(chain(*wanted), chain(*supports), strict=True)
    }
