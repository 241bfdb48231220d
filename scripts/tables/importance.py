"""Fit the probe that tells which of SigLIP's tokens matter, and write it to features/encoders/tables/.

python -m scripts.tables.importance, with the `torch` extra. A token's importance is the length of the gradient, at that
token, of the picture's match with a random mix of everyday words.
"""

import numpy as np
import torch
from more_itertools import chunked

from tagmine.features.encoders import siglip, siglip_text
from tagmine.features.encoders.pytorch.built_in import Siglip
from tagmine.features.encoders.pytorch.cutters import cut_here
from tagmine.features.encoders.settings import EncoderSettings

from .samples import pictures

CUT = siglip.patches(EncoderSettings())
MIXES = 3  # of words, for each picture
PENALTY = 0.01  # of the ridge regression, as a share of the tokens' variance


def observe(model: Siglip, files: list[bytes], words: torch.Tensor) -> list[np.ndarray]:
    """Returns the normalised tokens and the logarithms of their importance, both centred within each picture."""
    seen: list[torch.Tensor] = []
    norm = model.layers[siglip.MERGE_LAYER].layer_norm2
    with norm.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].requires_grad_())):
        vectors = torch.nn.functional.normalize(model(*map(torch.from_numpy, cut_here(CUT.cut, files))))
    (x,), mixes = seen, (torch.randn(len(files), len(words)) @ words for _ in range(MIXES))
    gradients = [torch.autograd.grad((vectors * mix).sum(), x, retain_graph=True)[0] for mix in mixes]
    parts = torch.nn.functional.layer_norm(x, x.shape[2:]), (torch.cat(gradients, 2).norm(dim=2) * x.std(2)).log()
    return [(part - part.mean(1, keepdim=True)).flatten(0, 1).detach().numpy() for part in parts]


def main() -> None:
    torch.manual_seed(0)
    model = Siglip(CUT, siglip.CHECKPOINT.file(EncoderSettings()), torch.float32).eval().requires_grad_(False)
    words = torch.tensor(np.load(siglip_text.TOWERS["siglip"].everyday_file)["vectors"]).float()
    seen = [observe(model, batch, words - words.mean(0)) for batch in chunked(pictures(100), 4)]
    x, y = map(np.concatenate, zip(*seen, strict=True))
    probe = np.linalg.solve(x.T @ x / len(x) + PENALTY * x.var() * np.eye(x.shape[1]), x.T @ y / len(x))
    print(f"the probe explains {1 - (x @ probe - y).var() / y.var():.0%} of the variance")
    np.save(siglip.PROBE, probe.astype(np.float32))


if __name__ == "__main__":
    main()
