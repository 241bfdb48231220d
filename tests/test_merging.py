"""Merging a transformer's tokens, and the default encoder that does so."""

import os
import subprocess
import sys

import numpy as np
import pytest
from encoder_inputs import encode, identity, png
from huggingface_hub.constants import HF_HOME
from shared_data import data

from tagmine.features.encoders.graphs import runtime
from tagmine.features.encoders.graphs.merging import Merge, merged
from tagmine.features.encoders.graphs.transformer import Graph
from tagmine.store.images import unit


def merge(tokens, keep, probe):
    """Returns the merged tokens and how many tokens each stands for."""
    graph = Graph({})
    x, mask = merged(graph, graph.parameter(np.float32, *tokens.shape), Merge(0, keep, probe))
    joined = graph.op.concat([x, graph.op.transpose(mask, [0, 2, 1])], 2)
    result = runtime.compile_model(graph.model(joined), "fp32").run([tokens], lambda own: [own]).reshape(keep, -1)
    return result[:, :-1], np.exp(result[:, -1])


@pytest.mark.parametrize("seed", range(3))
def test_near_copies_become_one_token_that_counts_for_all_of_them(seed):
    rng = np.random.default_rng(seed)
    distinct, counts = rng.normal(size=(8, 64)), rng.integers(1, 6, 8)
    tokens = rng.permutation(np.repeat(distinct, counts, 0)) + rng.normal(0, 0.003, (counts.sum(), 64))
    found, sizes = merge(tokens, 8, rng.normal(0, 0.05, 64))
    order = (distinct @ found.T).argmax(axis=1)
    np.testing.assert_allclose(found[order], distinct, atol=0.02)
    np.testing.assert_allclose(sizes[order], counts, atol=0.01)


def test_the_tokens_that_matter_stay_apart():
    rng = np.random.default_rng(0)
    vital, dull = rng.normal(size=(2, 1, 64))
    tokens = np.vstack([vital + rng.normal(0, 0.6, (4, 64)), dull + rng.normal(0, 0.8, (4, 64))])
    for probe, apart in ((vital - dull, tokens[:4]), (dull - vital, tokens[4:])):
        found, sizes = merge(tokens, 5, probe[0] / 64)
        assert (unit(apart) @ unit(found).T).max(axis=1).min() > 0.999
        np.testing.assert_allclose(np.sort(sizes), [1, 1, 1, 1, 4], atol=0.01)


def test_the_default_stays_close_to_the_whole_network_in_floats():
    files = [path.read_bytes() for path in sorted((data("nuswide") / "images").iterdir())[:6]]
    files += [png(np.full((50, 50, 3), level)) for level in (0, 255)]
    default, whole = encode(files, "siglip"), encode(files, "siglip", 192, precision="fp32")
    cosines = unit(default) @ unit(whole).T
    assert cosines.diagonal().mean() >= 0.97 and cosines[:6].argmax(axis=1).tolist() == [*range(6)]
    np.testing.assert_array_equal(encode(files[2:3], "siglip"), default[2:3])
    assert "merged" in identity("siglip") and "merged" not in identity("siglip", 192)


@pytest.mark.slow
def test_that_holds_with_avx2_alone(tmp_path):
    test = f"{__file__}::{test_the_default_stays_close_to_the_whole_network_in_floats.__name__}"
    limits = dict.fromkeys(("ONEDNN_MAX_CPU_ISA", "OV_CPU_MAX_ISA"), "AVX2")
    environment = os.environ | limits | {"XDG_CACHE_HOME": str(tmp_path), "HF_HOME": HF_HOME}
    done = subprocess.run([sys.executable, "-m", "pytest", "-q", test], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
