"""The two ways a command ends early. Each message is one line that names the cause."""


class InputError(Exception):
    """Bad input or usage: exit status 2."""


class RunError(Exception):
    """The run failed and published nothing: exit status 1."""
