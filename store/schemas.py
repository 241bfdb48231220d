"""Defines the columns of input rows and of every published table."""

from collections.abc import Iterable

import pyarrow as pa

FORMAT_VERSION = 2  # what is written; every earlier format is read too

# The rows that a source yields. `embedding` (list of float32) or `data` (binary: the image file itself) may follow,
# and then the user's own columns.
ROWS = pa.schema(
    [
        ("id", pa.string()),  # as typed; null if the input has none
        ("uri", pa.string()),  # a URL as typed, an absolute path or an object's URI; null if the input has none
        ("tags", pa.list_(pa.string())),  # tidied, and in lower case once published; never null
        ("caption", pa.string()),
        ("licence", pa.string()),
        ("owner", pa.string()),
        ("page_url", pa.string()),
        ("status", pa.string()),  # null, or the named reason why this row can have no image
        ("error", pa.string()),
    ]
)

# The outcome of reading a URI.
OUTCOME_FIELDS = [
    ("status", pa.string()),
    ("error", pa.string()),
    ("sha256", pa.string()),
    ("width", pa.int32()),
    ("height", pa.int32()),
]

# The user's own columns follow these.
IMAGES = pa.schema(
    [
        ("image_id", pa.string()),
        ("collection", pa.string()),
        ("uri", pa.string()),
        *OUTCOME_FIELDS,
        *map(ROWS.field, ("tags", "caption", "licence", "owner", "page_url")),
        ("duplicate_of", pa.string()),
    ]
)

KEYWORD_INDEX = pa.schema(
    [
        ("keyword", pa.string()),
        ("rank", pa.int64()),
        ("image_id", pa.string()),
        ("score", pa.float32()),
        ("reverse_score", pa.float32()),
        ("uri", pa.string()),
    ]
)

# Where regions have boxes, the keyword index gains `boxes`: a list of these, best first. Pages count from 1.
BOX = pa.struct([*((name, pa.int32()) for name in ("page", "left", "top", "right", "bottom")), ("score", pa.float32())])

ANNOTATIONS = pa.schema(
    [("image_id", pa.string()), ("rank", pa.int32()), ("keyword", pa.string()), ("score", pa.float32())]
)

WORD_CORRELATIONS = pa.schema(
    [
        ("word", pa.string()),
        ("other", pa.string()),
        ("cooccurrence", pa.float32()),
        ("content", pa.float32()),
        ("combined", pa.float32()),
    ]
)

KEYWORDS = pa.schema([("keyword", pa.string()), ("aliases", pa.list_(pa.string())), ("images", pa.int64())])

TAG_AUDIT = pa.schema(
    [("image_id", pa.string()), ("tag", pa.string()), ("verdict", pa.string()), ("picture_score", pa.float32())]
)


def common_type(types: Iterable[pa.DataType]) -> pa.DataType | None:
    """Returns a type that can hold the values of all these types, or None."""
    try:
        return pa.unify_schemas([pa.schema([("", kind)]) for kind in types], promote_options="permissive").types[0]
    except pa.ArrowException:
        return None
