"""Defines the command `serve`."""

import argparse
from typing import Any

from .terminal import printable


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("serve", help="browse, search and correct the whole index in a browser")
    parser.add_argument("out", metavar="OUT")
    parser.add_argument(
        "--port", type=int, metavar="N", help="listen here; 0 takes any free port (default: 8765 if free)"
    )
    parser.add_argument(
        "--corrections", metavar="FILE", help="keep marks here (default: the last run's file, or OUT/corrections.csv)"
    )
    parser.set_defaults(handle=_serve)


def _serve(arguments: argparse.Namespace) -> None:
    from ..web.server import serve

    def announce(url: str) -> None:
        print(f"Serving {printable(arguments.out)}, until Ctrl-C, at {url}", flush=True)

    serve(arguments.out, arguments.port, arguments.corrections, announce)
