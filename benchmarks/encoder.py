"""The encoders and the whole default job against `transformers` on eager PyTorch, on the same cores in one run.

To hold both sides to AVX2, set ONEDNN_MAX_CPU_ISA, OV_CPU_MAX_ISA and MKL_ENABLE_INSTRUCTIONS to AVX2, and
ATEN_CPU_CAPABILITY to avx2.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub.constants import HF_HOME
from PIL import Image
from rig.collection import make_collection
from rig.measure import HUB, TAGMINE, measure, stage_times

from tagmine.features.encoders import dinov2, siglip, siglip2
from tagmine.features.encoders.graphs import runtime
from tagmine.features.encoders.settings import EncoderSettings
from tagmine.model import encoders
from tagmine.store.images import unit
from tagmine.store.process import cores

MODULES = {"dinov2": dinov2, "siglip": siglip, "siglip2": siglip2}


def ask_peer(settings: EncoderSettings, photos: list[Path], **request: Any) -> dict[str, Any]:
    """The peer decodes each photo itself, and scales it to the size that tagmine chooses."""
    module = MODULES[settings.encoder]
    cut = module.patches(settings)
    request |= {
        "repository": module.CHECKPOINT.repository,
        "revision": module.CHECKPOINT.revision,
        "resampling": int(cut.resampling),
        "pictures": [(str(path), [n * cut.pixels for n in cut.grid(Image.open(path))[::-1]]) for path in photos],
    }
    command = [sys.executable, str(Path(__file__).parent / "peers/torch_encoder.py")]
    environment = os.environ | HUB | {"OMP_NUM_THREADS": str(cores())}
    done = subprocess.run(command, input=json.dumps(request).encode(), stdout=subprocess.PIPE, env=environment)
    done.check_returncode()
    return json.loads(done.stdout)


def encoder_rate(settings: EncoderSettings, files: list[bytes], seconds: float) -> float:
    """Images a second, decoding included."""
    encoder = encoders.load(encoders.resolve(settings), in_bulk=True)
    encoder.encode(files[:2])
    start = time.perf_counter()

    def work(_: int) -> int:
        count = 0
        while time.perf_counter() - start < seconds:
            count += len(encoder.encode(files[count % len(files) :][:4]).vectors)
        return count

    with ThreadPoolExecutor(cores()) as pool:
        return sum(pool.map(work, range(cores()))) / (time.perf_counter() - start)


def against(rate: float, peer: dict[str, float]) -> str:
    return f"{rate:.1f} images/s, " + ", ".join(f"{rate / theirs:.1f}x {kind}" for kind, theirs in peer.items())


def compare(name: str, photos: list[Path], options: argparse.Namespace) -> dict[str, float]:
    """Prints one encoder's figures, and returns PyTorch's rate in each precision."""
    equal, timed = EncoderSettings(name, 224), ["fp32", *["bf16"] * runtime.has_bf16()]
    peer = ask_peer(equal, photos, timed=timed, seconds=options.seconds)
    for kind in timed:
        print(f"{name}, PyTorch {kind}, 224 px, batch {peer[kind]['batch']}: {peer[kind]['rate']:.1f} images/s")
    files = [path.read_bytes() for path in photos]
    theirs, rates = np.array(peer["vectors"]), {kind: peer[kind]["rate"] for kind in timed}
    ours = encoders.load(encoders.resolve(equal)).encode(files).vectors[:, : theirs.shape[1]]
    cosines = np.sum(unit(ours) * unit(theirs), axis=1)
    print(f"{name}, cosine to transformers at 224 px: mean {cosines.mean():.4f}, least {cosines.min():.4f}")
    for size in [224, *options.sizes, None]:
        rate = encoder_rate(EncoderSettings(name, size), files, options.seconds)
        print(f"{name}, tagmine, {f'{size} px' if size else 'as by default'}: {against(rate, rates)}")
    return rates


def whole_job(scratch: Path, count: int, peer: dict[str, float]) -> None:
    """Times the command with no options, on a machine that has compiled the networks and read few of the words."""
    few, listed = (make_collection(scratch, size) for size in (8, count))
    with tempfile.TemporaryDirectory() as temporary:
        out, env = Path(temporary, "out"), os.environ | {"XDG_CACHE_HOME": temporary, "HF_HOME": HF_HOME}
        measure(TAGMINE, "run", few, "--out", out.with_name("warm-up"), env=env)
        measured = measure(TAGMINE, "run", listed, "--out", out, env=env)
        print(f"whole job, {count} photos: {measured}; {against(count / measured.seconds, peer)}\n  {stage_times(out)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path, help="keeps the photos")
    parser.add_argument("--count", type=int, default=5000, help="photos in the whole job; 0 leaves it out")
    parser.add_argument("--compared", type=int, default=32, help="photos whose vectors are compared")
    parser.add_argument("--seconds", type=float, default=3, help="length of each timing of a network")
    parser.add_argument("--encoders", nargs="+", choices=MODULES, default=[*MODULES])
    parser.add_argument("--sizes", nargs="*", type=int, default=[], metavar="PX", help="further image sizes to time")
    options = parser.parse_args()
    make_collection(options.scratch, options.compared)
    photos = [options.scratch / f"{number}.jpg" for number in range(options.compared)]
    for name in options.encoders:
        peer = compare(name, photos, options)
        if name == "siglip" and options.count:
            whole_job(options.scratch, options.count, peer)


if __name__ == "__main__":
    main()
