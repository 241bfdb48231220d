"""Keyed tables and pooling, on seeded random inputs."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tagmine.store.pooling import pool_rows
from tagmine.store.shards import LAST_KEY, balanced_shards, count_shard, even_shards, read_shard
from tagmine.store.spans import read_span, spans
from tagmine.store.work import Work


@pytest.mark.parametrize("seed", range(5))
def test_shards_hold_every_row_once_and_are_balanced(tmp_path, seed):
    rng, work = np.random.default_rng(seed), Work(str(tmp_path))
    keys = [(rng.random(rng.integers(2000)) ** 8 * 2**62).astype(np.int64) for _ in range(4)]
    keys += [np.array([0, LAST_KEY]), np.array([], np.int64)]
    pieces = [work.put_keyed("rows", pa.table({"key": part})) for part in keys]
    everything, count = np.sort(np.concatenate(keys)), int(rng.integers(1, 7))
    for shards in (even_shards(count), balanced := balanced_shards(pieces, count)):
        assert np.array_equal(np.concatenate([read_shard(pieces, shard)["key"] for shard in shards]), everything)
    assert max(count_shard(pieces, shard) for shard in balanced) < 1.2 * len(everything) / count


@pytest.mark.parametrize("seed", range(10))
def test_a_span_gives_each_of_its_shards_the_rows_that_it_would_read_alone(tmp_path, monkeypatch, seed):
    monkeypatch.setattr("tagmine.store.spans._RUN_BYTES", 8000)
    rng, work = np.random.default_rng(seed), Work(str(tmp_path))
    for number in range(8):  # some hold few keys or none, and some a narrow range of them
        low, high = np.sort(rng.integers(LAST_KEY, size=2)) if number % 2 else (0, LAST_KEY)
        keys = np.repeat(rng.integers(low, high, size=rng.choice([0, 3, 400])), 2)
        work.put_keyed("records", pa.table({"key": keys, "value": rng.permutation(len(keys)) + 1000 * number}))
    pieces, shards = work.pieces("records"), even_shards(int(rng.integers(1, 30)))
    found = [table for span in spans(shards, int(rng.integers(1, 4))) for table in read_span(pieces, span)]
    for shard, table in zip(shards, found, strict=True):
        assert table["key"].equals((alone := read_shard(pieces, shard))["key"])
        assert table.sort_by("value").equals(alone.sort_by("value"))
    assert sum(map(len, found)) == sum(pq.read_metadata(piece.location).num_rows for piece in pieces)


def test_many_alike_pieces_are_balanced_over_more_shards_than_one_has_quantiles(tmp_path):
    rng, work = np.random.default_rng(0), Work(str(tmp_path))
    keys = [np.arange(2000) * 1000 + rng.integers(1000, size=2000) for _ in range(60)]
    shards = balanced_shards([work.put_keyed("pairs", pa.table({"key": part})) for part in keys], 200)
    sizes = np.diff(np.searchsorted(np.sort(np.concatenate(keys)), [shard.first for shard in shards]))
    assert sizes.max() < 2 * 60 * 2000 / 200


@pytest.mark.parametrize("seed", range(5))
def test_pooling_ignores_the_order_of_rows(seed):
    rng = np.random.default_rng(seed)
    rows = [
        {
            "key": int(rng.integers(8)),
            "image_id": str(number),
            "tags": [f"tag{tag}" for tag in rng.integers(9, size=rng.integers(3))],
            "caption": [None, "one", "two"][rng.integers(3)],
            "owner": [None, "a", "b"][rng.integers(3)],
        }
        for number in range(30)
    ]
    table = pa.Table.from_pylist(rows)
    pooled = pool_rows(table)
    assert pooled.equals(pool_rows(table.take(rng.permutation(30))))
    for image in pooled.to_pylist():
        own = [row for row in rows if row["key"] == image["key"]]
        assert set(image["tags"]) == {tag for row in own for tag in row["tags"]}
        assert image["caption"] == "\n".join(sorted({row["caption"] for row in own} - {None}))
