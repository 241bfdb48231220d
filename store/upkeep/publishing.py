"""Writes a snapshot, switches to it in one step, and prunes old ones.

On a local disk the switch is the link OUT/current, through which OUT/manifest.json and OUT/<table> lead. On an object
store, and on a disk without links, it is OUT/manifest.json itself.
"""

import uuid
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from .. import files
from ..schemas import FORMAT_VERSION
from ..snapshot import MODEL, MODEL_LISTING, TABLES, Snapshot, snapshot_files
from .ownership import check_entries, published_in


class ModelSource(NamedTuple):
    """Describes a model's folder that is yet to be written."""

    listing: bytes  # the content of model.json
    locations: Sequence[str]  # of the other files, which keep their names


def publish(
    out: str, tables: Mapping[str, Sequence[str]], model: ModelSource | None, facts: Mapping[str, Any]
) -> Snapshot:
    """Copies the tables' files, in order, and the model into a new snapshot, and then switches to it."""
    check_entries(out)
    now = datetime.now(UTC)
    name = f"{now:%Y%m%dT%H%M%S.%f}-{uuid.uuid4().hex[:6]}"
    folder = f"snapshots/{name}"
    # The snapshot's name is in each file's, so that a reader who listed an older snapshot cannot get a mixture.
    names = {
        table: [f"{folder}/{table}/{number:06d}-{name}.parquet" for number in range(len(sources))]
        for table, sources in tables.items()
    }
    manifest = {"format_version": FORMAT_VERSION, "snapshot": name, "published": now.isoformat(), **facts}
    parts = {f"{folder}/{MODEL}/{source.rpartition('/')[2]}": source for source in (model.locations if model else ())}
    listing = f"{folder}/{MODEL}/{MODEL_LISTING}"
    snapshot = Snapshot(out, {**manifest, "files": names, **({MODEL: [listing, *parts]} if model else {})})
    try:
        with ThreadPoolExecutor(8) as pool:
            for table, sources in tables.items():
                list(pool.map(files.copy, sources, snapshot.locations(table)))
            list(pool.map(files.share, parts.values(), [f"{out}/{part}" for part in parts]))
        if model:
            files.write_bytes(f"{out}/{listing}", model.listing)
        if files.is_local(out):
            _switch_on_disk(snapshot)
        else:
            files.write_json(f"{out}/{folder}/manifest.json", snapshot.manifest)
            files.write_json(f"{out}/manifest.json", snapshot.manifest)
    except OSError:
        if not files.exists(f"{out}/{folder}/manifest.json"):
            remove_snapshots(out, [name])
        raise
    return snapshot


def _switch_on_disk(snapshot: Snapshot) -> None:
    """Makes a snapshot the current one on a local disk, by links if it can and otherwise by copies.

    All that needs room on the disk is done before anything that readers see is changed.
    """
    out, tables = Path(snapshot.out), snapshot.folders
    folder = out / "snapshots" / snapshot.name
    staged = folder / "top.partial"
    staged.mkdir()
    has_links = _can_link(staged) and all(map(_holds_only_ours, (out / name for name in (*tables, "current"))))
    if has_links:
        for entry in (*tables, "manifest.json"):
            (staged / entry).symlink_to(f"current/{entry}")
        (staged / "current").symlink_to(f"snapshots/{snapshot.name}")
    else:
        for table, locations in tables.items():
            for location in locations:
                files.copy(location, str(staged / table / Path(location).name))
    files.write_json(str(folder / "manifest.json"), snapshot.manifest)
    if has_links:
        for entry in (*tables, "manifest.json", "current"):
            _replace(out / entry, staged / entry)
    else:
        files.write_json(str(out / "manifest.json"), snapshot.manifest)
        for table in tables:
            _replace(out / table, staged / table)
        _clear(out / "current")
    for table in TABLES:
        if table not in tables:  # or it would still show an earlier snapshot's rows
            _clear(out / table)
    files.sync(out)
    files.remove_if_empty(str(staged))


def _can_link(folder: Path) -> bool:
    try:
        (folder / "link").symlink_to("target")
    except OSError:
        return False
    (folder / "link").unlink()
    return True


def _holds_only_ours(entry: Path) -> bool:
    """Checks that a link may replace an entry. It may not replace a folder in which a file manager has left a file."""
    if entry.is_symlink() or not entry.is_dir():
        return True
    return len(published_in(entry)) == sum(not path.is_dir() for path in entry.rglob("*"))


def _replace(entry: Path, staged: Path) -> None:
    if not (staged.is_symlink() and entry.is_symlink()):  # one link replaces another in one step
        _clear(entry)
    if entry.is_symlink() or not entry.is_dir():
        staged.replace(entry)
    else:
        for path in staged.iterdir():
            path.replace(entry / path.name)


def _clear(entry: Path) -> None:
    if entry.is_symlink() or not entry.is_dir():
        entry.unlink(missing_ok=True)
    else:
        files.remove_all(map(str, published_in(entry)))
        files.remove_if_empty(str(entry))


def prune_snapshots(out: str, keep: Collection[str]) -> None:
    """Removes every snapshot but those in `keep`, unfinished ones included."""
    remove_snapshots(out, [name for name in snapshot_files(out) if name not in keep])


def remove_snapshots(out: str, names: Collection[str]) -> None:
    found = snapshot_files(out) if names else {}
    for name in names:
        folder = f"{out}/snapshots/{name}"
        files.remove(f"{folder}/manifest.json")  # first, so that half a snapshot is never taken for a whole one
        files.remove_all(file.location for file in found.get(name, []))
        for link in Path(folder).glob("top.partial/*") if files.is_local(out) else ():
            if link.is_symlink():
                link.unlink()
        files.remove_if_empty(folder)
