"""Merges the tokens of a batch of pictures, as `graphs/merging.py` does for one picture on a CPU."""

import torch
from torch.nn import Buffer, Module, functional

from ..graphs.merging import SHARPNESS, Merge


class Merger(Module):
    def __init__(self, merge: Merge) -> None:
        super().__init__()
        self.layer, self.keep, self.probe = merge.layer, merge.keep, Buffer(torch.tensor(merge.probe))

    def forward(self, tokens: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns (N, keep, width) tokens, and a (N, 1, 1, keep) mask that is added to the logits of attention."""
        x = tokens.float()  # squared weights could overflow 16 bits
        normal = functional.layer_norm(x, x.shape[-1:], eps=1e-6)
        weights = (normal @ self.probe).exp()[:, None]
        cosines = normal @ normal.mT / len(self.probe)
        nearest = cosines.where(weights.mT > weights, -1).amax(1, keepdim=True)
        kept = ((1 - nearest) * weights**2).topk(self.keep).indices
        shares = (cosines.take_along_dim(kept.mT, 1) * SHARPNESS).softmax(1)
        blend = functional.normalize(shares * weights, 1, 2)
        merged = functional.normalize(blend @ x, dim=2) * (blend @ x.norm(dim=2, keepdim=True))
        return merged.to(tokens.dtype), shares.sum(2).log().to(tokens.dtype)[:, None, None]
