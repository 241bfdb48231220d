"""The encoders and the whole default job against `transformers` on eager PyTorch, on the same cores in one run."""

import argparse
import json
import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from measure import TAGMINE
from photos import make_photos
from PIL import Image

from tagmine.features.encoders import dinov2, siglip, siglip2
from tagmine.features.encoders.settings import EncoderSettings
from tagmine.model import encoders
from tagmine.store.images import unit
from tagmine.store.process import cores

MODULES = {"dinov2": dinov2, "siglip": siglip, "siglip2": siglip2}


def ask_peer(python: str, settings: EncoderSettings, photos: list[Path], **request: Any) -> dict[str, Any]:
    """The peer decodes each photo itself, and scales it to the size that tagmine chooses."""
    module = MODULES[settings.encoder]
    cut = module.patches(settings)
    request |= {
        "repository": module.CHECKPOINT.repository,
        "revision": module.CHECKPOINT.revision,
        "resampling": int(cut.resampling),
        "pictures": [(str(path), [n * cut.pixels for n in cut.grid(Image.open(path))[::-1]]) for path in photos],
    }
    command = [python, str(Path(__file__).parent / "peers/torch_encoder.py")]
    environment = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1", "OMP_NUM_THREADS": str(cores())}
    done = subprocess.run(command, input=json.dumps(request).encode(), stdout=subprocess.PIPE, env=environment)
    done.check_returncode()
    return json.loads(done.stdout)


def encoder_rate(settings: EncoderSettings, files: list[bytes], seconds: float, threads: int) -> float:
    """Images a second, decoding included."""
    encoder = encoders.load(encoders.resolve(settings))
    encoder.encode(files[:2])
    start = time.perf_counter()

    def work(_: int) -> int:
        count = 0
        while time.perf_counter() - start < seconds:
            count += len(encoder.encode(files[count % len(files) :][:4]).vectors)
        return count

    with ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(work, range(threads))) / (time.perf_counter() - start)


def compare(name: str, photos: list[Path], options: argparse.Namespace) -> float:
    """Print one encoder's figures, and return the rate of PyTorch fp32."""
    equal = EncoderSettings(name, 224)
    timed = ["fp32", "bf16"] if name == "dinov2" else ["fp32"]
    peer = ask_peer(options.torch, equal, photos, timed=timed, seconds=options.seconds)
    for kind in timed:
        print(f"{name}, PyTorch {kind}, 224 px, batch {peer[kind]['batch']}: {peer[kind]['rate']:.1f} images/s")
    files = [path.read_bytes() for path in photos]
    theirs = np.array(peer["vectors"])
    ours = encoders.load(encoders.resolve(equal)).encode(files).vectors[:, : theirs.shape[1]]
    cosines = np.sum(unit(ours) * unit(theirs), axis=1)
    print(f"{name}, cosine to transformers at 224 px: mean {cosines.mean():.4f}, least {cosines.min():.4f}")
    for size in sorted({224, MODULES[name].IMAGE_SIZE, *options.sizes}, reverse=True):
        settings = encoders.resolve(EncoderSettings(name, size))
        rate = encoder_rate(settings, files, options.seconds, cores())
        ratios = ", ".join(f"{rate / peer[kind]['rate']:.1f}x {kind}" for kind in timed)
        print(f"{name}, tagmine {settings.precision}, {size} px: {rate:.1f} images/s, {ratios}")
    return peer["fp32"]["rate"]


def job_rate(manifest: Path, count: int, *arguments: str) -> float:
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        command = [TAGMINE, "run", manifest, "--out", out, "--encoder", "dinov2", *arguments]
        subprocess.run(command, check=True, capture_output=True)
        return count / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch", required=True, metavar="PYTHON", help="an interpreter with torch and transformers")
    parser.add_argument("--count", type=int, default=2000, help="photos in the whole job; 0 leaves it out")
    parser.add_argument("--compared", type=int, default=32, help="photos whose vectors are compared")
    parser.add_argument("--seconds", type=float, default=3, help="length of each timing of a network")
    parser.add_argument("--encoders", nargs="+", choices=MODULES, default=[*MODULES])
    parser.add_argument("--sizes", nargs="*", type=int, default=[], metavar="PX", help="further image sizes to time")
    parser.add_argument("--photos", type=Path, help="keep the photos in this folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.photos or Path(temporary)
        make_photos(folder, options.compared)
        photos = [folder / f"{number}.jpg" for number in range(options.compared)]
        peer = {name: compare(name, photos, options) for name in options.encoders}
        if "dinov2" not in peer:
            return
        files = [path.read_bytes() for path in photos]
        one, every = (encoder_rate(EncoderSettings("dinov2"), files, options.seconds, n) for n in (1, cores()))
        print(f"dinov2, {cores()} calling threads against one: {every / one:.2f}x")
        for size in [None, *options.sizes] if options.count else []:
            arguments = ["--image-size", str(size)] if size else []
            rate = job_rate(make_photos(folder, options.count), options.count, *arguments)
            print(f"whole job, {options.count} photos", *arguments, end=": ")
            print(f"{rate:.1f} images/s, {rate / peer['dinov2']:.1f}x PyTorch fp32's DINOv2 alone")


if __name__ == "__main__":
    main()
