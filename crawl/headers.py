"""What a response's headers ask of a crawler."""

import re
import time
from collections.abc import Iterable
from email.utils import mktime_tz, parsedate_tz

AGENT = "tagmine"

OPT_OUTS = {"noindex", "noimageindex", "none", "noai", "noimageai"}
_DIRECTIVES_WITH_VALUES = {"max-image-preview", "max-snippet", "max-video-preview", "unavailable_after"}
_PREFIX = re.compile(r"\s*([a-z][\w.-]*|\*)\s*:")


def opt_out(robots_tags: Iterable[str]) -> str | None:
    """The X-Robots-Tag directive that opts out, if any. A bot's name holds for the rest of its header."""
    for header in robots_tags:
        applies = True
        for part in header.lower().split(","):
            prefix = _PREFIX.match(part)
            if prefix and prefix[1] not in _DIRECTIVES_WITH_VALUES | OPT_OUTS:
                applies, part = prefix[1] in (AGENT, "*"), part[prefix.end() :]
            words = re.sub(r"[\w-]+\s*:\s*\S*", "", part).replace(";", " ").split()
            if applies and (found := OPT_OUTS.intersection(words)):
                return min(found)
    return None


def retry_after(header: str, date: str = "") -> float | None:
    """Seconds to wait. A date is read against the server's own Date header, since its clock may differ from ours."""
    if re.fullmatch(r"\s*[0-9]+(\.[0-9]*)?\s*", header):
        return float(header)
    until = _timestamp(header)
    return None if until is None else max(0.0, until - (_timestamp(date) or time.time()))


def _timestamp(text: str) -> float | None:
    try:
        parts = parsedate_tz(text)
        return mktime_tz(parts) if parts else None
    except (ValueError, OverflowError):
        return None
