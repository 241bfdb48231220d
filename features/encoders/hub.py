"""Downloads files from the Hugging Face hub, through its cache."""

import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...store.errors import InputError
from ...store.process import borrowed
from .downloads import reporting

PATIENCE = 10  # seconds for the hub to answer
BUSY_WAITS = (1, 2, 4, 8, 16)  # after an answer of 429 or 5xx that names no wait itself
SILENT_WAITS = (1, 2)  # after no answer: a machine without a network should fail soon
LONGEST_WAIT = 300  # the hub counts requests in windows of this length


def download(repository: str, revision: str, name: str) -> Path:
    import huggingface_hub.constants
    import huggingface_hub.utils

    with borrowed("hub", lambda: _quieten(huggingface_hub)):
        return _download(huggingface_hub, repository, revision, name)


def _download(hub: Any, repository: str, revision: str, name: str) -> Path:
    if isinstance(cached := hub.try_to_load_from_cache(repository, name, revision=revision), str):
        return Path(cached)
    failures = 0
    while True:
        try:
            # A download retries for minutes before it gives up, so first ask once whether the hub answers.
            found = hub.get_hf_file_metadata(hub.hf_hub_url(repository, name, revision=revision), timeout=PATIENCE)
            with reporting(repository, name, found.size) as bar:
                return Path(hub.hf_hub_download(repository, name, revision=revision, tqdm_class=bar))
        except Exception as error:  # the hub's client raises its HTTP library's errors, which differ by version
            if hub.constants.HF_HUB_OFFLINE or (wait := _wait_after(error, failures)) is None:
                reason = str(error).strip().partition("\n")[0] or type(error).__name__
                raise InputError(f"cannot download {repository} (or give --weights FOLDER): {reason}") from error
        time.sleep(wait)
        failures += 1


def _wait_after(error: BaseException, failures: int) -> float | None:
    """Returns the seconds to wait before another try, or None if there is no point in one."""
    response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
    if response is None:
        return SILENT_WAITS[failures] if failures < len(SILENT_WAITS) else None
    if failures >= len(BUSY_WAITS) or not (response.status_code in (408, 429) or response.status_code >= 500):
        return None
    asked = re.fullmatch(r"(\d+)", response.headers.get("Retry-After", ""))
    if response.status_code == 429:  # the hub's own header gives the seconds until its window ends
        asked = asked or re.search(r"\bt=(\d+)", response.headers.get("RateLimit", ""))
    return min(int(asked[1]), LONGEST_WAIT) if asked else BUSY_WAITS[failures]


def _quieten(hub: Any) -> Callable[[], None]:
    """Turns off the hub client's telemetry, log and progress bars, and returns a function that restores them."""
    telemetry, verbosity = hub.constants.HF_HUB_DISABLE_TELEMETRY, hub.logging.get_verbosity()
    had_bars = not hub.utils.are_progress_bars_disabled()
    hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    hub.logging.set_verbosity_error()
    hub.utils.disable_progress_bars()

    def restore() -> None:
        hub.constants.HF_HUB_DISABLE_TELEMETRY = telemetry
        hub.logging.set_verbosity(verbosity)
        if had_bars:
            hub.utils.enable_progress_bars()

    return restore
