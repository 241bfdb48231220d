"""Runs networks on OpenVINO, without its telemetry. A network is compiled once a machine, and a call uses one core."""

import functools
import importlib
import platform
import queue
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ....store.process import cores
from .. import cache

BATCH = 4  # items at a time, where there are many: the weights are then read from memory a quarter as often
_CONVERTER = "openvino.tools.ovc"
_first_use = threading.RLock()


@functools.cache
def openvino() -> Any:
    """Imports OpenVINO without its model converter, which reports usage as soon as it is imported.

    The converter is still there for the program that tagmine runs in: it is imported when that first asks for it.
    """
    if "openvino" in sys.modules:
        return importlib.import_module("openvino")
    sys.modules[_CONVERTER] = None  # pyright: ignore[reportArgumentType]
    try:
        module: Any = importlib.import_module("openvino")
    finally:
        del sys.modules[_CONVERTER]

    def converter(name: str) -> Any:
        if name != "convert_model":
            raise AttributeError(f"module 'openvino' has no attribute {name!r}")
        return importlib.import_module(_CONVERTER).convert_model

    module.__getattr__ = converter
    return module


@functools.cache
def core() -> Any:
    return openvino().Core()


def has_int8() -> bool:
    """Tells whether this is an x86 processor, for which OpenVINO's 8-bit matrix products are made."""
    return platform.machine().lower() in ("x86_64", "amd64")


def has_bf16() -> bool:
    """Tells whether the processor computes in bfloat16. Without AVX-512, here WINOGRAD, it can only convert to it."""
    return {"BF16", "WINOGRAD"} <= set(core().get_property("CPU", "OPTIMIZATION_CAPABILITIES"))


def cause(error: Exception) -> str:
    """Returns an error's cause in one line. OpenVINO's messages start with lines of source locations."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return lines[-1] if lines else type(error).__name__


class Network:
    """Runs a compiled model whose inputs have a fixed batch size. Threads share it, and each call uses one core.

    It must be made while holding `_first_use`.
    """

    def __init__(self, compiled: Any) -> None:
        self._compiled = compiled
        self._idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.batch: int = compiled.inputs[0].shape[0]
        self.dimensions = int(np.prod(list(compiled.outputs[0].shape))) // self.batch
        # The bindings set up C++ statics on first use, and let go of the GIL as they do. A second thread then takes
        # the GIL and waits for the static, for ever. So one thread goes through every call before any other may.
        self.run([0], lambda blank: [blank] * len(compiled.inputs))

    def run(self, items: Sequence[Any], prepare: Callable[[Any], Sequence[Any]]) -> np.ndarray:
        """Returns the items' (items, dimensions) vectors.

        `prepare` returns an item's row of each input, and is called for one batch of items at a time.
        """
        try:
            request = self._idle.get_nowait()
        except queue.Empty:
            request = self._compiled.create_infer_request()
        vectors = np.empty((len(items), self.dimensions), np.float32)
        inputs = [tensor.data for tensor in request.input_tensors]
        for start in range(0, len(items), self.batch):
            batch = items[start : start + self.batch]
            for row, item in enumerate(batch):
                for rows, value in zip(inputs, prepare(item), strict=True):
                    rows[row] = value
            for rows in inputs:
                rows[len(batch) :] = rows[0]
            request.start_async()  # takes any free stream; `infer` ties a thread to one, which two may then share
            request.wait()
            output = request.get_output_tensor(0).data.reshape(self.batch, -1)
            vectors[start : start + len(batch)] = output[: len(batch)]
        self._idle.put(request)
        return vectors


def _options(precision: str) -> dict[str, Any]:
    is_bf16 = precision == "bf16" or (precision == "int8" and has_bf16())  # its error is lost in that of 8 bits
    return {
        "NUM_STREAMS": str(cores()),
        "INFERENCE_NUM_THREADS": cores(),
        "ENABLE_HYPER_THREADING": True,
        "ENABLE_CPU_PINNING": False,
        "INFERENCE_PRECISION_HINT": "bf16" if is_bf16 else "f32",
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0",
    }


def compile_model(model: Any, precision: str) -> Network:
    with _first_use:
        return Network(core().compile_model(model, "CPU", _options(precision)))


def compile_once(identity: str, build: Callable[[], Any], precision: str) -> Network:
    """Returns `compile_model(build(), precision)`, through the cache on disk."""
    with _first_use:
        machine = [core().get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
        key = repr((identity, openvino().__version__, machine, precision))
        if blob := cache.read("networks", key):
            with suppress(RuntimeError):  # as when a virtual machine now hides some of the processor's instructions
                return Network(core().import_model(blob, "CPU", _options(precision)))
        compiled = core().compile_model(build(), "CPU", _options(precision))
        cache.write("networks", key, compiled.export_model().getvalue())
        return Network(compiled)
