"""Writes the report as one file, with its style, script, data and pictures inside."""

import os

from ..store import files
from ..store.errors import InputError
from ..store.snapshot import open_snapshot
from ..store.upkeep.ownership import REPORT, is_report
from .contents import Limits, gather_report
from .page import make_page


def write_report(out: str | os.PathLike[str], limits: Limits | None = None, *, to: str | None = None) -> str:
    """Writes the report, and returns its location. It replaces no file but an earlier report."""
    snapshot = open_snapshot(out).last_run()
    location = files.absolute(to) if to else f"{snapshot.out}/{REPORT}"
    if (files.exists(location) or os.path.islink(location)) and not is_report(location):
        raise InputError(f"{location} exists and was not written by tagmine: move it, or give --to FILE")
    files.write_bytes(location, make_page(gather_report(snapshot, limits or Limits())).html.encode())
    return location
