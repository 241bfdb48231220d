"""How tags, keywords and queries are spelled."""

import unicodedata


def normalise(text: str) -> str:
    """One spelling for case, Unicode forms and spacing. Accents and other scripts are kept."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
