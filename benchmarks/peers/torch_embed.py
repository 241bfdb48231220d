"""The peer's encoding step, run in an interpreter that has torch, transformers and pyarrow.

python torch_embed.py FOLDER COUNT REVISION. Encodes img2dataset's output in FOLDER/fetched, in the order of
FOLDER/urls.csv; the first COUNT images are the reference.
"""

import io
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import torch
import transformers
from torch_encoder import embed, pixels

HAS_BF16 = torch.cpu._is_avx512_bf16_supported()  # then it is much the fastest, and elsewhere much the slowest
BATCH = 16 if HAS_BF16 else 4


@torch.inference_mode()
def main(folder: Path, count: int, revision: str) -> None:
    tables = [pq.read_table(path, columns=["url", "jpg"]).to_pydict() for path in folder.glob("fetched/*.parquet")]
    fetched = {url: data for table in tables for url, data in zip(table["url"], table["jpg"], strict=True)}
    files = [io.BytesIO(fetched[url]) for url in (folder / "urls.csv").read_text().split()[1:]]
    model = transformers.AutoModel.from_pretrained("facebook/dinov2-small", revision=revision).eval()
    model = model.bfloat16() if HAS_BF16 else model
    batches = (files[start : start + BATCH] for start in range(0, len(files), BATCH))
    vectors = torch.cat(
        [embed(model, torch.cat([pixels(model, file, (224, 224)) for file in batch])) for batch in batches]
    )
    vectors = torch.nn.functional.normalize(vectors.float()).numpy()
    (folder / "reference").mkdir()
    np.save(folder / "reference/0.npy", vectors[:count])
    np.save(folder / "targets.npy", vectors[count:])


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
