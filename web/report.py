"""Writes the report as one file, with its style, script, data and pictures inside."""

import base64
import hashlib
import json
import os
from pathlib import Path
from string import Template

from ..store import files
from ..store.errors import InputError
from ..store.snapshot import open_snapshot
from ..store.upkeep.ownership import REPORT, is_report
from .contents import Limits, gather_report


def write_report(out: str | os.PathLike[str], limits: Limits | None = None, *, to: str | None = None) -> str:
    """Writes the report, and returns its location. It replaces no file but an earlier report."""
    snapshot = open_snapshot(out).last_run()
    location = files.absolute(to) if to else f"{snapshot.out}/{REPORT}"
    if (files.exists(location) or os.path.islink(location)) and not is_report(location):
        raise InputError(f"{location} exists and was not written by tagmine: move it, or give --to FILE")
    page, style, script = (_asset(f"report.{kind}") for kind in ("html", "css", "js"))
    data = json.dumps(gather_report(snapshot, limits or Limits()), separators=(",", ":"))
    text = Template(page).substitute(
        style=style,
        script=script,
        style_hash=_hash(style),
        script_hash=_hash(script),
        data=data.replace("<", "\\u003c"),  # so that no text can end the element that holds it
    )
    files.write_bytes(location, text.encode())
    return location


def _asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8")


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
