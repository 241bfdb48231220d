"""The columns of input rows and of every published table."""

import pyarrow as pa

FORMAT_VERSION = 1

# What a source yields. `embedding` (list of float32) or `data` (binary: the image file itself) may follow,
# and then the user's own columns.
ROWS = pa.schema(
    [
        ("id", pa.string()),  # as typed; null if the input has none
        ("uri", pa.string()),  # a URL as typed, an absolute path or an object's URI; null if the input has none
        ("tags", pa.list_(pa.string())),  # normalised; never null
        ("caption", pa.string()),
        ("licence", pa.string()),
        ("owner", pa.string()),
        ("page_url", pa.string()),
        ("status", pa.string()),  # null, or the named reason why this row can have no image
        ("error", pa.string()),
    ]
)

# The user's own columns follow these.
IMAGES = pa.schema(
    [
        ("image_id", pa.string()),
        ("collection", pa.string()),
        ("uri", pa.string()),
        ("status", pa.string()),
        ("error", pa.string()),
        ("sha256", pa.string()),
        ("width", pa.int32()),
        ("height", pa.int32()),
        ("tags", pa.list_(pa.string())),
        ("caption", pa.string()),
        ("licence", pa.string()),
        ("owner", pa.string()),
        ("page_url", pa.string()),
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
