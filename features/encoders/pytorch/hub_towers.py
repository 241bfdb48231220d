"""Runs the picture and text towers of a model from the hub, as its publisher does."""

import functools
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
import transformers
from more_itertools import chunked
from PIL import Image
from torch.nn import Module

from ....store.errors import InputError
from ....store.images import unit
from ....store.process import cores
from .. import devices
from ..graphs import runtime
from ..hub_files import HubFiles
from ..hub_model import family
from ..settings import EncoderSettings
from ..text import prompt
from .batching import CPU_BATCH, Batcher, Build, Replica
from .cutters import Cutters
from .encoder import TorchEncoder
from .framing import Framing
from .loading import Standardise, load_model, reading

_TEXTS = 128  # that are padded to one length
_LOCAL: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}


class _Pictures(Module):
    """Gives the vector that is matched with text or else, in a model that has none, the class token."""

    def __init__(self, files: HubFiles, processor: Any, kind: torch.dtype) -> None:
        super().__init__()
        self.model, self.kind, self.has_text = _load(files, kind), kind, family(files).has_text
        if self.has_text:
            del self.model.text_model
        mean, deviation = (processor.image_mean, processor.image_std) if processor.do_normalize else (0, 1)
        scale = processor.rescale_factor if processor.do_rescale else 1
        self.standardise = Standardise(np.divide(scale, deviation), -np.divide(mean, deviation))

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        run = self.model.get_image_features if self.has_text else self.model
        output = run(pixel_values=self.standardise(pixels, self.kind).permute(0, 3, 1, 2), return_dict=True)
        pooled = output.get("image_embeds", output.get("pooler_output"))
        return output.last_hidden_state[:, 0] if pooled is None else pooled


class _Texts(Module):
    def __init__(self, files: HubFiles, kind: torch.dtype) -> None:
        super().__init__()
        self.model = _load(files, kind)
        del self.model.vision_model

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        """Needs no mask: SigLIP was trained without one, and CLIP's tokens never see the padding after them."""
        return self.model.get_text_features(input_ids=ids, return_dict=True).pooler_output


def _load(files: HubFiles, kind: torch.dtype) -> Any:
    name, config = family(files).model, files.config()
    if f"{name}WithProjection" in (config.get("architectures") or ()):
        name += "WithProjection"
    options = {"add_pooling_layer": False} if name == "ViTModel" else {}  # which few of them have weights for
    return load_model(name, files.weights()[0].parent, config, kind, **options)


def _batcher(build: Build, settings: EncoderSettings) -> Batcher:
    if gpus := devices.gpus(settings.device):
        return Batcher.on_gpus(build, gpus)
    if torch.get_num_threads() > cores():  # PyTorch ignores a container's limit
        torch.set_num_threads(cores())
    kind = torch.bfloat16 if settings.precision != "fp32" and runtime.has_bf16() else torch.float32
    return Batcher([Replica(build, "cpu", kind, CPU_BATCH)])


def picture_encoder(settings: EncoderSettings) -> TorchEncoder:
    files = HubFiles.of(settings)
    with reading(folder := files.preprocessing().parent):
        if files.config()["model_type"] == "dinov3_vit":  # its own processor takes the same steps, on torchvision
            processor = transformers.ViTImageProcessorPil.from_pretrained(folder, **_LOCAL)
        else:
            processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil", **_LOCAL)
        framing = _framing(processor, settings.image_size)
    batcher = _batcher(functools.partial(_Pictures, files, processor), settings)
    return TorchEncoder(framing.cut, batcher, Cutters() if devices.gpus(settings.device) else None)


def _framing(processor: Any, image_size: int | None) -> Framing:
    """Returns the publisher's framing. With `image_size`, the same part of a picture is shown at that size."""
    size = processor.size
    scaled = np.array(size.get("shortest_edge") or (size["width"], size["height"]))
    crop = processor.crop_size if processor.do_center_crop else None
    kept = np.array((crop["width"], crop["height"])) if crop else np.broadcast_to(scaled, 2)
    zoom = (image_size or kept.max()) / kept.max()
    scaled, kept = (np.round(each * zoom).astype(int).tolist() for each in (scaled, kept))
    return Framing(
        scaled if isinstance(scaled, int) else tuple(scaled), tuple(kept), Image.Resampling(processor.resample)
    )


class TextReader:
    """Holds a loaded text tower, which threads may share."""

    def __init__(self, settings: EncoderSettings) -> None:
        files, self._lock = HubFiles.of(settings), threading.RLock()
        with reading(folder := files.tokenizer()[0].parent):
            self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder, padding_side="right", **_LOCAL)
            config: Any = transformers.AutoConfig.from_pretrained(folder, **_LOCAL)
        if self._tokenizer.pad_token is None:
            raise InputError(f"the tokenizer in {folder} has no pad_token")
        self._context = config.text_config.max_position_embeddings
        self._padding = "max_length" if config.model_type == "siglip" else "longest"  # SigLIP reads its last token
        self._batcher = _batcher(functools.partial(_Texts, files), settings)

    def tokens(self, text: str) -> list[int]:
        return self._ids([text])[0].tolist()

    def vector(self, text: str) -> np.ndarray:
        return next(self.vectors([text]))

    def vectors(self, texts: Sequence[str]) -> Iterator[np.ndarray]:
        for chunk in chunked(texts, _TEXTS):
            with self._lock:  # or texts of different lengths could meet in one batch
                vectors = self._batcher.submit([self._ids(chunk)]).result()
            yield from unit(vectors)

    def _ids(self, texts: Sequence[str]) -> np.ndarray:
        how = {"padding": self._padding, "truncation": True, "max_length": self._context}
        with self._lock:
            return np.array(self._tokenizer(list(map(prompt, texts)), **how)["input_ids"], np.int64)
