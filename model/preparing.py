"""Turns an encoder's vectors into the images that the index and the methods see."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from scipy import sparse

from ..features.encoders.encoder import Encoded
from ..store.images import Images, unit
from ..store.shards import Piece
from ..store.work import read_data


@dataclass(frozen=True)
class Centring:
    """Moves vectors so that the reference's mean is at the origin, and scales them to length 1."""

    mean: np.ndarray  # of the reference's unit vectors
    length: float | None = None  # the vectors' usual length in format 1, which centres them without scaling first

    @classmethod
    def measure(cls, sample: np.ndarray) -> Centring:
        return cls(unit(sample).mean(axis=0, dtype=np.float64).astype(np.float32))

    @classmethod
    def read(cls, trained: Piece) -> Centring:
        arrays = read_data(trained)
        if "squares" not in arrays:
            return cls(arrays["mean"])
        length = float(np.sqrt(arrays["squares"].sum())) or 1.0
        return cls(arrays["mean"] / length, length)

    def vectors(self, encoded: np.ndarray) -> np.ndarray:
        return unit((encoded / self.length if self.length else unit(encoded)) - self.mean)

    def prepare(self, rows: pa.Table, encoded: Encoded, tags: sparse.csr_array) -> Images:
        """Makes images of rows with a `key`, an `owner` and a `caption`, as `pool_rows` returns them.

        The vectors are rounded to half precision, as stored ones are, so an image is the same whether it was stored or
        not.
        """
        regions = encoded.regions
        if regions is not None and regions.boxes is not None:  # only those are compared with whole images
            regions = replace(regions, vectors=self.vectors(regions.vectors))
        vectors = self.vectors(encoded.vectors).astype(np.float16).astype(np.float32)
        keys, owners, captions = (rows[name].to_numpy() for name in ("key", "owner", "caption"))
        return Images(keys, vectors, tags, owners, captions, regions)
