"""Times whole commands, and watches the memory of all their processes together."""

import json
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

TAGMINE = Path(sys.executable).with_name("tagmine")
# For a peer that loads a model from the hub. A far longer timeout, as mirrors ask for, overflows in the hub's client.
HUB = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_ETAG_TIMEOUT": "86400"}


@dataclass(frozen=True)
class Measured:
    seconds: float
    peak_gb: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, peak {self.peak_gb:.2f} GB"


def measure(*command: object, env: dict[str, str] | None = None, timeout: float | None = None) -> Measured:
    peak, ended = 0, threading.Event()

    def watch(root: psutil.Process) -> None:
        nonlocal peak
        while not ended.wait(0.1):
            with suppress(psutil.Error):
                peak = max(peak, sum(process.memory_info().rss for process in [root, *root.children(recursive=True)]))

    with tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=errors, text=True, env=env)
        threading.Thread(target=watch, args=[psutil.Process(process.pid)], daemon=True).start()
        try:
            output = process.communicate(timeout=timeout)[0]
        finally:
            process.kill()
            ended.set()
        seconds = time.perf_counter() - started
        if process.returncode:
            errors.seek(0)
            sys.exit(f"{command[:3]} failed:\n{errors.read()[-3000:]}")
    return Measured(seconds, peak / 1e9, output)


def manifest(out: Path) -> dict[str, Any]:
    return json.loads((out / "manifest.json").read_text())


def stage_times(out: Path) -> str:
    return ", ".join(f"{title} {seconds:.1f}" for title, seconds in manifest(out)["timings"].items())
