"""The published networks. They are downloaded once."""

import http.server
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from encoder_inputs import encode, noise, png
from shared_data import data

from tagmine.features.encoders import dinov2, hub, siglip_text
from tagmine.features.encoders.checkpoint import Checkpoint
from tagmine.features.encoders.settings import EncoderSettings
from tagmine.features.encoders.text import PROMPT
from tagmine.features.pictures.decode import decode
from tagmine.model import encoders
from tagmine.store.images import unit

ENCODE = """
import sys
events = []
network = ("socket.connect", "socket.getaddrinfo", "socket.gethostby", "socket.send")
sys.addaudithook(lambda event, _: event.startswith(network) and events.append(event))
from tagmine.features.encoders import settings
from tagmine.model import encoders
from tagmine.store.errors import InputError
try:
    encoders.load(encoders.resolve(settings.EncoderSettings("dinov2"))).encode([sys.stdin.buffer.read()])
except InputError as error:
    sys.exit(str(error))
print(events, [name for name in sys.modules if "telemetry" in name and "openvino" in name or name == "torch"])
"""


def photos(count):
    return sorted((data("nuswide") / "images").iterdir())[:count]  # calibration never saw these


def cosines(ours, theirs):
    theirs = np.asarray(theirs)
    return np.sum(unit(ours[:, : theirs.shape[1]]) * unit(theirs), axis=1)


def run_encoder(**environment):
    command = [sys.executable, "-c", ENCODE]
    return subprocess.run(command, input=png(noise(0)), capture_output=True, env=os.environ | environment, timeout=60)


@pytest.fixture
def broken_hub():
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append((self.path, self.headers["User-Agent"]))
            self.send_response(503)
            self.send_header("Retry-After", "0")
            self.end_headers()

        do_GET = do_POST = do_HEAD

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "NO_PROXY": "127.0.0.1"}, requests
        server.shutdown()


def test_8_bit_dinov2_is_close_to_floats_and_ignores_its_batch_mates():
    files = [path.read_bytes() for path in photos(12)]
    vectors, floats = encode(files, precision="int8"), encode(files, precision="fp32")
    assert cosines(vectors, floats[:, :384]).mean() >= 0.99
    assert cosines(vectors[:, 384:], floats[:, 384:]).mean() >= 0.99
    np.testing.assert_array_equal(encode(files[3:4], precision="int8"), vectors[3:4])


def test_a_downloaded_model_needs_no_network_and_loads_no_telemetry(broken_hub, tmp_path):
    environment, requests = broken_hub
    weights = dinov2.CHECKPOINT.file(EncoderSettings())
    done = run_encoder(**environment, XDG_CACHE_HOME=str(tmp_path), HF_HUB_CACHE=str(weights.parents[3]))
    assert (done.stdout.strip(), done.stderr, requests) == (b"[] []", b"", [])


def test_a_failing_hub_is_asked_a_few_times_and_only_for_the_model(broken_hub, tmp_path):
    environment, requests = broken_hub
    empty = dict.fromkeys(("XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE"), str(tmp_path))
    done = run_encoder(**environment, **empty, AI_AGENT="anything", HF_HUB_OFFLINE="0")
    assert done.stderr.startswith(b"cannot download facebook/dinov2-small") and done.stderr.count(b"\n") == 1
    assert len(requests) == 1 + len(hub.BUSY_WAITS)
    ((path, agent),) = set(requests)
    assert path.endswith("/model.safetensors") and "agent/" not in agent


def test_a_busy_hub_is_asked_again(tmp_path):
    answers = [(429, {"RateLimit": '"resolvers";r=0;t=1'}), (500, {"Retry-After": "0"})]

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            status, headers = answers.pop(0) if answers else (200, {"ETag": '"abc"', "X-Repo-Commit": "0" * 40})
            self.send_response(status)
            for name, value in {**headers, "Content-Length": 4}.items():
                self.send_header(name, value)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(b"file")

    code = "from tagmine.features.encoders.hub import download; print(download('a/b', '0' * 40, 'c').read_text())"
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "NO_PROXY": "127.0.0.1"}
        environment = os.environ | address | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "0"}
        environment["HF_HUB_ETAG_TIMEOUT"] = "1500000000"  # more than a socket can be polled for
        assert subprocess.check_output([sys.executable, "-c", code], env=environment, timeout=60) == b"file\n"
        server.shutdown()


@pytest.mark.parametrize("name", ["dinov2", "siglip"])
def test_a_batch_gives_each_picture_the_vector_that_it_gets_alone(name):
    files = [path.read_bytes() for path in photos(4)] + [png(noise(0, 40, 90)), png(noise(1, 90, 40))]
    in_bulk = encoders.load(encoders.resolve(EncoderSettings(name)), in_bulk=True)
    assert in_bulk.network.batch > 1
    together = in_bulk.encode(files).vectors
    np.testing.assert_array_equal(in_bulk.encode(files[::-1]).vectors[::-1], together)
    assert cosines(together, encode(files, name)).min() > 0.999


def test_siglip_matches_words_to_pictures_and_remembers_them(tmp_path, monkeypatch):
    settings = encoders.resolve(EncoderSettings("classic+siglip"))
    words = ["red", "green", "blue", "x" * 500, "東京"]
    text = encoders.encode_text(settings, words)
    pictures = encoders.load(settings).encode([png(np.tile(colour, (64, 64, 1))) for colour in np.eye(3) * 220]).vectors
    assert (pictures @ text.T).argmax(axis=1).tolist() == [0, 1, 2]
    assert not text[:, :100].any()
    np.testing.assert_allclose(np.linalg.norm(text, axis=1), 1, rtol=1e-5)
    assert encoders.encode_text(settings, []).shape == (0, 868)
    monkeypatch.delattr(Checkpoint, "network")
    np.testing.assert_array_equal(encoders.encode_text(settings, words[::-1]), text[::-1])


@pytest.mark.parametrize("name", ["siglip", pytest.param("siglip2", marks=pytest.mark.slow)])
def test_short_words_take_a_shortcut_to_the_same_vector_whatever_is_read_with_them(name):
    tower, settings = siglip_text.TOWERS[name], EncoderSettings(name, precision="int8")
    reader, shortcut = tower.reader(settings), tower.shortcut(settings)
    words = ["narwhal", "two girls who ride a red tandem along the canal", "lisbon", "steam engine", "bokeh", "hdr"]
    assert [shortcut.fits(reader.tokens(word)) for word in words] == [True, False, True, True, True, True]
    together, whole = np.array([*reader.vectors(words)]), np.array([*map(reader.vector, words)])
    assert cosines(together, whole).min() > 0.99
    assert (together == whole).all(axis=1).tolist() == [False, True, False, False, False, False]
    np.testing.assert_array_equal([next(reader.vectors([word])) for word in words], together)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dinov2", "siglip", "siglip2"])
def test_the_networks_match_transformers(name, monkeypatch, tmp_path):
    pytest.importorskip("transformers")
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    from encoder import ask_peer

    size = None if name == "dinov2" else 224  # at other sizes the peer smears SigLIP's registers
    settings, words, request = EncoderSettings(name, size), ["tiger", "Sunset", "tennis ball", "old stone bridge"], {}
    if tower := encoders.text_tower(settings):
        words += ["Fluß", "海滩上的狗", "ネコ"] * tower.is_multilingual
        request["texts"] = [PROMPT.format(word).lower() for word in words]
    files = [png(decode(path.read_bytes())) for path in photos(4)]  # the peer would ignore a colour profile
    paths = [tmp_path / f"{number}.png" for number in range(4)]
    for path, file in zip(paths, files, strict=True):
        path.write_bytes(file)
    peer = ask_peer(settings, paths, **request)
    assert cosines(encode(files, name, image_size=size, precision="fp32"), peer["vectors"]).min() >= 0.9999
    assert cosines(encode(files, name, image_size=size, precision="int8"), peer["vectors"]).mean() >= 0.99
    if tower:
        reader = siglip_text.TextReader(tower, encoders.resolve(settings))
        assert list(map(reader.tokens, words)) == peer["token_ids"]
        assert cosines(encoders.encode_text(encoders.resolve(settings), words), peer["text"]).mean() >= 0.99
