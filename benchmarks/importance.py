"""Fit the probes that tell which of SigLIP's tokens matter, and write them to features/encoders/.

python benchmarks/importance.py, with the `torch` extra. A token's importance is the length of the gradient, at that
token, of the picture's match with a random mix of everyday words.
"""

import io

import numpy as np
import torch
from calibrate import pictures
from more_itertools import chunked
from PIL import Image
from transformers import SiglipVisionModel

from tagmine.features.encoders import siglip, siglip_text

MIXES = 2  # of words, for each picture
PENALTY = 0.01  # of the ridge regression, for features with a variance of one


def observe(model: SiglipVisionModel, files: list[bytes], words: torch.Tensor) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each merge, the normalised tokens and the logarithms of their importance, centred within each picture."""
    tokens: list[torch.Tensor] = []
    layers = next(module for module in model.modules() if isinstance(module, torch.nn.ModuleList))
    hooks = [layers[n].layer_norm2.register_forward_pre_hook(lambda _, x: tokens.append(x[0])) for n in siglip.KEPT]
    size = (siglip.TRAINED_SIZE,) * 2
    pixels = np.stack([Image.open(io.BytesIO(file)).convert("RGB").resize(size) for file in files]) / 127.5 - 1
    batch = torch.tensor(pixels, dtype=torch.float32).permute(0, 3, 1, 2).requires_grad_()
    vectors = torch.nn.functional.normalize(model(batch).pooler_output)
    for hook in hooks:
        hook.remove()
    matches = [(vectors * (torch.randn(len(files), len(words)) @ words)).sum() for _ in range(MIXES)]
    gradients = [torch.autograd.grad(match, tokens, retain_graph=True) for match in matches]
    seen = []
    for x, *own in zip(tokens, *gradients, strict=True):
        importance = (torch.cat(own, 2).norm(dim=2) * x.std(2)).log()
        pair = (torch.nn.functional.layer_norm(x, x.shape[2:]), importance)
        seen.append(tuple((part - part.mean(1, keepdim=True)).flatten(0, 1).detach().numpy() for part in pair))
    return seen


def main() -> None:
    torch.manual_seed(0)
    model = SiglipVisionModel.from_pretrained(siglip.CHECKPOINT.repository, revision=siglip.CHECKPOINT.revision)
    words = torch.tensor(np.load(siglip_text.TOWERS["siglip"].everyday_file)["vectors"]).float()
    model, words = model.eval().requires_grad_(False), words - words.mean(0)
    seen = [observe(model, batch, words) for batch in chunked(pictures(100), 4)]
    probes = {}
    for layer, pairs in zip(siglip.KEPT, zip(*seen, strict=True), strict=True):
        x, y = map(np.concatenate, zip(*pairs, strict=True))
        probe = np.linalg.solve(x.T @ x / len(x) + PENALTY * x.var() * np.eye(x.shape[1]), x.T @ y / len(x))
        print(f"layer {layer}: the probe explains {1 - (x @ probe - y).var() / y.var():.0%} of the variance")
        probes[str(layer)] = probe.astype(np.float32)
    np.savez_compressed(siglip.PROBES, allow_pickle=False, **probes)


if __name__ == "__main__":
    main()
