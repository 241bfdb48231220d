"""Used as a library, tagmine leaves its host's process as it found it."""

import subprocess
import sys

from jobs import pictures, write_csv

HOST = """
import logging, os, sys, threading, warnings
import cv2, faiss, huggingface_hub, scipy.linalg, threadpoolctl
from tagmine import api
from tagmine.features.encoders.graphs import runtime
from tagmine.features.encoders.dinov2 import CHECKPOINT
from tagmine.model import encoders

def state():
    threads = {pool["filepath"]: pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
    ignored = [each for each in warnings.filters if "PIL" in str(each)]
    return threads, cv2.getNumThreads(), huggingface_hub.logging.get_verbosity(), ignored

api.run
assert not logging.root.handlers
limiting = threading.Thread(target=threadpoolctl.threadpool_limits, args=[3])  # once it has ended, others may limit
limiting.start()
limiting.join()
cv2.setNumThreads(3)
before = state()
for workers in (1, 2):
    settings = api.Settings(encoding=api.EncoderSettings("classic"), running=api.RunnerSettings(workers=workers))
    api.run("list.csv", out=f"out{workers}", settings=settings)
api.Tagger.load("out1").tag(["0.png", "1.png"])
encoders.load(api.EncoderSettings("words")).encode([open("0.png", "rb").read()])
CHECKPOINT.file(api.EncoderSettings())
assert state() == before and not before[-1], (before, state())

openvino = runtime.openvino()
assert not [name for name in sys.modules if name.startswith(("openvino.tools.ovc", "openvino_telemetry"))]
sys.modules["openvino.tools.ovc"] = type("Converter", (), {"convert_model": "it"})  # the real one reports usage
from openvino import convert_model
assert convert_model == "it"
"""


def test_thread_limits_and_other_libraries_are_left_alone(tmp_path):
    write_csv(tmp_path / "list.csv", pictures(tmp_path, 8))
    done = subprocess.run([sys.executable, "-c", HOST], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "apitools" not in done.stderr
