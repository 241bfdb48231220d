"""Runs the `tagmine` command. Each command imports what it needs only when it runs, so `--help` is instant."""

import argparse
import contextlib
import json
import logging
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from ..features.encoders import downloads
from ..store.errors import InputError, RunError
from . import collecting, comparing, demo, exporting, inspecting, jobs, querying, scoring, searching, serving
from .options import Parser
from .terminal import note, printable


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version  # too slow an import for every command

        print("tagmine", version("tagmine"))
        parser.exit()


def make_parser() -> Parser:
    parser = Parser(prog="tagmine", description="Make web images searchable by keyword, from noisy tags and captions.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (jobs, querying, searching, serving, exporting, comparing, inspecting, scoring, collecting, demo):
        module.add_commands(commands)
    return parser


def execute(argv: Sequence[str]) -> None:
    parser = make_parser()
    arguments, unknown = parser.parse_known_args(argv)
    if unknown and "extra" not in arguments:
        parser.error(f"unknown option or argument {unknown[0]}")
    arguments.extra = unknown
    with downloads.reported_to(note):
        arguments.handle(arguments)


def main() -> None:
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # FAISS's idle threads would spin, on cores that others need
    if os.environ.get("TAGMINE_DEBUG"):
        return execute(sys.argv[1:])
    logging.disable()
    warnings.simplefilter("ignore")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    try:
        execute(sys.argv[1:])
        sys.stdout.flush()
        os._exit(0)  # all is written; unloading Beam would take a quarter of a second
    except InputError as error:
        _stop(2, str(error))
    except RunError as error:
        _stop(1, str(error))
    except KeyboardInterrupt:
        _stop(130, "interrupted; the same command carries on from here")
    except BrokenPipeError:  # as in `tagmine inspect --rows LIST | head`
        os._exit(0)
    except Exception as error:
        _stop(1, f"{type(error).__name__}: {error} (TAGMINE_DEBUG=1 shows where)")


def _stop(status: int, message: str) -> None:
    note(f"tagmine: {printable(message)}")
    with contextlib.suppress(OSError):
        if "--json" in sys.argv and sys.argv[1] in jobs.COMMANDS:
            print(json.dumps({"event": "error", "status": status, "message": message}))
        sys.stdout.flush()
    os._exit(status)  # without waiting for tasks that are still running: every file is written whole or not at all
