"""Text from the web, made safe to print."""


def printable(value: object) -> str:
    """Control characters would break a line, or be obeyed by the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(value))
