"""Recovers a worker's exception, which reaches the driver with Beam's additions, or only as a traceback's text."""

import re

from ...store.errors import InputError, RunError

_ADDITION = re.compile(r" \[while running '.*")


def cause(error: Exception) -> Exception:
    text = _ADDITION.sub("", str(error))
    if isinstance(error, InputError | RunError):
        return type(error)(text)
    if ours := our_error(text):
        return ours
    if "Traceback" in text:
        return RunError(last_error(text))
    first_line = text.strip().partition("\n")[0]
    return RunError(f"{type(error).__name__}: {first_line}")


def our_error(trace: str) -> InputError | RunError | None:
    """Returns the last of tagmine's own errors that a traceback names."""
    found = re.findall(r"errors\.(InputError|RunError): (.*)", _ADDITION.sub("", trace))
    if not found:
        return None
    kind, message = found[-1]
    return InputError(message) if kind == "InputError" else RunError(message)


def last_error(trace: str) -> str:
    """Returns the line that names the root cause in a Python or Java traceback. Both indent their frames."""
    lines = re.findall(r"^(?:Caused by: )?(\S.*)", _ADDITION.sub("", trace), re.M)
    return lines[-1] if lines else "no cause was given"
