"""Encoding on one GPU from 500 px JPEG bytes, against `transformers` in half precision behind a tuned DataLoader.

Needs the torch extra. With `--device cpu` and a few `--photos`, the same code runs on the processor, as a check.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from more_itertools import chunked
from rig.measure import HUB, TAGMINE, manifest, measure, stage_times
from rig.photos import make_photos

from tagmine.features.encoders import devices
from tagmine.features.encoders.encoder import Encoder
from tagmine.features.encoders.settings import EncoderSettings
from tagmine.model import encoders
from tagmine.pipelines.stages.ingest.encode import GPU_FILES
from tagmine.store.images import unit
from tagmine.store.process import cores


def rate(encoder: Encoder, files: list[bytes]) -> float:
    """Images a second, from a thread for each core, in the calls that the job makes."""
    with ThreadPoolExecutor(cores()) as threads:
        for _ in range(2):  # the first pass starts the helper processes and warms the device
            start = time.perf_counter()
            list(threads.map(encoder.encode, chunked(files, GPU_FILES)))
    return len(files) / (time.perf_counter() - start)


def peer(checkpoint: Any, paths: list[Path], count: int, device: str) -> dict[str, Any]:
    request = {
        "pretrained_model_name_or_path": checkpoint.repository,
        "revision": checkpoint.revision,
        "paths": list(map(str, paths)),
        "count": count,
        "device": device,
        "workers": [1] if device == "cpu" else sorted({max(cores() - 2, 1), cores()}),
        "batches": [count] if device == "cpu" else [64, 128, 256],
    }
    command = [sys.executable, str(Path(__file__).parent / "peers/torch_loader.py")]
    return json.loads(subprocess.check_output(command, input=json.dumps(request).encode(), env=os.environ | HUB))


def compare(name: str, paths: list[Path], count: int, device: str) -> None:
    from tagmine.features.encoders.pytorch import built_in

    files, module = [path.read_bytes() for path in paths], built_in.NETWORKS[name][0]
    theirs = peer(module.CHECKPOINT, paths, count, device)
    print(
        "transformers at 224 px: {rate:,.1f} images/s ({workers} workers, batch {batch}, {processor})".format(**theirs)
    )
    for size in (None, 224):
        settings = encoders.resolve(EncoderSettings(name, size, device="cpu"))
        encoder = built_in.load(name, settings, [device])
        ours = rate(encoder, [files[number % len(files)] for number in range(count)])
        on_gpu, on_cpu = (unit(each.encode(files[:64]).vectors) for each in (encoder, encoders.load(settings)))
        cosines = (on_gpu * on_cpu).sum(axis=1)
        print(f"{encoders.identity(settings)}: {ours:,.1f} images/s, {ours / theirs['rate']:.2f} times as fast")
        print(f"  cosine to the CPU's vectors: mean {cosines.mean():.4f}, least {cosines.min():.4f}")


def whole_job(listed: Path, out: Path, count: int, options: argparse.Namespace) -> None:
    shutil.rmtree(out, ignore_errors=True)
    took = measure(TAGMINE, "run", listed, "--out", out, "--encoder", options.encoder, "--device", options.device)
    encoding = count / manifest(out)["timings"]["Encoding"]
    print(f"whole job: {count / took.seconds:,.1f} images/s ({took}); encoding, with loading, {encoding:,.1f}")
    print(f"  {stage_times(out)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path, help="keeps the photos and the job's output")
    parser.add_argument("--encoder", choices=["siglip", "siglip2", "dinov2"], default="siglip")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--photos", type=int, default=65_536, metavar="N")
    options = parser.parse_args()
    os.environ.setdefault("CUDA_VISIBLE_DEVICES", "0")
    if options.device == "cuda" and not devices.gpus("auto"):
        return print(f"skipped: {devices.unused_gpu() or 'this machine has no NVIDIA GPU'}")
    import torch

    print(f"{torch.cuda.get_device_name() if options.device == 'cuda' else 'No GPU'}, {cores()} cores")
    listed = make_photos(options.scratch / "photos", options.photos)
    paths = [listed.with_name(f"{number}.jpg") for number in range(min(options.photos, 2048))]
    compare(options.encoder, paths, options.photos, options.device)
    whole_job(listed, options.scratch / "out", options.photos, options)


if __name__ == "__main__":
    main()
