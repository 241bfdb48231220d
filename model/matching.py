"""Checks that new vectors come from the encoder that a model was fitted with."""

from collections.abc import Iterable
from dataclasses import replace

from ..features.encoders.settings import EncoderSettings
from ..store import files
from ..store.errors import InputError
from ..store.options import check_group
from . import encoders
from .folder import ModelFiles

NO_ENCODER = "the model was made from an embedding column, so there is no encoder for an image"


def with_encoder_files(stored: ModelFiles, encoder: str | None, weights: str | None) -> ModelFiles:
    """Returns the model with its ONNX file or its weights in another place, where one is given.

    If its own folder of weights is not on this machine, the published weights are tried. The encoder's identity later
    shows whether they are the same.
    """
    if (own := stored.encoding) is None:
        return stored
    weights = weights or (own.weights if own.weights and files.exists(own.weights) else None)
    if not encoder and weights == own.weights:
        return stored
    return replace(stored, encoding=encoders.resolve(replace(own, encoder=encoder or own.encoder, weights=weights)))


def on_device(stored: ModelFiles, device: str) -> ModelFiles:
    """Returns the model with the device that it is to encode on, which is no part of what is stored."""
    check_group(EncoderSettings(device=device))
    return replace(stored, encoding=stored.encoding and replace(stored.encoding, device=device))


def encoding_for_pictures(stored: ModelFiles) -> EncoderSettings:
    """Returns the model's encoder settings. Refuses if it has no encoder, or if the one here differs from it."""
    if stored.encoding is None:
        raise InputError(NO_ENCODER)
    if (identity := encoders.identity(stored.encoding)) != stored.encoder:
        raise InputError(f"the encoder is {identity}, but the model was fitted with {stored.encoder}")
    return stored.encoding


def check_vectors(stored: ModelFiles, wanted: int, lengths: Iterable[int], made_by: Iterable[str | None]) -> None:
    """Refuses given vectors of another length than the `wanted` one, or whose rows name another `encoder`.

    If the model was itself made from an `embedding` column, only the length can be checked.
    """
    for length in set(lengths) - {wanted}:
        raise InputError(
            f"the embeddings have {length} values, and the model's have {wanted}: they are another encoder's"
        )
    if stored.encoding is None:
        return
    for name in set(made_by) - {stored.encoder}:
        source = f"are from {name}" if name else "do not name their `encoder`"
        raise InputError(f"the embeddings {source}, and the model was fitted with {stored.encoder}: give the pictures")
    if stored.settings.method != "auto" and stored.encoding.finds_regions:
        raise InputError(f"the model needs the regions that {stored.encoder} finds, which embeddings lack")
