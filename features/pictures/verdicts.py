"""Says which earlier failures today's decoders might judge otherwise."""

import re

from .extensions import RAW_EXTENSIONS
from .raw import can_read_raw

_VERSION = 2  # Raise it when the decoders come to accept files that they refused.
# A URL is worth fetching again for these statuses, and for `not_an_image` if it names a RAW file.
DOUBTFUL = ("corrupt", "too_many_pixels", "missing_extra")
RAW_URL = rf"(?i)\.({RAW_EXTENSIONS})($|[?#])"


def is_doubtful(url: str, status: str) -> bool:
    return status in DOUBTFUL or (status == "not_an_image" and bool(re.search(RAW_URL, url)))


def judged_stamp(stamp: str) -> str:
    """Extends the stamp of a failure, so that it also changes when the decoders do."""
    return f"{stamp}-decoders{_VERSION}{'+raw' * can_read_raw()}"
