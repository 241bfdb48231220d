"""Lists the files that a folder holds, or that a glob matches."""

import glob
import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from ..store import files
from ..store.upkeep.ownership import ENTRIES, MARK

_HIDDEN = re.compile(r"/(\.|lost\+found/|__MACOSX/|@eaDir/|_temporary/|_delta_log/|_SUCCESS$|_(common_)?metadata$)")


def list_folder(folder: str, *, recursive: bool = True) -> list[files.File]:
    """Lists a folder's files, except hidden ones and tagmine's own output, which may lie among its input."""
    walks = recursive and files.is_local(folder)
    found = sorted(_walk(folder, [])) if walks else files.list_files(folder, recursive=recursive)
    outputs = [file.location.removesuffix(f"/{MARK}") for file in found if file.location.endswith(f"/{MARK}")]
    skipped = tuple(f"{output}/" for output in outputs if output != folder)
    if folder in outputs:
        skipped += tuple(f"{folder}/{entry}/" for entry in ENTRIES)
    return [
        f for f in found if not f"{f.location}/".startswith(skipped) and not _HIDDEN.search(f.location, len(folder))
    ]


def _walk(folder: str, above: list[Path]) -> Iterator[files.File]:
    """Yields the files under a local folder.

    It follows links, but not one that leads back to where the walk has come from, and enters no hidden folder.
    """
    above = [*above, Path(folder).resolve()]
    yield from files.list_files(folder, recursive=False)
    for inner in files.list_folders(folder):
        real = Path(inner).resolve()
        if not _HIDDEN.search(inner + "/", len(folder)) and not any(step.is_relative_to(real) for step in above):
            yield from _walk(inner, above)


def list_glob(pattern: str) -> tuple[str, list[files.File]]:
    """Returns the folder that a pattern starts in, and the files that match it or lie in folders that match it."""
    folder = pattern
    while glob.has_magic(folder) and not files.is_folder(folder):
        folder = posixpath.dirname(folder)
    steps = pattern[len(folder) :].strip("/").split("/")
    found = list_folder(folder, recursive=len(steps) > 1 or not posixpath.splitext(pattern)[1])
    return folder, [file for file in found if _matches(file.location[len(folder) :].strip("/").split("/"), steps)]


def _matches(names: list[str], steps: list[str]) -> bool:
    if not steps or not names:
        return not steps
    if steps[0] == "**":
        return _matches(names, steps[1:]) or _matches(names[1:], steps)
    return fnmatchcase(names[0], steps[0]) and _matches(names[1:], steps[1:])
