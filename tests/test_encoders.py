"""The registry, `classic` and the transformer, with no download."""

import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from encoder_inputs import WIDTH, encode, identity, noise, png, tiny_dinov2
from safetensors.numpy import save_file
from scipy.special import erf, softmax
from threadpoolctl import threadpool_limits

from tagmine.features.encoders import cache, dinov2
from tagmine.features.encoders.graphs import runtime
from tagmine.features.encoders.graphs.patches import Patches
from tagmine.features.encoders.graphs.quantise import quantise
from tagmine.features.encoders.graphs.transformer import Graph, Linear
from tagmine.features.encoders.settings import EncoderSettings
from tagmine.model import encoders
from tagmine.store.errors import InputError


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def plain_dinov2(weights, pixels):
    """The network as its paper has it. The positions must be the same everywhere unless the grid is 3 x 3."""

    def standard(x):
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)

    def norm(x, name):
        return standard(x) * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def linear(x, name):
        return x @ weights[f"{name}.weight"].reshape(-1, x.shape[-1]).T + weights[f"{name}.bias"]

    planes = ((pixels / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).transpose(2, 0, 1)
    corners = [(top, left) for top in range(0, len(pixels), 14) for left in range(0, pixels.shape[1], 14)]
    patches = np.array([planes[:, top : top + 14, left : left + 14].ravel() for top, left in corners])
    x = np.vstack([weights["embeddings.cls_token"][0], linear(patches, "embeddings.patch_embeddings.projection")])
    x += weights["embeddings.position_embeddings"][0, : len(x)]
    for stem in ("encoder.layer.0", "encoder.layer.1"):
        mean = standard(x).mean(axis=0)
        q, k, v = (
            linear(norm(x, f"{stem}.norm1"), f"{stem}.attention.attention.{name}").reshape(len(x), -1, 64)
            for name in ("query", "key", "value")
        )
        mixed = np.einsum("hij,jhd->ihd", softmax(np.einsum("ihd,jhd->hij", q, k) / 8, axis=2), v).reshape(x.shape)
        x = x + linear(mixed, f"{stem}.attention.output.dense") * weights[f"{stem}.layer_scale1.lambda1"]
        hidden = linear(norm(x, f"{stem}.norm2"), f"{stem}.mlp.fc1")
        hidden *= (1 + erf(hidden / 2**0.5)) / 2
        x = x + linear(hidden, f"{stem}.mlp.fc2") * weights[f"{stem}.layer_scale2.lambda1"]
    return np.concatenate([norm(x, "layernorm")[0], dinov2.MEAN_WEIGHT * mean])


def test_the_graph_is_the_plain_network(tmp_path):
    weights = tiny_dinov2(tmp_path)
    vector = encode([png(noise(1))], weights=str(tmp_path), image_size=42)[0]
    np.testing.assert_allclose(vector, plain_dinov2(weights, noise(1)), atol=2e-3)


@pytest.mark.parametrize("shape", [(28, 56), (56, 28)])
def test_a_long_picture_is_seen_whole_and_spare_tokens_are_ignored(tmp_path, shape):
    weights = tiny_dinov2(tmp_path)
    weights["embeddings.position_embeddings"][0, 1:] = weights["embeddings.position_embeddings"][0, 1]
    save_file(weights, tmp_path / "model.safetensors")
    vector = encode([png(noise(2, *shape))], weights=str(tmp_path), image_size=42)[0]
    np.testing.assert_allclose(vector, plain_dinov2(weights, noise(2, *shape)), atol=2e-3)


def test_threads_share_one_encoder_and_get_their_own_vectors(tmp_path):
    tiny_dinov2(tmp_path / "dinov2")
    settings = encoders.resolve(EncoderSettings(weights=str(tmp_path), image_size=42))
    files = [png(noise(seed, 1 + seed * 7 % 90, 1 + seed * 13 % 70)) for seed in range(24)]
    with ThreadPoolExecutor(6) as threads:
        loaded = list(threads.map(encoders.load, [settings] * 6))
        parts = list(threads.map(lambda start: loaded[0].encode(files[start : start + 2]).vectors, range(0, 24, 2)))
    assert all(encoder is loaded[0] for encoder in loaded)
    np.testing.assert_array_equal(np.vstack(parts), loaded[0].encode(files[::-1]).vectors[::-1])


@pytest.mark.parametrize("seed", range(3))
def test_8_bit_layers_match_floats_even_at_the_ends_of_their_ranges(seed):
    rng = np.random.default_rng(seed)
    layer = Linear(rng.uniform(0.2, 1, (32, 64)).astype(np.float32), rng.normal(size=32).astype(np.float32))
    low, high = -rng.uniform(0.5, 1, 64), rng.uniform(0.5, 1, 64)
    ranges = np.array([low, high, np.zeros(64)], np.float16)
    x = np.vstack([low, high, rng.uniform(low, high, (6, 64))]).astype(np.float32)
    graph = Graph({"x": ranges})
    network = runtime.compile_model(graph.model(graph.linear(graph.parameter(np.float32, 8, 64), layer, "x")), "int8")
    np.testing.assert_allclose(network.run([[x]], list).reshape(8, 32), x @ layer.weight.T + layer.bias, atol=0.15)
    levels = quantise(*layer, ranges).levels.astype(int)
    assert 255 * np.abs(levels[:, ::2] + levels[:, 1::2]).max() < 2**15


def test_the_identity_follows_all_that_changes_a_vector(tmp_path):
    tiny_dinov2(tmp_path)
    first = identity(weights=str(tmp_path))
    tiny_dinov2(tmp_path, seed=1)
    others = [identity(weights=str(tmp_path)), identity(precision="int8"), identity(precision="fp32")]
    others += [identity(image_size=98), identity("siglip"), identity("classic"), identity("dinov2+siglip")]
    assert len({first, *others}) == 8
    assert identity(" SigLIP + dinov2") == identity("dinov2+siglip")
    assert identity(image_size=99) == identity(image_size=98)


def test_changed_weights_are_loaded_again(tmp_path):
    vectors = []
    for seed in (0, 1):
        tiny_dinov2(tmp_path, seed)
        vectors.append(encode([png(noise(0))], weights=str(tmp_path), image_size=42))
    assert not np.allclose(*vectors, atol=0.1)


def test_precision_falls_back_to_what_the_processor_has(monkeypatch):
    monkeypatch.setattr(runtime, "has_bf16", lambda: False)
    assert encoders.resolve(EncoderSettings(precision="bf16")).precision == "fp32"
    for machine, precision in [("x86_64", "int8"), ("aarch64", "fp32")]:
        monkeypatch.setattr(platform, "machine", lambda machine=machine: machine)
        assert encoders.resolve(EncoderSettings()).precision == precision


def test_a_network_is_built_once_unless_its_cache_entry_is_damaged(tmp_path, monkeypatch):
    built = []

    def build():
        built.append(graph := Graph({}))
        return graph.model(graph.parameter(np.float32, 3) * graph.constant([1, 2, 3]))

    def run():
        return runtime.compile_once("triple", build, "fp32").run([[[1, 1, 2]]], list).tolist()

    assert run() == run() == [[1, 2, 6]] and len(built) == 1
    (entry,) = (tmp_path / "cache/tagmine/networks").iterdir()
    entry.write_bytes(entry.read_bytes()[:-9])
    assert run() == [[1, 2, 6]] and len(built) == 2
    monkeypatch.setattr(cache, "read", lambda *_: b"whole, but not for this processor")
    assert run() == [[1, 2, 6]] and len(built) == 3


def test_a_position_table_is_the_same_on_any_number_of_threads():
    cut, positions = Patches(16, 12), np.random.default_rng(0).normal(size=(196, 768)).astype(np.float32)
    with threadpool_limits(1):
        alone = cut.tables(positions)
    with threadpool_limits(2):
        np.testing.assert_array_equal(cut.tables(positions), alone)


def test_a_cache_that_cannot_be_written_is_passed_by(tmp_path):
    (tmp_path / "cache").write_text("a file, not a folder")
    cache.write("words", "cat", b"1")
    assert cache.read("words", "cat") is None


def test_bad_names_and_weights_get_one_line(tmp_path):
    for name in ("cut", "other"):
        tiny_dinov2(tmp_path / name)
    (tmp_path / "cut/model.safetensors").write_bytes(b"version https://git-lfs")
    for settings, cause in [
        ({"encoder": "dino"}, "unknown encoder 'dino'"),
        ({"encoder": "siglip+siglip2"}, "two text towers"),
        ({"encoder": "siglip2@128"}, "160 to 512"),
        ({"encoder": "dinov2+"}, "unknown encoder ''"),
        ({"weights": str(tmp_path)}, "no model.safetensors"),
        ({"weights": str(tmp_path / "cut")}, "not a dinov2 network"),
        ({"weights": str(tmp_path / "other"), "encoder": "siglip"}, "not a siglip network"),
    ]:
        with pytest.raises(InputError, match=cause) as raised:
            encode([], **settings)
        assert "\n" not in str(raised.value)


def test_joined_encoders_have_parts_of_unit_length(tmp_path):
    tiny_dinov2(tmp_path)
    options = {"encoder": "dinov2+classic", "weights": str(tmp_path), "image_size": 42}
    vectors = encode([png(noise(0)), png(noise(1))], **options)
    assert vectors.shape == (2, 100 + 2 * WIDTH) and encode([], **options).shape == (0, 100 + 2 * WIDTH)
    for part in np.hsplit(vectors, [100]):
        np.testing.assert_allclose(np.linalg.norm(part, axis=1), 1, rtol=1e-5)
    assert encoders.encode_text(EncoderSettings(**options), ["cat"]) is None


def test_classic_tells_colour_and_direction_apart_at_any_size():
    def stripes(colour, size):
        return np.tile((np.arange(size) * 8 // size % 2)[:, None, None] * colour, (1, size, 1))

    red, larger, blue = stripes((255, 0, 0), 96), stripes((240, 9, 9), 400), stripes((0, 0, 255), 96)
    vectors = encode([*map(png, (red, larger, blue, red.swapaxes(0, 1), [[[0, 0, 0]]]))], "classic")
    distances = np.linalg.norm(vectors - vectors[0], axis=1)
    assert vectors.shape == (5, 100) and np.isfinite(vectors).all()
    assert distances[1] < 0.7 * distances[2:].min()


FIRST_USE = """
import sys, threading
from tagmine.features.encoders.settings import EncoderSettings
from tagmine.model import encoders

encoder = encoders.load(encoders.resolve(EncoderSettings("dinov2", 42, sys.argv[1])))
start, picture = threading.Barrier(16), sys.stdin.buffer.read()
sys.setswitchinterval(1e-6)
for _ in range(start.parties):
    threading.Thread(target=lambda: print((start.wait(), encoder.encode([picture])) and 1, end="")).start()
"""


def test_threads_that_all_encode_first_do_not_deadlock(tmp_path):
    """Each try needs a new process. Without a warm-up, about one in six hangs."""
    tiny_dinov2(tmp_path)
    for _ in range(8):
        command = [sys.executable, "-c", FIRST_USE, tmp_path]
        assert subprocess.check_output(command, input=png(noise(0)), timeout=60) == b"1" * 16
