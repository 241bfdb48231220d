"""Reads published snapshots: the immutable folders under OUT/snapshots, of which OUT/manifest.json names one."""

import json
import os
import posixpath
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from . import files
from .errors import InputError
from .schemas import FORMAT_VERSION

if TYPE_CHECKING:
    import pyarrow.dataset as ds

TABLES = ("keyword_index", "annotations", "word_correlations", "keywords", "tag_audit", "images")
MODEL, MODEL_LISTING = "model", "model.json"  # the folder, and the file in it that names the others
MODEL_FILE = r"(?:model\.json|[0-9a-f]{32}\.(?:npz|parquet|faiss))"
NAME = r"\d{8}T\d{6}\.\d{6}-[0-9a-f]{6}"  # of a snapshot: when it was published, and a random part
_MANIFEST_START = b'{\n "format_version":'


@dataclass(frozen=True)
class Snapshot:
    """Describes one published result, by its output folder and its manifest."""

    out: str
    manifest: dict[str, Any]

    @property
    def name(self) -> str:
        return self.manifest["snapshot"]

    @property
    def targets(self) -> str:
        """Returns the name of the collection that got the keywords."""
        return "targets" if "targets" in self.manifest["inputs"] else "reference"

    def locations(self, table: str) -> list[str]:
        if table not in self.manifest["files"]:
            raise InputError(f"{self.out} holds only a crawl, with no {table}: use `tagmine run` first")
        return [f"{self.out}/{name}" for name in self.manifest["files"][table]]

    @property
    def folders(self) -> dict[str, list[str]]:
        """Returns the locations of the files of each table and of the model."""
        names = self.manifest["files"] | ({MODEL: self.manifest[MODEL]} if MODEL in self.manifest else {})
        return {folder: [f"{self.out}/{name}" for name in own] for folder, own in names.items()}

    def last_run(self) -> Snapshot:
        """Returns the snapshot that the keywords belong to: this one, unless a crawl has been published since."""
        return Snapshot(self.out, self.manifest.get("run", self.manifest))

    def dataset(self, table: str) -> ds.Dataset:
        try:
            return files.open_dataset(self.locations(table))
        except FileNotFoundError:
            raise self.gone() from None

    def gone(self) -> InputError:
        """Returns the error for a snapshot that was pruned while it was open."""
        return InputError(f"the snapshot {self.name} has been pruned from {self.out}: open the index again")


def find_snapshot(out: str) -> Snapshot | None:
    """Returns the current snapshot of an output folder, or None.

    If a copy has lost the links, or a power cut the manifest, that is the newest whole snapshot.
    """
    if manifest := _read_manifest(out):
        return Snapshot(out, manifest)
    found = (older_snapshot(out, name) for name in reversed(snapshot_files(out)))
    return next(filter(None, found), None)


def older_snapshot(out: str, name: str) -> Snapshot | None:
    manifest = _read_manifest(f"{out}/snapshots/{name}")
    return Snapshot(out, manifest) if manifest else None


def snapshot_files(out: str) -> dict[str, list[files.File]]:
    """Lists the files that tagmine wrote in each snapshot, oldest snapshot first and unfinished ones included."""
    inner = rf"\w+/\d{{6}}-\1\.parquet|{MODEL}/{MODEL_FILE}|(\w+/)?\.[0-9a-f]{{32}}\.partial"
    ours = re.compile(rf"({NAME})/(manifest\.json|(\w+\.partial/)?({inner}))")
    found: dict[str, list[files.File]] = {}
    for file in files.list_files(f"{out}/snapshots") if files.is_folder(f"{out}/snapshots") else []:
        if match := ours.fullmatch(file.location.removeprefix(f"{out}/snapshots/")):
            found.setdefault(match[1], []).append(file)
    return found


def open_snapshot(location: str | os.PathLike[str]) -> Snapshot:
    """Returns the current snapshot of an output folder or, given a snapshot's own folder, that snapshot."""
    folder = files.absolute(location)
    snapshot = find_snapshot(folder)
    if snapshot is None:
        raise InputError(f"nothing is published in {location}: it has no manifest.json")
    parent = posixpath.dirname(folder)
    homes = {"current": parent, snapshot.name: posixpath.dirname(parent)}  # by what its folder may be called
    for out in (folder, homes.get(posixpath.basename(folder))):
        if out and files.is_folder(f"{out}/snapshots/{snapshot.name}"):
            return Snapshot(out, snapshot.manifest)
    # It was copied out of its output folder, so the tables lie right here.
    tables = {table: [name.split("/", 2)[2] for name in names] for table, names in snapshot.manifest["files"].items()}
    model = [name.split("/", 2)[2] for name in snapshot.manifest.get(MODEL, [])]
    return Snapshot(folder, {**snapshot.last_run().manifest, "files": tables, MODEL: model})


def _read_manifest(folder: str) -> dict[str, Any] | None:
    """Reads a manifest. Returns None if it is missing, was cut short, or is a link that a copy has turned into text."""
    location = f"{folder}/manifest.json"
    try:
        data = files.read_bytes(location).rstrip(b"\0")
    except FileNotFoundError, NotADirectoryError:
        return None
    try:
        manifest = json.loads(data)
    except ValueError:
        if data == b"current/manifest.json" or _MANIFEST_START.startswith(data[: len(_MANIFEST_START)]):
            return None
        manifest = None
    version = manifest.get("format_version") if isinstance(manifest, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(f"{folder} has format version {version}, and this tagmine reads up to {FORMAT_VERSION}")
    if not (manifest and version and {"snapshot", "files"} <= manifest.keys()):
        raise InputError(f"{location} was not written by tagmine")
    return manifest
