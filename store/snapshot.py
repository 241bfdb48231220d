"""Published snapshots: immutable folders under OUT/snapshots, and the switch that names the current one.

The switch is OUT/manifest.json on an object store. On a local disk it is the link OUT/current, through which
OUT/manifest.json and OUT/<table> lead.
"""

import os
import shutil
import uuid
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import files
from .errors import InputError
from .schemas import FORMAT_VERSION

if TYPE_CHECKING:
    import pyarrow.dataset as ds

TABLES = ("keyword_index", "annotations", "word_correlations", "images")
MARK = "work/tagmine.json"  # every output folder has it


@dataclass(frozen=True)
class Snapshot:
    out: str
    manifest: dict[str, Any]

    @property
    def targets(self) -> str:
        """The collection that got the keywords."""
        return "targets" if "targets" in self.manifest["inputs"] else "reference"

    def locations(self, table: str) -> list[str]:
        if table not in self.manifest["files"]:
            raise InputError(f"{self.out} holds only a crawl, with no {table}: use `tagmine run` first")
        return [f"{self.out}/{name}" for name in self.manifest["files"][table]]

    def last_run(self) -> "Snapshot":
        """The snapshot that the keywords belong to: this one, unless a crawl has been published since."""
        return Snapshot(self.out, self.manifest.get("run", self.manifest))

    def dataset(self, table: str) -> "ds.Dataset":
        return files.open_dataset(self.locations(table))


def find_snapshot(out: str) -> Snapshot | None:
    try:
        manifest = files.read_json(f"{out}/manifest.json")
        version = manifest["format_version"]
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{out}/manifest.json was not written by tagmine") from None
    if version != FORMAT_VERSION:
        raise InputError(f"{out} has format version {version}, and this tagmine reads version {FORMAT_VERSION}")
    return Snapshot(out, manifest)


def open_snapshot(out: str | os.PathLike[str]) -> Snapshot:
    if snapshot := find_snapshot(files.absolute(out)):
        return snapshot
    raise InputError(f"nothing is published in {out}: it has no manifest.json")


def claim(out: str) -> None:
    """Mark a folder as an output folder, unless tagmine would overwrite or prune somebody else's files there."""
    if files.is_local(out) and os.path.isfile(out):
        raise InputError(f"the output folder {out} is a file")
    if files.exists(f"{out}/{MARK}"):
        return
    if find_snapshot(out) is None:
        for name in (*TABLES, "snapshots", "current", "work"):
            place = f"{out}/{name}"
            inside = files.list_files(place) if files.is_folder(place) else None
            taken = files.exists(place) and (inside is None or any(not f.location.endswith(".partial") for f in inside))
            if taken and not files.exists(f"{out}/{MARK}"):  # another run may have claimed it this moment
                raise InputError(f"{place} exists and was not written by tagmine: choose another output folder")
    files.write_json(f"{out}/{MARK}", {"format_version": FORMAT_VERSION})


def publish(out: str, tables: Mapping[str, Sequence[str]], facts: Mapping[str, Any]) -> Snapshot:
    """Copy the tables' files, in order, into a new snapshot, and then switch to it in one step."""
    now = datetime.now(UTC)
    name = f"{now:%Y%m%dT%H%M%S.%f}-{uuid.uuid4().hex[:6]}"
    folder = f"snapshots/{name}"
    # The snapshot's name is in each file's, so that a reader who listed an older snapshot cannot get a mixture.
    names = {
        table: [f"{folder}/{table}/{number:06d}-{name}.parquet" for number in range(len(sources))]
        for table, sources in tables.items()
    }
    with ThreadPoolExecutor(8) as pool:
        for table, sources in tables.items():
            list(pool.map(files.copy, sources, [f"{out}/{name}" for name in names[table]]))
    manifest = {"format_version": FORMAT_VERSION, "snapshot": name, "published": now.isoformat(), **facts}
    manifest["files"] = names
    files.write_json(f"{out}/{folder}/manifest.json", manifest)
    if files.is_local(out):
        for entry in (*tables, "manifest.json"):
            _link(Path(out, entry), f"current/{entry}", Path(out, folder))
        _link(Path(out, "current"), folder, Path(out, folder))
    else:
        files.write_json(f"{out}/manifest.json", manifest)
    return Snapshot(out, manifest)


def _link(link: Path, target: str, scratch: Path) -> None:
    if link.is_dir() and not link.is_symlink():  # OUT was copied by a tool that follows links
        shutil.rmtree(link)
    fresh = scratch / ".link.partial"  # in the unfinished snapshot, and so pruned with it after a crash
    fresh.symlink_to(target)
    fresh.replace(link)


def prune_snapshots(out: str, keep: Sequence[str]) -> None:
    """Remove every snapshot but those named, unfinished ones included."""
    for folder in files.list_folders(f"{out}/snapshots"):
        if folder.rpartition("/")[2] not in keep:
            files.remove_folder(folder)
