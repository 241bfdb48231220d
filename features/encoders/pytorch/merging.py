"""Merges the tokens of a batch of pictures, as `features/encoders/merging.py` does for one picture on a CPU."""

import torch
from torch.nn import Buffer, Module, functional

from ..merging import SHARPNESS, Merge


class Merger(Module):
    def __init__(self, merge: Merge) -> None:
        super().__init__()
        self.keep, self.probe = merge.keep, Buffer(torch.tensor(merge.probe))

    def forward(self, tokens: torch.Tensor, sizes: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns (N, keep, width) tokens and their (N, 1, keep) sizes. Squared weights would overflow 16 bits."""
        x = tokens.float()
        normal = functional.layer_norm(x, x.shape[-1:], eps=1e-6)
        weights = sizes * (normal @ self.probe).exp()[:, None]
        cosines = normal @ normal.mT / len(self.probe)
        nearest = cosines.where(weights.mT > weights, -1).amax(1, keepdim=True)
        kept = ((1 - nearest) * weights**2).topk(self.keep).indices
        shares = (cosines.take_along_dim(kept.mT, 1) * SHARPNESS).softmax(1)
        blend = functional.normalize(shares * weights, 1, 2)
        merged = functional.normalize(blend @ x, dim=2) * (blend @ x.norm(dim=2, keepdim=True))
        return merged.to(tokens.dtype), sizes @ shares.mT
