"""Makes names and keys that are the same on every machine and in every run."""

import hashlib
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:32]


def keys_of(texts: Iterable[str]) -> np.ndarray:
    """Returns an evenly spread key for each text."""
    return _keys(b"".join([hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts]))


def content_keys(sha256: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Returns the key of each image's content, taken from its hexadecimal SHA-256."""
    return _keys(bytes.fromhex("".join(pc.utf8_slice_codeunits(sha256, 0, 16).to_pylist())))


def _keys(hashes: bytes) -> np.ndarray:
    """Returns the first 63 bits of every eight bytes, as int64."""
    return (np.frombuffer(hashes, ">u8") >> np.uint64(1)).astype(np.int64)


def vector_hash(vector: np.ndarray) -> str:
    """Returns what stands for the content of an image that is known only by its float32 vector."""
    return hashlib.sha256(vector.tobytes()).hexdigest()


def paired_hash(first: np.ndarray, second: np.ndarray) -> int:
    """Returns a 64-bit hash of pairs of integers, whatever their order. It is a sum, so those of parts add up."""
    return int(_mixed(_mixed(first.astype(np.uint64)) ^ second.astype(np.uint64)).sum())


def _mixed(values: np.ndarray) -> np.ndarray:
    """Spreads every bit over all 64, by the finaliser of SplitMix64."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        values = (values ^ values >> np.uint64(shift)) * np.uint64(factor)
    return values
