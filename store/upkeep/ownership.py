"""Tells which entries of an output folder are tagmine's. Nothing else is ever replaced or deleted."""

import os
import re
from pathlib import Path

from .. import files
from ..corrections import CORRECTIONS
from ..errors import InputError
from ..schemas import FORMAT_VERSION
from ..snapshot import MODEL, MODEL_FILE, MODEL_LISTING, NAME, TABLES, find_snapshot

MARK = "work/tagmine.json"  # every output folder has it
REPORT = "report/index.html"
ENTRIES = (*TABLES, MODEL, "manifest.json", "current", "snapshots", "work", "report", CORRECTIONS)
_PUBLISHED = re.compile(rf"\d{{6}}-{NAME}\.parquet")
_LINKED = re.compile(rf"current/[\w.]+|snapshots/{NAME}")
_LITTER = re.compile(r"\..*|Thumbs\.db|desktop\.ini")  # what file managers leave in any folder that they show
_REPORT_HEAD = re.compile(rb"<!doctype html>.*script-src 'sha256-.*<title>tagmine report</title>", re.DOTALL)


def claim(out: str) -> None:
    """Marks a folder as an output folder. Refuses if somebody else's files stand where tagmine's go."""
    if files.is_local(out) and os.path.isfile(out):
        raise InputError(f"the output folder {out} is a file")
    if re.search(rf"/snapshots/{NAME}$", os.path.realpath(out)):
        raise InputError(f"{out} is a snapshot, which never changes: give its output folder")
    check_entries(out)
    if find_snapshot(out) is None:
        for place in (f"{out}/snapshots", f"{out}/work"):
            inside = files.list_files(place) if files.is_folder(place) else None
            taken = files.exists(place) and (inside is None or any(not f.location.endswith(".partial") for f in inside))
            if taken and not files.exists(f"{out}/{MARK}"):  # looked at last: another run may be claiming it too
                raise _foreign(place)
    if not files.exists(f"{out}/{MARK}"):
        files.write_json(f"{out}/{MARK}", {"format_version": FORMAT_VERSION})


def check_entries(out: str) -> None:
    """Refuses if publishing would replace anything that tagmine did not write. Such files may arrive at any time."""
    find_snapshot(out)
    for name in (*TABLES, MODEL, "current", "manifest.json") if files.is_local(out) else ():
        entry = Path(out, name)
        if entry.is_symlink():
            is_ours = _LINKED.fullmatch(os.readlink(entry))
        elif entry.is_dir():  # a copy has followed our link, or the disk has no links
            own = set(published_in(entry))
            is_ours = all(path in own or _LITTER.fullmatch(path.name) for path in _files_under(entry))
        else:  # a copy may have turned our link into its text
            is_ours = name == "manifest.json" or not entry.exists() or _LINKED.fullmatch(_head(entry).decode("latin1"))
        if not is_ours:
            raise _foreign(str(entry))


def published_in(folder: Path) -> list[Path]:
    """Lists the copies of a snapshot's files in a folder at the top of OUT that is a real folder, not a link."""
    manifest = Path(folder.parent, "current/manifest.json")
    has_manifest = folder.name == "current" and manifest.is_file() and b'"snapshot": "' in _head(manifest)
    found = [path for path in _files_under(folder) if _PUBLISHED.fullmatch(path.name)] + [manifest] * has_manifest
    model = folder / MODEL if folder.name == "current" else folder
    if model.name == MODEL and _is_published_model(model, folder.parent):
        found += [path for path in _files_under(model) if re.fullmatch(MODEL_FILE, path.name)]
    return found


def _is_published_model(model: Path, out: Path) -> bool:
    """Checks that a folder holds a snapshot's model, and not another that somebody has put there to keep.

    A folder without `model.json` is taken for a snapshot's model that was half replaced.
    """
    listing, known = model / MODEL_LISTING, list(out.glob(f"snapshots/*/{MODEL}/{MODEL_LISTING}"))
    return listing.read_bytes() in map(Path.read_bytes, known) if listing.is_file() else bool(known)


def is_report(location: str) -> bool:
    """Checks whether a file is a page that `tagmine report` wrote."""
    if not files.exists(location) or files.is_folder(location):
        return False
    with files.open_input(location) as stream:
        return bool(_REPORT_HEAD.match(stream.read(1024)))


def _files_under(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir()]


def _head(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(100)


def _foreign(place: str) -> InputError:
    return InputError(f"{place} exists and was not written by tagmine: move it, or choose another output folder")
