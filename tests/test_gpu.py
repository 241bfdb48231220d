"""The code that runs on GPUs, run on this processor: in half precision, on two devices that are both the CPU."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from encoder_inputs import encode, png, tiny_dinov2
from jobs import pictures, settings, write_csv
from PIL import Image
from shared_data import data

from tagmine.api import InputError, RunError, Tagger, run, search_image, tag
from tagmine.features.encoders import devices, dinov2
from tagmine.features.encoders.pytorch.cutters import Cutters, cut_here
from tagmine.features.encoders.settings import EncoderSettings
from tagmine.features.pictures.bad_image import BadImage
from tagmine.model import encoders
from tagmine.store.images import unit

slow = pytest.mark.slow  # importing PyTorch alone takes seconds


def pretend(monkeypatch, gpus, has_extra=True):
    monkeypatch.setattr(devices, "_has_driver", lambda: True)
    monkeypatch.setattr(devices, "_has_extra", lambda: has_extra)
    monkeypatch.setattr(devices, "_visible", lambda: gpus)


@pytest.fixture
def two_gpus(monkeypatch):
    pytest.importorskip("torch")
    pretend(monkeypatch, ("cpu", "cpu"))


def test_a_missing_gpu_is_an_error_only_where_one_was_asked_for(monkeypatch, tmp_path):
    listed = write_csv(tmp_path / "list.csv", pictures(tmp_path, 4))
    for has_extra, cause in ((True, "PyTorch finds no"), (False, "pip install")):
        pretend(monkeypatch, (), has_extra)
        assert devices.gpus("auto") == () and cause in devices.unused_gpu()
        asked = settings(encoder="dinov2", device="cuda")
        assert encoders.resolve(asked.encoding).device == "cuda"  # the driver of a cluster needs none
        with pytest.raises(InputError, match=cause):
            run(listed, out=tmp_path / "out", settings=asked)
    pretend(monkeypatch, ("cuda:0",))
    assert (devices.gpus("auto"), devices.gpus("cpu"), devices.unused_gpu()) == (("cuda:0",), (), None)
    with pytest.raises(InputError, match="classic runs only on a CPU"):
        run(listed, out=tmp_path / "out", settings=settings(device="cuda"))


def test_helpers_see_the_same_pictures_and_raise_the_same_errors():
    files = [path.read_bytes() for path in data("image-formats").glob("[ae]*/*") if path.suffix not in ("", ".README")]
    cut, cutters, before = dinov2.patches(EncoderSettings()).cut, Cutters(), set(psutil.Process().children())
    for ours, theirs in zip(cutters.cut(cut, files), cut_here(cut, files), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    with pytest.raises(BadImage):
        cutters.cut(cut, [b"no picture"])
    [helper] = set(psutil.Process().children()) - before
    helper.kill()
    with pytest.raises(RunError, match="has died"):
        cutters.cut(cut, files[:1])
    assert len(cutters.cut(cut, files[:1])[0]) == 1


def test_a_helper_ends_with_its_parent_and_says_nothing():
    code = (
        "import os; from tagmine.features.encoders.pytorch.cutters import Cutters;"
        "print((cutters := Cutters()).cut(tuple, [b'ab'])[1], flush=True); os._exit(0)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=30)  # it waits for the helper too
    assert (done.stdout, done.stderr) == (b"[98]\n", b"")


@slow
@pytest.mark.parametrize("name", ["dinov2", "siglip", "siglip2"])
def test_a_gpu_computes_what_the_cpu_does(name, two_gpus):
    files = [path.read_bytes() for path in sorted((data("nuswide") / "images").iterdir())[:1]]
    files.append(png(np.asarray(Image.open(sorted(data("web-photos").iterdir())[0]).resize((150, 300)))))
    on_gpu, on_cpu = (encode(files, name, precision="fp32", device=device) for device in ("cuda", "cpu"))
    assert not np.array_equal(on_gpu, on_cpu)
    assert (unit(on_gpu) * unit(on_cpu)).sum(axis=1).min() >= (0.99 if name == "siglip" else 0.9995)
    assert (unit(on_gpu) * unit(on_cpu)).sum(axis=1).max() >= 0.9995  # rounding may merge other tokens, but seldom
    np.testing.assert_allclose(np.linalg.norm(on_gpu, axis=1), np.linalg.norm(on_cpu, axis=1), rtol=0.02)


@slow
def test_an_index_from_a_gpu_is_extended_and_queried_without_pytorch_and_the_reverse(tmp_path, two_gpus, monkeypatch):
    tiny_dinov2(tmp_path / "weights")
    rows, out = pictures(tmp_path, 40), tmp_path / "out"

    def encoded(count, **options):
        listed = write_csv(tmp_path / "list.csv", rows[:count])
        return run(listed, out=out, settings=settings(**options)).manifest["counts"]["encoded"]

    assert encoded(24, encoder="dinov2", weights=str(tmp_path / "weights"), device="cuda") == 24
    on_gpu = Tagger.load(out, device="cuda").tag(tmp_path / "39.png")
    Image.open(tmp_path / "5.png").save(tmp_path / "copy.bmp")
    with monkeypatch.context() as patch:
        pretend(patch, (), has_extra=False)
        patch.setitem(sys.modules, "tagmine.features.encoders.pytorch.built_in", None)
        on_cpu = Tagger.load(out).tag(tmp_path / "39.png")
        assert on_cpu["keyword"] == on_gpu["keyword"] and on_cpu["keyword"][0].as_py() == "yellow"
        best = search_image(out, tmp_path / "copy.bmp").images.to_pylist()[0]
        assert best["image_id"] == "005" and best["score"] > 0.999
        with pytest.raises(InputError, match="--device cuda needs PyTorch"):
            tag(out, tmp_path / "list.csv", out=tmp_path / "tagged", device="cuda")
        assert encoded(32, encoder=None) == 8
    assert encoded(40, encoder=None, device="cuda") == 8


def replica(watch=lambda _: None, batch=64):
    """A network that multiplies by 100, after showing its batch to `watch`."""
    torch = pytest.importorskip("torch")
    from tagmine.features.encoders.pytorch.batching import Replica

    class Network(torch.nn.Module):
        def __init__(self, kind):
            super().__init__()
            self.layer = torch.nn.Linear(1, 1, bias=False, dtype=kind)
            torch.nn.init.constant_(self.layer.weight, 100)

        def forward(self, rows):
            watch(rows)
            return self.layer(rows.to(self.layer.weight.dtype))

    return Replica(Network, "cpu", torch.float16, batch)


def column(*values):
    return [np.array(values, np.float32)[:, None]]


@slow
def test_running_out_of_memory_halves_the_batch_for_good():
    sizes, room = [], 5

    def watch(rows):
        sizes.append(len(rows))
        if len(rows) > room:
            raise pytest.importorskip("torch").OutOfMemoryError

    small = replica(watch)
    assert small.run([column(*range(7)), column(*range(7, 18))]).ravel().tolist() == list(range(0, 1800, 100))
    small.run([column(*range(6))])
    assert sizes == [18, 9, 4, 4, 4, 4, 2, 4, 2]
    room = 0
    with pytest.raises(RunError, match="no memory for even one image"):
        small.run([column(1, 2)])


@slow
def test_an_overflow_changes_to_a_wider_range():
    np.testing.assert_allclose(replica().run([column(1, 1000)]).ravel(), [100, 100_000], rtol=0.01)


@slow
def test_threads_share_batches_on_every_device_and_each_gets_its_own_rows():
    sizes, started, go = [], threading.Semaphore(0), threading.Event()

    def watch(rows):
        sizes.append(len(rows))
        started.release()
        assert go.wait(30)
        if rows[0] < 0:
            raise RuntimeError("CUDA error: no kernel image\nmore")

    replicas = [replica(watch, 8), replica(watch, 8)]
    from tagmine.features.encoders.pytorch.batching import Batcher

    batcher, futures = Batcher(replicas), []
    for number in range(2):  # until both devices are busy
        futures.append(batcher.submit(column(number, number)))
        assert started.acquire(timeout=30)
    with ThreadPoolExecutor(4) as threads:
        futures += threads.map(lambda number: batcher.submit(column(number, number)), range(2, 10))
    go.set()
    assert [future.result(30).ravel().tolist() for future in futures] == [[100 * n] * 2 for n in range(10)]
    assert sizes == [2, 2, 8, 8]
    with pytest.raises(RunError, match=r"failed on cpu: CUDA error: no kernel image$"):
        batcher.submit(column(-1)).result(30)
    assert batcher.submit(column(3)).result(30) == 300


@slow
def test_the_benchmark_runs(tmp_path):
    pytest.importorskip("torch"), data("web-photos")
    script = os.path.join(os.path.dirname(__file__), "../benchmarks/gpu.py")
    options = ["--device", "cpu", "--encoder", "dinov2", "--photos", "2"]
    shown = subprocess.run([sys.executable, script, tmp_path, *options], capture_output=True, text=True)
    assert shown.returncode == 0, shown.stderr
    assert "times as fast" in shown.stdout and "whole job" in shown.stdout
