"""Decodes pictures in helper processes, to keep a GPU fed. Run as a program, it is one such helper.

Threads would not do: a photo holds the GIL for 0.2 ms or more, so together they could never pass 5,000 a second.
`multiprocessing` would import the user's main module again, and Dask's workers may not use it.
"""

import os
import pickle
import queue
import subprocess
import sys
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import IO, Any

import numpy as np

from ....store.errors import RunError

Cut = Callable[[bytes], Sequence[Any]]  # gives a file's row of each of a network's inputs, and can be pickled


def cut_here(cut: Cut, files: Sequence[bytes]) -> list[np.ndarray]:
    """Returns the network's inputs for some files."""
    return [np.stack(rows) for rows in zip(*map(cut, files), strict=True)]


class Cutters:
    """Lends a helper to each thread that asks, so there are as many as the threads that encode at once."""

    def __init__(self) -> None:
        self._idle: queue.SimpleQueue[_Helper] = queue.SimpleQueue()

    def cut(self, cut: Cut, files: Sequence[bytes]) -> list[np.ndarray]:
        try:
            helper = self._idle.get_nowait()
        except queue.Empty:
            helper = _Helper()
        inputs = helper.ask(cut, files)  # a helper that fails or is interrupted is not lent again
        self._idle.put(helper)
        return inputs or cut_here(cut, files)  # which raises what the helper met


class _Helper:
    """Holds a helper process, which ends with this object or with this process."""

    def __init__(self) -> None:
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,  # Ctrl-C is for the parent to answer
        )
        weakref.finalize(self, _end, self._process)

    def ask(self, cut: Cut, files: Sequence[bytes]) -> list[np.ndarray] | None:
        try:
            _send(self._process.stdin, (cut, files))
            return pickle.load(self._process.stdout)
        except OSError, EOFError, pickle.UnpicklingError:
            raise RunError("a process that decodes pictures has died, perhaps for lack of memory") from None


def _end(process: Any) -> None:
    process.kill()
    with suppress(OSError), process:  # which closes its pipes, and waits for it
        pass


def _send(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def _serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that nothing that a decoder prints gets among the answers
    with suppress(OSError, EOFError, pickle.UnpicklingError):  # the parent has gone
        while True:
            request, inputs = pickle.load(sys.stdin.buffer), None
            with suppress(Exception):
                inputs = cut_here(*request)
            _send(answers, inputs)
    os._exit(0)  # with no second try to flush a broken pipe


if __name__ == "__main__":
    _serve()
