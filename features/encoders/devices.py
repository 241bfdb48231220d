"""Finds this machine's GPUs. It imports PyTorch, which takes seconds, only where there may be one."""

import ctypes
import functools
import importlib.metadata
import importlib.util
import sys
import warnings

from ...store.errors import InputError

_INSTALL = 'run `pip install ".[torch]"` in a clone of tagmine'
_TRANSFORMERS = 5, 27  # the oldest that the extra allows


def gpus(device: str) -> tuple[str, ...]:
    """Returns PyTorch's names of the GPUs that a `--device` stands for here, or none for the CPU."""
    if device != "cuda":
        return _visible() if device == "auto" and _has_driver() and _has_extra() else ()
    check_extra("--device cuda")
    if not (found := _visible()):
        raise InputError("--device cuda: PyTorch finds no GPU on this machine; give --device auto or cpu")
    return found


def unused_gpu() -> str | None:
    """Returns why `auto` encodes on the CPU of a machine that has NVIDIA's driver. For any other machine it is None."""
    if not _has_driver() or gpus("auto"):
        return None
    return "PyTorch finds none, or the driver is too old for it" if _has_extra() else f"to use it, {_INSTALL}"


def check_extra(user: str) -> None:
    if not _has_extra():
        raise InputError(f"{user} needs PyTorch and a recent transformers: {_INSTALL}")


@functools.cache
def _has_extra() -> bool:
    """Checks the version too, since another program may have brought a `transformers` with other layers."""
    if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
        return False
    return tuple(map(int, importlib.metadata.version("transformers").split(".")[:2])) >= _TRANSFORMERS


@functools.cache
def _has_driver() -> bool:
    """Looks for NVIDIA's driver where CUDA itself does, which holds in a container and under WSL too."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


@functools.cache
def _visible() -> tuple[str, ...]:
    import torch

    with warnings.catch_warnings(action="ignore"):  # of a driver that is too old
        return tuple(f"cuda:{number}" for number in range(torch.cuda.device_count() * torch.cuda.is_available()))
