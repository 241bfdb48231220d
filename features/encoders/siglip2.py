"""Encodes pictures with SigLIP 2 (Tschannen et al. 2025): SigLIP's network, trained on text in many languages."""

import functools

from PIL import Image

from . import siglip
from .checkpoint import Checkpoint
from .graphs.patches import PatchEncoder, Patches
from .settings import EncoderSettings
from .siglip import build

CHECKPOINT = Checkpoint(
    "siglip2",
    "google/siglip2-base-patch16-224",
    "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    "612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b",
)
IMAGE_SIZE = 224
SIZES = range(160, 513)

check = functools.partial(siglip.check, name="siglip2", sizes=SIZES)


def patches(settings: EncoderSettings) -> Patches:
    return Patches(16, round((settings.image_size or IMAGE_SIZE) / 16), resampling=Image.Resampling.BILINEAR)


def identity(settings: EncoderSettings) -> str:
    return f"{CHECKPOINT.identity(settings, 'siglip2')} {patches(settings).side * 16}px v1"


def load(settings: EncoderSettings, batch: int = 1) -> PatchEncoder:
    cut = patches(settings)
    builder = functools.partial(build, cut)
    return PatchEncoder(cut, CHECKPOINT.network(settings, "siglip2", identity(settings), builder, batch))
