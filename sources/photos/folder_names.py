"""Makes tags of the folders that a photo lies in."""

import functools
import re

_LEADING_DATE = re.compile(r"^(?:19|20)\d\d(?:[-_. ]?\d\d){0,2}[-_. ]+(?=[^\W\d_])")


@functools.lru_cache(1024)
def folder_tags(folder: str, root: str) -> tuple[str, ...]:
    """Returns the name of each folder below the input's own: `2019-07 Polar bears` gives `Polar bears`."""
    names = folder[len(root) :].split("/")
    return tuple(_LEADING_DATE.sub("", name) for name in names if name)
