"""Prints notes, and makes text from the web safe to print."""

import sys


def note(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def printable(value: object) -> str:
    """Returns a value as text with control characters escaped, or they would break a line or steer the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(value))
