"""Dataclasses of arrays as files. Unlike a pickle, opening one runs no code."""

import dataclasses
import json
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from .images import Regions
from .shards import Piece
from .work import Work, read_arrays


def put_object(work: Work, kind: str, value: Any) -> Piece:
    arrays: dict[str, np.ndarray] = {}

    def plain(value: Any) -> Any:
        if isinstance(value, Piece):  # relative, so that OUT can be moved
            return {"piece": [work.name_of(value.location), value.size, value.rows, list(value.quantiles)]}
        if dataclasses.is_dataclass(value):
            fields = {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
            return {"object": [type(value).__name__, fields]}
        if isinstance(value, np.ndarray):
            arrays[name := str(len(arrays))] = value
            return {"array": name}
        if isinstance(value, sparse.csr_array):
            return {"sparse": plain([(value.data, value.indices, value.indptr), value.shape])}
        if isinstance(value, dict):
            return {"dict": {name: plain(item) for name, item in value.items()}}
        if isinstance(value, tuple):
            return {"tuple": [plain(item) for item in value]}
        if isinstance(value, list):
            return [plain(item) for item in value]
        return value.item() if isinstance(value, np.generic) else value

    layout = np.frombuffer(json.dumps(plain(value)).encode(), np.uint8)
    return work.put_arrays(kind, {"layout": layout, **arrays})


def read_object(work: Work, piece: Piece, classes: Iterable[type] = ()) -> Any:
    """`classes` are the dataclasses that the object may hold. A part of any other class is read as None."""
    arrays = read_arrays(piece)
    named = {kind.__name__: kind for kind in (Regions, *classes)}

    def restore(value: Any) -> Any:
        match value:
            case list():
                return [restore(item) for item in value]
            case {"piece": [name, *rest]}:
                return Piece(work.at(name), *rest)
            case {"object": [name, fields]}:
                return named[name](**restore({"dict": fields})) if name in named else None
            case {"array": name}:
                return arrays[name]
            case {"sparse": parts}:
                return sparse.csr_array(*restore(parts))
            case {"dict": items}:
                return {name: restore(item) for name, item in items.items()}
            case {"tuple": items}:
                return tuple(restore(items))
        return value

    return restore(json.loads(arrays["layout"].tobytes()))


def pieces_in(work: Work, piece: Piece) -> list[str]:
    """The locations of the work files that a stored object refers to."""
    names: list[str] = []
    layout = read_arrays(piece)["layout"].tobytes()
    json.loads(layout, object_hook=lambda value: names.extend(value.get("piece", [])[:1]))
    return [work.at(name) for name in names]
