"""Keeps a Flickr search's replies until it is complete, so that one that fails or is killed can go on later."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ...store import files
from ...store.hashes import digest

KEPT_SECONDS = 7 * 86_400


class SavedReplies:
    """Remembers values in files of a `folder`. Without one it remembers nothing."""

    def __init__(self, folder: str | None, search: str) -> None:
        self._folder, self._prefix = folder, f"{folder}/{digest(search)}-"
        # A search with no end date ends when it first began, or a later attempt would ask other questions.
        self.began: int = self.get("began", _now)
        if _now() - self.began > KEPT_SECONDS:
            self.forget()
            self.began = self.get("began", _now)

    def get(self, question: object, answer: Callable[[], Any]) -> Any:
        if self._folder is None:
            return answer()
        location = f"{self._prefix}{digest(question)}.json"
        with suppress(FileNotFoundError, ValueError):
            return files.read_json(location)
        files.write_json(location, value := answer())
        return value

    def forget(self) -> None:
        if self._folder is not None:
            found = files.list_files(self._folder)
            files.remove_all(file.location for file in found if file.location.startswith(self._prefix))


def _now() -> int:
    return int(time.time())
