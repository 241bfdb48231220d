"""Shares a network among a process's threads: one copy on each device takes all the inputs that are waiting."""

import itertools
import queue
import re
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch

from ....store.errors import RunError

Inputs = Sequence[np.ndarray]  # a network's arguments, each with one row an item
Build = Callable[[torch.dtype], torch.nn.Module]  # makes a network, on the CPU, that returns (items, dimensions)

GPU_BATCH, CPU_BATCH = 256, 16
_NO_MEMORY = re.compile("out of memory|ALLOC_FAILED")  # CUDA and cuBLAS, where PyTorch's allocator is not involved


class Replica:
    """Holds one device's copy of a network. One thread uses it at a time."""

    def __init__(self, build: Build, device: str, kind: torch.dtype, batch: int) -> None:
        self._build, self.device, self.batch = build, device, batch
        self._load(kind)

    def _load(self, kind: torch.dtype) -> None:
        network = self._build(kind).eval()
        try:
            self._network, self.kind = network.to(self.device), kind
        except RuntimeError as error:
            raise self._failure(error) from error

    def run(self, chunks: Sequence[Inputs]) -> np.ndarray:
        """Returns the vectors of all the chunks' rows. What it learns of memory and overflow holds from then on."""
        count, done, parts = sum(len(chunk[0]) for chunk in chunks), 0, []
        while done < count:
            size = min(self.batch, count - done)
            if (vectors := self._attempt(_rows(chunks, done, done + size))) is None:
                if size == 1:
                    raise RunError(f"{self.device} has no memory for even one image: free some, or give --device cpu")
                self.batch = size // 2
                torch.cuda.empty_cache()
            elif self.kind == torch.float16 and not np.isfinite(vectors).all():
                self._load(torch.bfloat16)  # which is coarser, but has the range of 32 bits
            else:
                parts.append(vectors)
                done += size
        return np.concatenate(parts)

    def _attempt(self, arguments: list[list[np.ndarray]]) -> np.ndarray | None:
        """Returns a batch's vectors, or None if memory ran out. Returning lets go of the tensors in the traceback."""
        try:
            with torch.inference_mode():
                tensors = [torch.cat([torch.from_numpy(part).to(self.device) for part in own]) for own in arguments]
                return self._network(*tensors).float().cpu().numpy()
        except RuntimeError as error:
            if isinstance(error, torch.OutOfMemoryError) or _NO_MEMORY.search(str(error)):
                return None
            raise self._failure(error) from error

    def _failure(self, error: RuntimeError) -> RunError:
        advice, reason = " (--device cpu needs no GPU)" * (self.device != "cpu"), str(error).strip().partition("\n")[0]
        return RunError(f"the encoder failed on {self.device}{advice}: {reason}")


def _rows(chunks: Sequence[Inputs], start: int, stop: int) -> list[list[np.ndarray]]:
    """Returns, for each argument, the parts of the chunks that make up a range of all their rows."""
    firsts = list(itertools.accumulate((len(chunk[0]) for chunk in chunks[:-1]), initial=0))
    return [
        [part[max(start - first, 0) : max(stop - first, 0)] for part, first in zip(parts, firsts, strict=True)]
        for parts in zip(*chunks, strict=True)
    ]


class Batcher:
    """Joins the inputs of many threads into batches. None waits to be filled: a busy device finds more waiting."""

    def __init__(self, replicas: Sequence[Replica]) -> None:
        self.replicas, self._threads = replicas, ThreadPoolExecutor(len(replicas), "encoder")
        self._idle: queue.SimpleQueue[Replica] = queue.SimpleQueue()
        self._waiting: deque[tuple[Inputs, Future[np.ndarray]]] = deque()
        self._taking = threading.Lock()
        for replica in replicas:
            self._idle.put(replica)

    @classmethod
    def on_gpus(cls, build: Build, gpus: Sequence[str]) -> Batcher:
        return cls([Replica(build, gpu, torch.float16, GPU_BATCH) for gpu in gpus])

    def submit(self, inputs: Inputs) -> Future[np.ndarray]:
        """Returns the future vectors of some rows. All inputs that wait together must have rows of one shape."""
        self._waiting.append((inputs, future := Future()))
        self._threads.submit(self._serve)
        return future

    def _serve(self) -> None:
        replica = self._idle.get()
        taken, counts = [], []
        with self._taking:
            while self._waiting and (not taken or sum(counts) + len(self._waiting[0][0][0]) <= replica.batch):
                taken.append(self._waiting.popleft())
                counts.append(len(taken[-1][0][0]))
        try:
            if taken:  # or else an earlier call took these inputs with its own
                vectors = np.split(replica.run([inputs for inputs, _ in taken]), np.cumsum(counts[:-1], dtype=int))
                for (_, future), own in zip(taken, vectors, strict=True):
                    future.set_result(own)
        except Exception as error:
            for _, future in taken:
                future.set_exception(error)
        finally:
            self._idle.put(replica)
