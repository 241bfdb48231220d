"""The sharded index against exact search in NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from tagmine.index.build import EXACT, choose_index, encode_shard, fill_index, list_count, train_index, with_projection
from tagmine.index.recall import tune_effort
from tagmine.index.reference import ReferenceFiles, ShardedReference
from tagmine.index.settings import IndexSettings
from tagmine.store.columns import images_table
from tagmine.store.images import Images, unit
from tagmine.store.work import Work


def collection(count, dimensions=16, spread=0.5):
    rng = np.random.default_rng(count)
    vectors = rng.normal(size=(10, dimensions))[rng.integers(10, size=count)] + spread * rng.normal(
        size=(count, dimensions)
    )
    keys = np.sort(rng.integers(2**63, size=count))
    tags = sparse.csr_array((rng.random((count, 7)) < 0.3).astype(np.float32))
    halves = unit(vectors).astype(np.float16).astype(np.float32)
    return Images(keys, halves, tags, keys // 2, np.array([f"caption {key}" for key in keys], object))


def stored(folder, images, factory, shards, memory_gb):
    work, empty = Work(str(folder)), train_index(factory, images.vectors)
    parts = [images.take(rows) for rows in np.array_split(np.arange(len(images)), shards)]
    tables = [work.put_keyed("reference", images_table(part)) for part in parts]
    indexes = [work.put_data("index", encode_shard(empty, part.vectors)) for part in parts]
    return ShardedReference(ReferenceFiles(tables, indexes, work.put_data("trained", {"index": empty}), 7, memory_gb))


def nearest(images, queries, k):
    cosines = queries.vectors.astype(np.float64) @ images.vectors.T
    cosines[queries.keys[:, None] == images.keys] = -np.inf
    return images.keys[np.argsort(-cosines, axis=1)[:, :k]]


@pytest.mark.parametrize("memory_gb", [0, 1])
def test_exact_search_gather_and_sample(tmp_path, memory_gb):
    images = collection(500)
    reference = stored(tmp_path, images, EXACT, 3, memory_gb)
    assert reference.stored.resident == bool(memory_gb)
    queries = images.take(np.arange(0, 500, 7))
    assert np.array_equal(reference.search(queries, 5)[0], nearest(images, queries, 5))
    for found, wanted in (
        (reference.gather(queries.keys), queries),
        (reference.sample(200), images.take(np.arange(200))),
    ):
        assert images_table(found).equals(images_table(wanted))


def test_a_short_search_gives_no_image_twice_and_never_the_query(tmp_path):
    images = collection(3)
    images.vectors[1] = images.vectors[0]  # so that the query need not be its own first hit
    keys, cosines = stored(tmp_path, images, EXACT, 2, 0).search(images, 4)
    assert [sorted(row[:2]) for row in keys.tolist()] == [sorted(set(images.keys) - {key}) for key in images.keys]
    assert (keys[:, 2:] == -1).all()
    assert np.isneginf(cosines[:, 2:]).all()


@pytest.mark.parametrize(
    ("dimensions", "spread", "memory_gb"), [(16, 0.5, 1), (16, 0.5, 0), (33, 0.05, 1), (48, 100, 1)]
)
def test_the_tuned_index_has_the_recall_that_it_reports(tmp_path, dimensions, spread, memory_gb):
    images = collection(4000, dimensions, spread)
    factory = choose_index(len(images), dimensions, IndexSettings(exact_up_to=1000))
    reference = stored(tmp_path, images, factory, 3, memory_gb)
    effort, reported = tune_effort(reference, images.take(np.arange(300)), list_count(factory))
    others = images.take(np.arange(300, 800))
    found = reference.search(others, 10, effort)[0]
    recall = (found[:, :, None] == nearest(images, others, 10)[:, None, :]).sum() / found.size
    assert reported >= 0.95
    assert recall == pytest.approx(reported, abs=0.025)


@pytest.mark.parametrize("memory_gb", [0, 1])
def test_vectors_of_few_real_dimensions_are_projected(tmp_path, memory_gb):
    images = collection(4000, 12)
    wide = unit(images.vectors @ np.random.default_rng(0).normal(size=(12, 96)))
    images = replace(images, vectors=wide.astype(np.float16).astype(np.float32))
    factory = with_projection("IVF100,PQ48x4np", images.vectors)
    assert factory == "PCAR16,IVF100,PQ8x4np"
    reference, queries = stored(tmp_path, images, factory, 3, memory_gb), images.take(np.arange(300))
    found = reference.search(queries, 10, tune_effort(reference, queries, 100)[0])[0]
    assert (found[:, :, None] == nearest(images, queries, 10)[:, None, :]).sum() / found.size >= 0.95


def test_long_lists_merge_at_every_length():
    """FAISS's own merge of packed lists corrupts memory when a list's length is a multiple of its block's bytes."""
    vectors = collection(4000, 4).vectors
    empty = train_index("IVF2,PQ2x4np", vectors)
    shards = [encode_shard(empty, rows) for rows in np.array_split(vectors, 1000)]
    merged, whole = fill_index(empty, shards), fill_index(empty, [encode_shard(empty, vectors)])
    for ours, theirs in zip(merged.search(vectors[:50], 30), whole.search(vectors[:50], 30), strict=True):
        assert np.array_equal(ours, theirs)


def test_tight_clusters_are_not_projected():
    assert with_projection("IVF100,PQ48x4np", collection(4000, 96, spread=0.05).vectors) == "IVF100,PQ48x4np"


def test_the_choice_follows_size_and_memory():
    assert choose_index(20_000, 384, IndexSettings()) == EXACT
    assert choose_index(20_000, 384, IndexSettings(memory_gb=0.01)).startswith("IVF")
    assert choose_index(100, 384, IndexSettings(memory_gb=0)) == EXACT
    assert list_count(choose_index(10**6, 384, IndexSettings())) == 2000
