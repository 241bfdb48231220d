"""Pictures and tiny networks for the encoders' tests."""

import io

import numpy as np
from PIL import Image
from safetensors.numpy import save_file

from tagmine.features.encoders.settings import EncoderSettings
from tagmine.model import encoders

WIDTH = 128


def png(pixels):
    stream = io.BytesIO()
    Image.fromarray(np.asarray(pixels, np.uint8)).save(stream, "PNG")
    return stream.getvalue()


def noise(seed, height=42, width=42):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def encode(files, encoder="dinov2", *arguments, **options):
    return encoders.load(encoders.resolve(EncoderSettings(encoder, *arguments, **options))).encode(files).vectors


def identity(encoder="dinov2", *arguments, **options):
    return encoders.identity(encoders.resolve(EncoderSettings(encoder, *arguments, **options)))


def tiny_dinov2(folder, seed=0):
    """Random weights under the published names, with two layers and a 3 x 3 grid of positions."""
    rng = np.random.default_rng(seed)
    shapes = {"embeddings.cls_token": (1, 1, WIDTH), "embeddings.position_embeddings": (1, 10, WIDTH)}
    layers = {"embeddings.patch_embeddings.projection": (WIDTH, 3, 14, 14), "layernorm": (WIDTH,)}
    for stem in ("encoder.layer.0", "encoder.layer.1"):
        square = ["attention.output.dense", *(f"attention.attention.{name}" for name in ("query", "key", "value"))]
        layers |= {f"{stem}.{name}": (WIDTH, WIDTH) for name in square}
        layers |= {f"{stem}.mlp.fc1": (2 * WIDTH, WIDTH), f"{stem}.mlp.fc2": (WIDTH, 2 * WIDTH)}
        layers |= {f"{stem}.norm{number}": (WIDTH,) for number in (1, 2)}
        shapes |= {f"{stem}.layer_scale{number}.lambda1": (WIDTH,) for number in (1, 2)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    weights = {
        name: (rng.normal(size=shape) * (1 if len(shape) in (1, 3) else 0.05)).astype(np.float32)
        for name, shape in shapes.items()
    }
    folder.mkdir(parents=True, exist_ok=True)
    save_file(weights, folder / "model.safetensors")
    return weights
