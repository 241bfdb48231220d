"""`transformers` in half precision behind a DataLoader, from JPEG bytes in memory. benchmarks/gpu.py runs it.

Reads a JSON request on standard input, tries several loaders, and prints the fastest as JSON.
"""

import io
import itertools
import json
import sys
import time
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image


class Photos(torch.utils.data.Dataset):
    def __init__(self, files: list[bytes], processor: Any, count: int) -> None:
        self.files, self.processor, self.count = files, processor, count

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, number: int) -> torch.Tensor:
        """Returns bytes, which cost the loader a quarter of what floats do. The device standardises them."""
        photo = Image.open(io.BytesIO(self.files[number % len(self.files)])).convert("RGB")
        return self.processor(photo, do_rescale=False, do_normalize=False, return_tensors="pt")["pixel_values"][
            0
        ].byte()


@torch.inference_mode()
def fastest(request: dict[str, Any]) -> dict[str, Any]:
    source, device = {name: request[name] for name in ("pretrained_model_name_or_path", "revision")}, request["device"]
    model = transformers.AutoModel.from_pretrained(**source, dtype=torch.float16, attn_implementation="sdpa")
    tower = getattr(model, "vision_model", model).to(device).eval()
    processor = transformers.AutoImageProcessor.from_pretrained(**source)
    colours = (processor.image_mean, processor.image_std)
    mean, deviation = (255 * torch.tensor(each, device=device).half()[:, None, None] for each in colours)
    photos = Photos([Path(path).read_bytes() for path in request["paths"]], processor, request["count"])
    tried = []
    for workers, batch in itertools.product(request["workers"], request["batches"]):
        how = {"num_workers": workers, "pin_memory": device != "cpu", "persistent_workers": True, "prefetch_factor": 4}
        loader = torch.utils.data.DataLoader(photos, batch, **how)
        for _ in range(2):  # the first pass starts the workers and warms the device
            start = time.perf_counter()
            batches = ((pixels.to(device, non_blocking=True) - mean) / deviation for pixels in loader)
            torch.cat([tower(pixels).pooler_output for pixels in batches]).cpu()
        tried.append({"rate": len(photos) / (time.perf_counter() - start), "workers": workers, "batch": batch})
    return max(tried, key=lambda each: each["rate"]) | {"processor": type(processor).__name__}


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    print(json.dumps(fastest(json.load(sys.stdin))))
