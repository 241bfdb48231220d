"""Defines the two errors that end a command early. Each message is one line that names the cause."""

import re

from .logins import without_logins


class _Reported(Exception):
    def __init__(self, message: str) -> None:
        super().__init__(without_logins(message))


class InputError(_Reported):
    """Reports bad input or usage. The exit status is 2."""


class RunError(_Reported):
    """Reports that the run failed and published nothing. The exit status is 1."""


def damaged(location: str) -> RunError:
    """Returns the error for a work file that does not hold what was written."""
    return RunError(f"{location} is damaged: delete it and run the job again")


def damaged_file(error: RunError) -> str | None:
    """Returns the file that an error from `damaged` names, or None for any other error.

    It parses the message, since only the text of a worker's error reaches the driver.
    """
    found = re.fullmatch(r"(.*) is damaged: delete it and run the job again", str(error))
    return found[1] if found else None
