"""Finds the tokens that a text tower must compute for a short text, and writes them to features/encoders/tables/.

python -m scripts.tables.shortcut, with the `torch` extra. Calibrate siglip-words and siglip2-words afterwards.
A token matters by the attention that it gets, times how far its value differs from one word to the next.
"""

from typing import Any

import numpy as np
import torch
from transformers import AutoModel

from tagmine.features.encoders.settings import EncoderSettings
from tagmine.features.encoders.siglip_text import CONTEXT, END, TOWERS, Shortcut, TextTower

from .samples import words

COMPUTED = CONTEXT // 2
LONGEST = 6  # a text's own tokens. A longer one changes the padding too much


def sway(layer: Any, entering: torch.Tensor, attention: torch.Tensor) -> torch.Tensor:
    """Returns how far each token makes a layer's result differ between texts.

    `entering` is (texts, tokens, width), and `attention` is (texts, heads, queries, tokens).
    """
    values = layer.self_attn.v_proj(layer.layer_norm1(entering)).unflatten(2, (attention.shape[1], -1)).transpose(1, 2)
    return (attention.mean(2) * (values - values.mean(0)).norm(dim=3)).mean((0, 1)) / values.norm(dim=3).mean()


def measure(tower: TextTower) -> Shortcut:
    reader, source = tower.reader(EncoderSettings(precision="fp32")), tower.checkpoint
    model = AutoModel.from_pretrained(source.repository, revision=source.revision, attn_implementation="eager")
    model = model.text_model
    ids = np.array([reader.tokens(word) for word in words(tower)])
    is_own = ids != np.median(ids, axis=0)
    first = is_own.any(axis=0).argmax()
    end = first + LONGEST + (tower.padding != END)
    ids = ids[~is_own[:, end:].any(axis=1)]
    seen = model(torch.tensor(ids), output_attentions=True, output_hidden_states=True)
    entering, attentions = seen.hidden_states[:-1], [*seen.attentions[:-1], seen.attentions[-1][:, :, -1:]]
    importance = torch.stack([*map(sway, model.encoder.layers, entering, attentions, strict=True)]).sum(0).numpy()
    importance[first:end] = importance[-1] = np.inf
    is_computed = importance >= np.sort(importance)[-COMPUTED]
    means = [torch.nn.functional.layer_norm(x, x.shape[2:], eps=1e-6).mean(0).numpy() for x in entering]
    return Shortcut(is_computed, ids[0, ~is_computed], np.array(means, np.float16)[:, ~is_computed])


if __name__ == "__main__":
    with torch.no_grad():
        for tower in TOWERS.values():
            np.savez_compressed(tower.shortcut_file, **measure(tower)._asdict())
