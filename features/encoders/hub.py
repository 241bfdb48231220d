"""Downloads files from the Hugging Face hub, through its cache."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ...store.errors import InputError
from ...store.process import borrowed
from .downloads import reporting

PATIENCE = 10  # seconds for the hub to answer
BUSY_WAITS = (1, 2, 4, 8, 16)  # after an answer of 429 or 5xx that names no wait itself
SILENT_WAITS = (1, 2)  # after no answer: a machine without a network should fail soon
LONGEST_WAIT = 300  # the hub counts requests in windows of this length
LONGEST_TIMEOUT = 86_400  # a far longer HF_HUB_ETAG_TIMEOUT overflows in the hub's HTTP library


class Refused(InputError):
    """The hub has answered that it has no such file, or none for this user."""


def download(repository: str, revision: str, name: str) -> Path:
    with _client() as hub:
        return _cached(hub, repository, revision, name) or _download(hub, repository, revision, name)


def download_any(repository: str, revision: str, names: Sequence[str]) -> Path | None:
    """Returns the first of some files that a repository has. The hub is not asked if any of them is in the cache."""
    with _client() as hub:
        if cached := next(filter(None, (_cached(hub, repository, revision, name) for name in names)), None):
            return cached
        for name in names:
            with suppress(Refused):
                return _download(hub, repository, revision, name)
    return None


def commit_of(repository: str, revision: str) -> str:
    """Returns the commit that a branch or tag stands for now or, out of the hub's reach, when it was last asked."""
    with _client() as hub:
        cached = _cached(hub, repository, revision, "config.json")
        if cached and cached.parent.name == revision:  # the cache names its folders by commit
            return revision
        try:
            return _download(hub, repository, revision, "config.json").parent.name
        except InputError as error:
            if cached is None or isinstance(error, Refused):
                raise
            return cached.parent.name


@contextmanager
def _client() -> Iterator[Any]:
    import huggingface_hub.constants
    import huggingface_hub.errors
    import huggingface_hub.utils

    with borrowed("hub", lambda: _quieten(huggingface_hub)):
        try:
            yield huggingface_hub
        except huggingface_hub.errors.HFValidationError as error:
            raise InputError(str(error)) from None


def _cached(hub: Any, repository: str, revision: str, name: str) -> Path | None:
    found = hub.try_to_load_from_cache(repository, name, revision=revision)
    return Path(found) if isinstance(found, str) else None


def _download(hub: Any, repository: str, revision: str, name: str) -> Path:
    failures = 0
    while True:
        try:
            # A download retries for minutes before it gives up, so first ask once whether the hub answers.
            found = hub.get_hf_file_metadata(hub.hf_hub_url(repository, name, revision=revision), timeout=PATIENCE)
            with reporting(repository, name, found.size) as bar:
                return Path(hub.hf_hub_download(repository, name, revision=revision, tqdm_class=bar))
        except Exception as error:  # the hub's client raises its HTTP library's errors, which differ by version
            failure = f"cannot download {repository} (or give --weights FOLDER)"
            if getattr(_response(error), "status_code", None) in (401, 403, 404):
                raise Refused(f"{failure}: {_refusal(hub, error, revision, name)}") from error
            if hub.constants.HF_HUB_OFFLINE or (wait := _wait_after(error, failures)) is None:
                reason = str(error).strip().partition("\n")[0] or type(error).__name__
                raise InputError(f"{failure}: {reason}") from error
        time.sleep(wait)
        failures += 1


def _refusal(hub: Any, error: BaseException, revision: str, name: str) -> str:
    if isinstance(error, hub.errors.GatedRepoError):
        return "it is gated, so accept its terms on the hub and set HF_TOKEN"
    if isinstance(error, hub.errors.RevisionNotFoundError):
        return f"it has no revision {revision}"
    if isinstance(error, hub.errors.EntryNotFoundError):
        return f"it has no {name}"
    return f"the hub answers {_response(error).status_code}: check the name, and set HF_TOKEN if the model is private"


def _response(error: BaseException) -> Any:
    return getattr(error, "response", None) or getattr(error.__cause__, "response", None)


def _wait_after(error: BaseException, failures: int) -> float | None:
    """Returns the seconds to wait before another try, or None if there is no point in one."""
    if (response := _response(error)) is None:
        return SILENT_WAITS[failures] if failures < len(SILENT_WAITS) else None
    if failures >= len(BUSY_WAITS) or not (response.status_code in (408, 429) or response.status_code >= 500):
        return None
    asked = re.fullmatch(r"(\d+)", response.headers.get("Retry-After", ""))
    if response.status_code == 429:  # the hub's own header gives the seconds until its window ends
        asked = asked or re.search(r"\bt=(\d+)", response.headers.get("RateLimit", ""))
    return min(int(asked[1]), LONGEST_WAIT) if asked else BUSY_WAITS[failures]


def _quieten(hub: Any) -> Callable[[], None]:
    """Silences the hub's client and bounds its timeout, and returns a function that restores its settings."""
    telemetry, verbosity = hub.constants.HF_HUB_DISABLE_TELEMETRY, hub.logging.get_verbosity()
    had_bars = not hub.utils.are_progress_bars_disabled()
    timeout = hub.constants.HF_HUB_ETAG_TIMEOUT
    hub.constants.HF_HUB_ETAG_TIMEOUT = min(timeout, LONGEST_TIMEOUT)
    hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    hub.logging.set_verbosity_error()
    hub.utils.disable_progress_bars()

    def restore() -> None:
        hub.constants.HF_HUB_DISABLE_TELEMETRY = telemetry
        hub.constants.HF_HUB_ETAG_TIMEOUT = timeout
        hub.logging.set_verbosity(verbosity)
        if had_bars:
            hub.utils.enable_progress_bars()

    return restore
