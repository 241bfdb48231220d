"""Counts the files of a folder that give no row, so that none goes missing in silence."""

import re
from collections import Counter
from collections.abc import Sequence

from ..features.pictures.extensions import is_image
from .listing import Listing
from .parts import Part

_MOST_KINDS = 30
_EXTENSION = re.compile(r"\.[a-z0-9_]{1,16}$")


def passed_over(listing: Listing, parts: Sequence[Part]) -> dict[str, int]:
    """Counts what no part reads by kind, the commonest first. The kind of an ordinary file is its extension."""
    used = {name for part in parts for name in (part.location, *part.companions)}
    if parts and parts[0].format in ("page", "pages"):  # saved pages name their images
        used.update(file.location for file in listing.found if is_image(file.location))
    unused = (_EXTENSION.search(file.location.lower()) for file in listing.found if file.location not in used)
    kinds = Counter(extension[0] if extension else "other files" for extension in unused)
    commonest = Counter(dict(kinds.most_common(_MOST_KINDS)))
    commonest["other files"] += kinds.total() - commonest.total()
    return dict(sorted((commonest + listing.left_out).items(), key=lambda item: (-item[1], item[0])))
