"""Defines the command `demo`."""

import argparse
import dataclasses
import os
import shlex
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..store.errors import InputError
from .options import add_settings, settings_of

_REFERENCE, _TARGETS = 400, 200
_QUERY = "sea"


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("demo", help="try everything on synthetic scenes")
    parser.add_argument("--out", default="demo", help="a local folder (default: %(default)s)")
    add_settings(parser, ["encoding"])
    parser.set_defaults(handle=_demo)


def _demo(arguments: argparse.Namespace) -> None:
    from ..evaluation.evaluate import evaluate
    from ..evaluation.scenes import write_scenes
    from ..index.keywords import KeywordIndex
    from ..store import files
    from ..store.snapshot import find_snapshot
    from ..store.upkeep.ownership import claim
    from ..web.report import write_report
    from .progress import show_progress
    from .querying import show
    from .scoring import describe
    from .summary import summary

    if not files.is_local(arguments.out):
        raise InputError(f"the demo needs a local folder, not {arguments.out}")
    out = files.absolute(arguments.out)
    scenes, earlier = Path(out, "scenes"), find_snapshot(out)
    mark, reference = scenes / "SYNTHETIC.txt", scenes / "reference.csv"
    other_run = earlier and not earlier.manifest["inputs"]["reference"].endswith("scenes/reference.csv")
    if other_run or ((earlier or scenes.exists()) and not mark.exists()):
        raise InputError(f"{arguments.out} holds work that the demo would replace: give another --out")
    settings, beam_args = settings_of(arguments)
    settings = dataclasses.replace(settings, fetching=dataclasses.replace(settings.fetching, allow_private_hosts=True))
    claim(out)
    files.write_bytes(str(mark), b"`tagmine demo` drew these scenes, and made up their tags and owners.\n")

    print(f"Drawing {_REFERENCE} synthetic scenes with noisy tags, and {_TARGETS} with none.", flush=True)
    try:
        with _serving(scenes) as url, show_progress() as progress:
            write_scenes(scenes, _REFERENCE, _TARGETS, url)
            print(f"Running the job on them, served at {url} with some dead links.\n", flush=True)
            from ..pipelines.job import run

            targets = scenes / "targets.csv"
            snapshot = run(
                reference, targets=targets, out=out, settings=settings, beam_args=beam_args, progress=progress
            )
    finally:  # the URLs die with the server, and paths let the scenes be tried with other options
        write_scenes(scenes, _REFERENCE, _TARGETS)
    print(summary(snapshot.manifest, arguments.out))

    print(f"\n$ tagmine query {shlex.quote(arguments.out)} {_QUERY} --top 5")
    show(KeywordIndex(snapshot).search(_QUERY, top=5), "score", False, "no image matches")
    print(f"\n$ {shlex.join(['tagmine', 'evaluate', arguments.out, '--truth', f'{arguments.out}/scenes/truth.csv'])}")
    print(describe(evaluate(out, scenes / "truth.csv")))
    print("The scenes are synthetic, so these figures say nothing about photos.")
    print(f"\nOpen the report: {write_report(out)}")


@contextmanager
def _serving(folder: Path) -> Iterator[str]:
    from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

    class Handler(SimpleHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def log_message(self, format: str, *args: Any) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

        def handle_error(self, request: Any, client_address: Any) -> None:
            pass  # the crawler hangs up on what it does not want

    os.environ["no_proxy"] = ",".join(filter(None, [os.getenv("no_proxy") or os.getenv("NO_PROXY"), "127.0.0.1"]))
    with Server(("127.0.0.1", 0), lambda *given: Handler(*given, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
