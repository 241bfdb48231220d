"""Decides where each image's XMP sidecar goes, and writes or updates it. No picture is opened."""

import contextlib
import functools
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..store import files
from ..store.hashes import keys_of
from ..store.snapshot import Snapshot
from .folder import PARTIAL
from .names import file_stem
from .outcome import Exported
from .selection import Selection, Target, target_rows
from .xmp import BadSidecar, with_keywords


class _Layout:
    """Gives each image a place in the folder. It looks at all targets, so a place does not depend on the query.

    If the folder holds any of the photos, the places are theirs. Otherwise it mirrors the photos' own folders, and an
    image that is no local file is named by its id.
    """

    def __init__(self, snapshot: Snapshot, folder: Path) -> None:
        self._folder, self._real = str(folder), functools.lru_cache(4096)(os.path.realpath)
        self._is_home, root = False, None
        for parents in ({os.path.dirname(uri) for _, uri in rows if _is_path(uri)} for rows in _names(snapshot)):
            self._is_home |= any(self._inside(parent) is not None for parent in parents)
            root = os.path.commonpath([*parents, *filter(None, [root])]) if parents else root
        given = snapshot.manifest.get("locations", {}).get(snapshot.targets, "")
        self._root = given if given and Path(root or "/").is_relative_to(given) else root or "/"
        # Each place once, and then the short names that several of those would share.
        found = [np.empty((2, 0), np.int64)]
        for rows in _names(snapshot):
            places = [place for image_id, uri in rows if (place := self.place(image_id, uri))]
            found.append(np.stack([keys_of(places), keys_of(map(_short, places))]))
        long, short = np.hstack(found)
        short, counts = np.unique(short[np.unique(long, return_index=True)[1]], return_counts=True)
        self._shared = set(short[counts > 1].tolist())

    def place(self, image_id: str, uri: str | None) -> str | None:
        """Returns the path that the picture has or would have in the folder, or None if it belongs elsewhere."""
        if not uri or not _is_path(uri):
            return None if self._is_home else os.path.join(self._folder, file_stem(image_id))
        parent, name = os.path.split(uri)
        inner = self._inside(parent) if self._is_home else _below(parent, self._root)
        return None if inner is None else os.path.join(self._folder, inner, name)

    def is_shared(self, place: str) -> bool:
        """Checks whether another target differs from this one only in its extension."""
        return bool(self._shared) and int(keys_of([_short(place)])[0]) in self._shared

    def _inside(self, parent: str) -> str | None:
        inner = _below(parent, self._folder)
        return _below(self._real(parent), self._real(self._folder)) if inner is None else inner


def _names(snapshot: Snapshot) -> Iterator[list[tuple[str, str | None]]]:
    for rows in target_rows(snapshot, ["image_id", "uri"]):
        yield list(zip(rows["image_id"].to_pylist(), rows["uri"].to_pylist(), strict=True))


def _is_path(uri: str | None) -> bool:
    return bool(uri) and uri.startswith("/") and "\0" not in uri and os.path.normpath(uri) == uri


def _below(path: str, folder: str) -> str | None:
    """Returns a path relative to a folder, or None if it is outside that."""
    path, folder = path.rstrip("/") + "/", folder.rstrip("/") + "/"
    return path.removeprefix(folder) if path.startswith(folder) else None


def _short(place: str) -> str:
    return os.path.splitext(place)[0].casefold()


def write_sidecars(selection: Selection, snapshot: Snapshot, folder: Path, *, short_names: bool) -> Exported:
    layout, outcome = _Layout(snapshot, folder), Exported()
    for target in selection:
        if (place := layout.place(target.image_id, target.uri)) is None:
            outcome.leave_out("the folder holds other photos of this run, but not this one", target.image_id)
            continue
        try:
            outcome.images += _write(target, place, is_shared=layout.is_shared(place), short_names=short_names)
        except BadSidecar as error:
            outcome.leave_out(str(error), place)
        except PermissionError:
            outcome.leave_out("the sidecar or its folder may not be written", place)
    return outcome


def _write(target: Target, place: str, *, is_shared: bool, short_names: bool) -> bool:
    """Updates `photo.jpg.xmp` and `photo.xmp`, or if neither exists makes one. Returns whether there now is any.

    A `photo.xmp` that several targets share is left alone, and each target's own sidecar starts as a copy of it.
    """
    stem = os.path.splitext(place)[0]
    long, short = (
        [name for end in (".xmp", ".XMP") if os.path.lexists(name := start + end)] for start in (place, stem)
    )
    if existing := list(dict.fromkeys(long if is_shared else long + short)):
        for name in existing:
            if (packet := with_keywords(old := _read(name), list(target.keywords))) != old:
                _replace(name, packet)
    elif target.keywords:
        packet = with_keywords(_read(short[0]) if short else b"", list(target.keywords))
        os.makedirs(os.path.dirname(place), exist_ok=True)
        with _partial(place, packet) as partial:
            partial.replace(f"{stem if short_names and not is_shared else place}.xmp")
    return bool(existing or target.keywords)


def _read(name: str) -> bytes:
    if not stat.S_ISREG(os.lstat(name).st_mode):
        raise BadSidecar("the sidecar is a link, or no regular file")
    return Path(name).read_bytes()


def _replace(name: str, packet: bytes) -> None:
    """Replaces a sidecar so that it outlives a power cut, and keeps its owner and permissions."""
    status = os.stat(name)
    if not status.st_mode & 0o222 or not os.access(name, os.W_OK):
        raise BadSidecar("the sidecar is read-only")
    with _partial(name, packet) as partial:
        with contextlib.suppress(OSError):  # only root may give a file away, and not every disk has permissions
            shutil.copymode(name, partial)
            os.chown(partial, status.st_uid, status.st_gid)
        files.sync(partial)
        partial.replace(name)


@contextlib.contextmanager
def _partial(beside: str, packet: bytes) -> Iterator[Path]:
    partial = Path(beside).with_name(PARTIAL)
    partial.unlink(missing_ok=True)
    try:
        partial.write_bytes(packet)
        yield partial
    except BaseException:
        partial.unlink(missing_ok=True)
        raise
