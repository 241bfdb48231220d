"""`transformers` on PyTorch, which benchmarks/encoder.py and the tests run in a process of its own.

Reads a JSON request on standard input and prints a JSON answer.
"""

import json
import sys
import time
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

KINDS = {"fp32": torch.float32, "bf16": torch.bfloat16}
STANDARDISATION = {
    "clip_vision_model": ((0.481, 0.458, 0.408), (0.269, 0.261, 0.276)),
    "dinov2": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    "siglip": (0.5, 0.5),
}


def pixels(model: Any, path: Any, size: tuple[int, int], resampling: int) -> torch.Tensor:
    mean, deviation = STANDARDISATION[model.config.model_type]
    colours = np.asarray(Image.open(path).convert("RGB").resize(size, resampling)) / 255
    return torch.tensor((colours - mean) / deviation, dtype=model.dtype).permute(2, 0, 1)[None].contiguous()


def embed(model: Any, batch: torch.Tensor) -> torch.Tensor:
    if model.config.model_type == "siglip":
        return model.vision_model(batch, interpolate_pos_encoding=batch.shape[2:] != (224, 224)).pooler_output
    return model(batch).pooler_output


def best_rate(model: Any, picture: torch.Tensor, seconds: float) -> dict[str, float]:
    """Images a second of the network alone, at the best batch size that the time allows."""
    rates = {}
    embed(model, picture)
    for size in (1, 4, 16, 32):
        batch = picture.repeat(size, 1, 1, 1)
        start, count = time.perf_counter(), 0
        while time.perf_counter() - start < seconds:
            count += len(embed(model, batch))
        rates[size] = count / (time.perf_counter() - start)
        if size * 4 / rates[size] > 3 * seconds:
            break
    best = max(rates, key=rates.__getitem__)
    return {"rate": rates[best], "batch": best}


@torch.inference_mode()
def answer(request: dict[str, Any]) -> dict[str, Any]:
    model = transformers.AutoModel.from_pretrained(request["repository"], revision=request["revision"]).eval()
    pictures = [pixels(model, path, tuple(size), request["resampling"]) for path, size in request["pictures"]]
    result = {"vectors": [embed(model, picture)[0].tolist() for picture in pictures]}
    if texts := request.get("texts"):
        tokenizer = transformers.AutoTokenizer.from_pretrained(request["repository"], revision=request["revision"])
        result["token_ids"] = ids = tokenizer(texts, padding="max_length", max_length=64)["input_ids"]
        result["text"] = model.text_model(torch.tensor(ids)).pooler_output.tolist()
    for name in request.get("timed", []):
        result[name] = best_rate(
            model.to(KINDS[name]),
            pixels(model, request["pictures"][0][0], (224, 224), request["resampling"]),
            request["seconds"],
        )
    return result


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    print(json.dumps(answer(json.load(sys.stdin))))
