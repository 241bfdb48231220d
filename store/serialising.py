"""Converts between plain data and the bytes of an .npz file.

Unlike a pickle, the file names no class, and reading it runs no code. Plain data is None, numbers, text, lists, dicts
with text keys, NumPy arrays and CSR arrays. The entry `layout` holds it as JSON, in which each array is the name of
another entry.
"""

import io
import json
from typing import Any

import numpy as np
from scipy import sparse


def to_bytes(data: Any) -> bytes:
    arrays: dict[str, Any] = {}

    def laid_out(value: Any) -> Any:
        match value:
            case np.ndarray():
                arrays[name := str(len(arrays))] = value
                return {"array": name}
            case sparse.csr_array():
                return {"sparse": laid_out([(value.data, value.indices, value.indptr), value.shape])}
            case dict():
                return {"dict": {name: laid_out(item) for name, item in value.items()}}
            case list() | tuple():
                return [laid_out(item) for item in value]
        return value.item() if isinstance(value, np.generic) else value

    layout = np.frombuffer(json.dumps(laid_out(data)).encode(), np.uint8)
    np.savez(file := io.BytesIO(), allow_pickle=False, layout=layout, **arrays)
    return file.getvalue()


def from_bytes(data: bytes) -> Any:
    """Undoes `to_bytes`.

    It also reads what format 1 stored: objects as dicts, tuples and pieces as lists, and files of bare arrays.
    """
    arrays = dict(np.load(io.BytesIO(data), allow_pickle=False))

    def restored(value: Any) -> Any:
        match value:
            case (list() as items) | {"tuple": items} | {"piece": items}:
                return [restored(item) for item in items]
            case {"dict": items} | {"object": [_, items]}:
                return {name: restored(item) for name, item in items.items()}
            case {"array": name}:
                return arrays[name]
            case {"sparse": parts}:
                entries, shape = restored(parts)
                return sparse.csr_array(tuple(entries), tuple(shape))
        return value

    return restored(json.loads(arrays["layout"].tobytes())) if "layout" in arrays else arrays
