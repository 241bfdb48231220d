"""The peer's encoding step: ViT-B/32, as in clip-retrieval. Its weights are random, so only its time counts.

python torch_embed.py FOLDER COUNT fp32|bf16. Encodes img2dataset's output in FOLDER/fetched, in the order of
FOLDER/urls.csv; the first COUNT images are the reference.
"""

import io
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import torch
import transformers
from PIL import Image
from torch_encoder import KINDS, pixels

BATCH = 32


@torch.inference_mode()
def main(folder: Path, count: int, kind: torch.dtype) -> None:
    tables = [pq.read_table(path, columns=["url", "jpg"]).to_pydict() for path in folder.glob("fetched/*.parquet")]
    fetched = {url: data for table in tables for url, data in zip(table["url"], table["jpg"], strict=True)}
    files = [io.BytesIO(fetched[url]) for url in (folder / "urls.csv").read_text().split()[1:]]
    model = transformers.CLIPVisionModelWithProjection(transformers.CLIPVisionConfig()).eval().to(kind)
    batches = (
        torch.cat([pixels(model, file, (224, 224), Image.Resampling.BICUBIC) for file in files[start : start + BATCH]])
        for start in range(0, len(files), BATCH)
    )
    vectors = torch.nn.functional.normalize(torch.cat([model(batch).image_embeds for batch in batches]).float()).numpy()
    (folder / "reference").mkdir(exist_ok=True)
    np.save(folder / "reference/0.npy", vectors[:count])
    np.save(folder / "targets.npy", vectors[count:])


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), KINDS[sys.argv[3]])
