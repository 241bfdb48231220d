"""The two ways a command ends early. Each message is one line that names the cause."""

import re

from .logins import without_logins


class _Reported(Exception):
    def __init__(self, message: str) -> None:
        super().__init__(without_logins(message))


class InputError(_Reported):
    """Bad input or usage: exit status 2."""


class RunError(_Reported):
    """The run failed and published nothing: exit status 1."""


def damaged(location: str) -> RunError:
    """For a work file that does not hold what was written."""
    return RunError(f"{location} is damaged: delete it and run the job again")


def damaged_file(error: RunError) -> str | None:
    """The file that `damaged` named. Only the text of a worker's error reaches the driver."""
    found = re.fullmatch(r"(.*) is damaged: delete it and run the job again", str(error))
    return found[1] if found else None
