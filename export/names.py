"""Turns an image's id into a file name that is safe on every disk, and that no other id gets."""

import hashlib
import re
import unicodedata

_PLAIN = re.compile(r"(?!(con|prn|aux|nul|com\d|lpt\d)$)[a-z0-9][a-z0-9_-]{0,79}")  # those are devices on Windows


def file_stem(image_id: str) -> str:
    """Returns a plain lower-case id as it is. Any other keeps its first letters and digits, and gains its own hash.

    A stem has no dot, since WebDataset ends a sample's key at the first.
    """
    if _PLAIN.fullmatch(image_id):
        return image_id
    start = re.sub(r"\W+", "_", unicodedata.normalize("NFC", image_id))[:40].strip("_")
    return f"{start or 'image'}~{hashlib.sha256(image_id.encode()).hexdigest()[:16]}"
