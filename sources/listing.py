"""Lists the files that a folder holds, or that a glob matches, and counts what it leaves out."""

import glob
import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from ..store import files
from ..store.upkeep.ownership import ENTRIES, MARK

# What is left out, by its path's end. A folder's path ends with a slash. Each counts once, and no folder is entered.
_LEFT_OUT = {
    "recycle bins": r"(?i:[#@]recycle|\$recycle\.bin|\.trash(?:es|-\d+)?|network trash folder)/|RECYCLE[RD]/",
    "snapshot folders": r"(?i:[#~.]snapshots?|@recently-snapshot|\.zfs)/",
    "thumbnail folders": r"(?i:@eadir|\.?@__thumb|\.thumbnails|[^/]*\.lrdata|[^/]*\.photoslibrary/resources)/",
    "system folders": r"(?:lost\+found|__MACOSX|System Volume Information|_temporary|_delta_log)/",
    "hidden folders": r"\.[^/]*/",
    "hidden files": r"\.[^/]*$|_SUCCESS$|_(?:common_)?metadata$",
}
_FINDER = re.compile("/(?:" + "|".join(f"({pattern})" for pattern in _LEFT_OUT.values()) + ")")
_OUTPUT = "output folders"


@dataclass
class Listing:
    folder: str  # the one that was given, or that the pattern starts in
    found: list[files.File] = field(default_factory=list)
    unmatched: list[files.File] = field(default_factory=list)  # the other files that a glob came across
    left_out: Counter[str] = field(default_factory=Counter)  # by kind


def list_folder(folder: str, *, recursive: bool = True) -> Listing:
    """Lists a folder's files, except hidden and deleted ones, and any output of tagmine's that lies among them."""
    listing = Listing(folder)
    if files.is_local(folder):
        listing.found = sorted(_walk(folder, listing, [], recursive))
    else:
        _sift_objects(files.list_files(folder, recursive=recursive), listing)
    return listing


def _unwanted(path: str, start: int) -> tuple[str, str] | None:
    """Returns the kind and the path of what is left out, if a path is or lies in such a thing after `start`."""
    match = _FINDER.search(path, start)
    return match and (list(_LEFT_OUT)[(match.lastindex or 0) - 1], path[: match.end()])


def _walk(folder: str, listing: Listing, above: list[str], recursive: bool) -> Iterator[files.File]:
    """Yields the files under a local folder. It follows links, but not one that leads back to where it has come from.

    A file counts as `modified` when its status changed, since photo managers can keep both its time and its size.
    """
    above, root = [*above, os.path.join(os.path.realpath(folder), "")], len(listing.folder.rstrip("/"))
    is_output = os.path.exists(f"{folder}/{MARK}")
    if is_output:
        listing.left_out[_OUTPUT] += 1
        if folder != listing.folder:
            return
    with os.scandir(folder) as scan:
        entries = [entry for entry in scan if not is_output or entry.name not in ENTRIES]
    for entry in entries:
        try:
            is_folder = entry.is_dir()
            if unwanted := _unwanted(entry.path + "/" * is_folder, root):
                listing.left_out[unwanted[0]] += 1
            elif is_folder and recursive:
                real = os.path.join(os.path.realpath(entry.path), "")
                if not any(step.startswith(real) for step in above):
                    yield from _walk(entry.path, listing, above, recursive)
            elif entry.is_file():
                status = entry.stat()
                yield files.File(entry.path, status.st_size, max(status.st_mtime_ns, status.st_ctime_ns))
            elif not is_folder:
                listing.left_out["broken links" if entry.is_symlink() else "special files"] += 1
        except OSError:
            listing.left_out["unreadable files or folders"] += 1


def _sift_objects(objects: list[files.File], listing: Listing) -> None:
    folder = listing.folder
    outputs = [file.location.removesuffix(f"/{MARK}") for file in objects if file.location.endswith(f"/{MARK}")]
    skipped = tuple(f"{output}/" for output in outputs if output != folder)
    if folder in outputs:
        skipped += tuple(f"{folder}/{entry}/" for entry in ENTRIES)
    left_out = {(_OUTPUT, output) for output in outputs}
    for file in objects:
        if f"{file.location}/".startswith(skipped):
            continue
        if unwanted := _unwanted(file.location, len(folder)):
            left_out.add(unwanted)
        else:
            listing.found.append(file)
    listing.left_out.update(kind for kind, _ in left_out)


def list_glob(pattern: str) -> Listing:
    """Lists the files that match a pattern, or lie in folders that match it."""
    folder = pattern
    while glob.has_magic(folder) and not files.is_folder(folder):
        folder = posixpath.dirname(folder)
    if files.is_local(folder) and not files.is_folder(folder):
        return Listing(folder)
    steps = pattern[len(folder) :].strip("/").split("/")
    listing = list_folder(folder, recursive=len(steps) > 1 or not posixpath.splitext(pattern)[1])
    everything, listing.found = listing.found, []
    for file in everything:
        is_match = _matches(file.location[len(folder) :].strip("/").split("/"), steps)
        (listing.found if is_match else listing.unmatched).append(file)
    return listing


def _matches(names: list[str], steps: list[str]) -> bool:
    if not steps or not names:
        return not steps
    if steps[0] == "**":
        return _matches(names, steps[1:]) or _matches(names[1:], steps)
    return fnmatchcase(names[0], steps[0]) and _matches(names[1:], steps[1:])
