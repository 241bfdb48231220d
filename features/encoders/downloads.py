"""Tells the user of a model's download, which may take minutes."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

_MB = 10**6


class _Listener(NamedTuple):
    say: Callable[[str], object]
    progress: Callable[[str, int, int], object]  # takes a title, the megabytes so far, and their total


_listeners = [_Listener(logging.getLogger("tagmine").warning, lambda *_: None)]


@contextmanager
def reported_to(
    say: Callable[[str], object], progress: Callable[[str, int, int], object] = lambda *_: None
) -> Iterator[None]:
    """Sends the news of every thread's downloads to these functions. Otherwise each is a warning in the log."""
    _listeners.append(_Listener(say, progress))
    try:
        yield
    finally:
        _listeners.pop()


@contextmanager
def reporting(repository: str, name: str, size: int | None) -> Iterator[Any]:
    """Announces the download of a file of `size` bytes, and yields the `tqdm_class` that reports its progress."""
    from huggingface_hub.constants import HF_HUB_CACHE
    from huggingface_hub.utils.tqdm import tqdm

    if not size or size < _MB:
        yield None
        return
    (say, progress), total, most = _listeners[-1], round(size / _MB), 0
    title = f"Downloading {name} in MB"

    class Bar(tqdm):
        """Counts bytes. The hub may run two bars for a file, one for the network and one for the disk."""

        counted = 0

        def update(self, n: float | None = 1) -> None:
            nonlocal most
            self.counted += n or 0
            most = max(most, int(self.counted // _MB))
            progress(title, min(most, total - 1), total)

    say(f"Downloading {name} of {repository} ({total:,} MB) into {HF_HUB_CACHE}. This happens only once.")
    progress(title, 0, total)
    yield Bar
    progress(title, total, total)
