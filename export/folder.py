"""Writes an export's files into a folder, and never replaces or deletes anything else there.

A hidden file in the folder, the ledger, lists the hash of each file that tagmine wrote. A file that the user has
changed since then no longer matches it, and so is the user's.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from ..store.errors import InputError

LEDGER, PARTIAL = ".tagmine-export", ".tagmine-export.partial"


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes the folder, and keeps other exports out of it. A killed export's unfinished file is removed."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another export is writing to {folder}") from None
        except OSError:  # a network disk may have no locks
            pass
        (folder / PARTIAL).unlink(missing_ok=True)
        yield
    finally:
        os.close(descriptor)


class Folder:
    """Holds one export, which is named by its `request`. The same request brings the folder up to date."""

    def __init__(self, path: Path, request: str) -> None:
        self.path = path
        self._database = sqlite3.connect("")
        self._database.executescript("""
            PRAGMA journal_mode = OFF;
            CREATE TABLE written (name TEXT, sha256 TEXT, PRIMARY KEY (name, sha256)) WITHOUT ROWID;
            CREATE TABLE wanted (name TEXT PRIMARY KEY) WITHOUT ROWID;
        """)
        self._request = request
        self._read_ledger()
        self._ledger = self._write_ledger()

    def close(self) -> None:
        self._ledger.close()
        self._database.close()

    def check(self, name: str) -> None:
        """Refuses if a file that is not ours has this name."""
        if os.path.lexists(self.path / name) and not self._is_ours(name):
            raise InputError(
                f"{self.path / name} was not written by tagmine, or has been changed: move it, or give another --to"
            )

    def put(self, name: str, data: bytes, sha256: str) -> None:
        if not self._holds(name, sha256):
            (self.path / PARTIAL).write_bytes(data)
            self._place(name, sha256)

    @contextlib.contextmanager
    def writing(self, name: str) -> Iterator[IO[bytes]]:
        """Opens a stream to a file that appears whole or not at all."""
        self.check(name)
        with (self.path / PARTIAL).open("wb") as stream:
            yield stream
        if not self._holds(name, sha256 := _hash(self.path / PARTIAL)):
            self._place(name, sha256)

    def keep(self, stem: str) -> None:
        """Keeps what an earlier export wrote under this stem, with any extension."""
        statement = "INSERT OR IGNORE INTO wanted SELECT name FROM written WHERE name > ? AND name < ?"
        self._database.execute(statement, (f"{stem}.", f"{stem}/"))

    def finish(self) -> None:
        """Deletes our files that this export no longer has, and forgets them."""
        stale = "FROM written WHERE name NOT IN (SELECT name FROM wanted)"
        for (name,) in self._database.execute(f"SELECT DISTINCT name {stale}"):
            if self._is_ours(name):
                (self.path / name).unlink()
        self._database.execute(f"DELETE {stale}")
        self._ledger.close()
        self._ledger = self._write_ledger()

    def _holds(self, name: str, sha256: str) -> bool:
        """Notes that a file is wanted, and checks whether it is there already. If so, it stays whose it was."""
        self._database.execute("INSERT OR IGNORE INTO wanted VALUES (?)", (name,))
        return (path := self.path / name).is_file() and _hash(path) == sha256

    def _place(self, name: str, sha256: str) -> None:
        self.check(name)
        self._ledger.write(f"{sha256} {name}\n")  # first, so that a killed export knows the file again
        self._ledger.flush()
        self._database.execute("INSERT OR IGNORE INTO written VALUES (?, ?)", (name, sha256))
        os.replace(self.path / PARTIAL, self.path / name)

    def _is_ours(self, name: str) -> bool:
        path = self.path / name
        hashes = [row[0] for row in self._database.execute("SELECT sha256 FROM written WHERE name = ?", (name,))]
        if not hashes or path.is_symlink() or not path.is_file():
            return False
        return not path.stat().st_size or _hash(path) in hashes  # a power cut may leave a new file empty

    def _read_ledger(self) -> None:
        with (
            contextlib.suppress(FileNotFoundError),
            (self.path / LEDGER).open(encoding="utf-8", errors="replace") as lines,
        ):
            earlier = next(lines, "").rstrip("\n")
            entries = (line.rstrip("\n").partition(" ")[::-2] for line in lines)
            plain = (entry for entry in entries if entry[0] and "/" not in entry[0] and "\0" not in entry[0])
            self._database.executemany("INSERT OR IGNORE INTO written VALUES (?, ?)", plain)
            names = self._database.execute("SELECT name FROM written")
            if earlier != json.dumps(self._request) and any((self.path / name).exists() for (name,) in names):
                raise InputError(f"{self.path} holds another export, {earlier}: give another --to, or empty it")

    def _write_ledger(self) -> IO[str]:
        """Writes the ledger anew, and opens it to add to."""
        with (self.path / PARTIAL).open("w", encoding="utf-8") as stream:
            stream.write(json.dumps(self._request) + "\n")
            entries = self._database.execute("SELECT name, sha256 FROM written")
            stream.writelines(f"{sha256} {name}\n" for name, sha256 in entries)
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(self.path / PARTIAL, self.path / LEDGER)
        return (self.path / LEDGER).open("a", encoding="utf-8")


def _hash(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
