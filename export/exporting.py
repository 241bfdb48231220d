"""Implements `export`. It does not import Beam."""

import os
import shlex
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from ..store import files
from ..store.errors import InputError, RunError
from ..store.snapshot import open_snapshot
from ..store.upkeep.ownership import ENTRIES
from ..store.work import Work
from .datasets import write_csv, write_files, write_webdataset
from .folder import Folder, locked
from .outcome import Exported
from .selection import Selection
from .sidecars import write_sidecars

_DATASETS = {"files": write_files, "webdataset": write_webdataset, "csv": write_csv}


def export(
    out: str | os.PathLike[str],
    words: str | Sequence[str] = (),
    *,
    to: str | os.PathLike[str],
    format: str,
    min_score: float | None = None,
    dedupe: bool = False,
    short_names: bool = False,
) -> Exported:
    """Writes the images that have all of the words, or without words every target, into the local folder `to`.

    `format` is "files", "webdataset", "csv" or "xmp". Raises `InputError` or `RunError`.
    """
    words = [words] if isinstance(words, str) else list(words)
    if format not in (*_DATASETS, "xmp"):
        raise InputError(f"unknown format {format!r}: use {', '.join(_DATASETS)} or xmp")
    if short_names and format != "xmp":
        raise InputError("--short-names is for --format xmp")
    snapshot = open_snapshot(out).last_run()
    path = _destination(to, snapshot.out)
    try:
        with closing(Selection(snapshot, words, min_score, dedupe)) as selection, locked(path):
            if format == "xmp":
                return write_sidecars(selection, snapshot, path, short_names=short_names)
            with closing(Folder(path, shlex.join([snapshot.out, *words, "--format", format]))) as folder:
                outcome = _DATASETS[format](selection, folder, Work(snapshot.out))
                folder.finish()
                return outcome
    except OSError as error:
        raise RunError(f"cannot finish the export to {path}: {error}") from error
    except sqlite3.OperationalError as error:
        raise RunError(f"cannot use a temporary file, which TMPDIR can put on another disk: {error}") from error


def _destination(to: str | os.PathLike[str], out: str) -> Path:
    if not os.fspath(to) or not files.is_local(location := files.absolute(to)):
        raise InputError(f"--to must be a local folder, not {os.fspath(to)!r}")
    if (path := Path(location)).exists() and not path.is_dir():
        raise InputError(f"--to must be a folder, and {path} is a file")
    if any(path.resolve().is_relative_to(Path(out, entry).resolve()) for entry in ENTRIES):
        raise InputError(f"{path} is among the files that a run replaces: give another --to")
    return path
