"""Connects the page's marks with the file of corrections."""

import unicodedata

from ..index.lookups import Row
from ..store import files
from ..store.corrections import CORRECTIONS, VERDICTS, Correction, add_verdicts, read_corrections
from ..store.errors import InputError
from ..store.snapshot import Snapshot
from ..store.text.spelling import normalise
from .library import Library

_LONGEST_KEYWORD = 100


class Marks:
    """Reads and adds to one file of corrections, which may be edited by hand meanwhile. Threads may share it."""

    def __init__(self, snapshot: Snapshot, location: str | None) -> None:
        usual = f"{snapshot.out}/{CORRECTIONS}"
        self.location = files.absolute(
            location or snapshot.last_run().manifest.get("settings", {}).get("corrections") or usual
        )
        run = "The next run" if self.location == usual else f"The next run with --corrections {self.location}"
        self._note = f"Saved. {run} applies it."
        self._last_read: tuple[str | None, list[Correction]] = None, []

    def standing(self, library: Library, ids: list[str]) -> list[Row]:
        """Returns the verdicts on some images, or on all if there are no `ids`, newest first.

        Each keyword is spelled as the index spells it.
        """
        found = {
            (one.image_id, library.spelled(one.keyword)): "right" if one.is_right else "wrong"
            for one in self._read()
            if not ids or one.image_id in ids
        }
        rows = [{"image_id": image_id, "keyword": word, "verdict": said} for (image_id, word), said in found.items()]
        return rows[::-1]

    def add(self, library: Library, image_id: str, word: str, verdict: str) -> Row:
        """Records a verdict, and returns all that stand on the image."""
        if verdict not in VERDICTS:
            raise InputError(f"the verdict must be one of {', '.join(VERDICTS)}")
        if not 0 < len(typed := normalise(word)) <= _LONGEST_KEYWORD or not _is_text(typed):
            raise InputError(f"a keyword must be 1 to {_LONGEST_KEYWORD} characters, with no control character")
        words = [keyword := library.spelled(word)]
        if verdict == "undone":  # in each spelling that was typed into the file
            own = [one.keyword for one in self._read() if one.image_id == image_id]
            words = [other for other in own if library.spelled(other) == keyword]
        else:
            library.target(image_id)
        if words:
            add_verdicts(self.location, [(image_id, other, verdict) for other in words])
        note = "The mark was taken back." if verdict == "undone" else self._note
        return {"corrections": self.standing(library, [image_id]), "note": note}

    def _read(self) -> list[Correction]:
        try:
            stamp = files.stamp(self.location)
        except FileNotFoundError:
            return []
        if (last := self._last_read)[0] != stamp:
            last = self._last_read = stamp, read_corrections(self.location)
        return last[1]


def _is_text(word: str) -> bool:
    return not any(unicodedata.category(letter) in ("Cc", "Cs") for letter in word)
