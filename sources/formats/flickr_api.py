"""Calls Flickr's search API with the user's key, within the hourly limit and with retries."""

import collections
import http.client
import json
import os
import threading
import time
import urllib.request
from typing import Any
from urllib.parse import urlencode

from ...store.errors import InputError, RunError

ENDPOINT = "https://api.flickr.com/services/rest/"
CALLS_AN_HOUR = 3600
RETRY_WAITS = (1, 4, 16, 60)

_calls: collections.deque[float] = collections.deque()
_turn = threading.Lock()


def _wait_for_turn() -> None:
    with _turn:
        if len(_calls) >= CALLS_AN_HOUR:
            time.sleep(max(0, _calls.popleft() + 3600 - time.monotonic()))
        _calls.append(time.monotonic())


def call(query: dict[str, Any]) -> dict[str, Any]:
    key = os.environ.get("FLICKR_API_KEY", "").strip()
    if not key:
        raise InputError("a Flickr search needs a key in the environment variable FLICKR_API_KEY")
    fixed = {"method": "flickr.photos.search", "api_key": key, "format": "json", "nojsoncallback": 1, "media": "photos"}
    extras = {"extras": "tags,license,url_m,owner_name,date_upload"}
    url = f"{os.environ.get('FLICKR_API_URL', ENDPOINT)}?{urlencode(query | fixed | extras)}"
    problem = ""
    for wait in (0, *RETRY_WAITS):
        time.sleep(wait)
        _wait_for_turn()
        try:
            request = urllib.request.Request(url, headers={"User-Agent": "tagmine"})
            with urllib.request.urlopen(request, timeout=30) as response:
                answer = json.loads(response.read(1 << 25))
        except (OSError, ValueError, http.client.HTTPException) as error:
            problem = _without_key(str(error), key)
            continue
        if answer.get("stat") == "ok":
            return answer["photos"]
        code = str(answer.get("code"))
        problem = _without_key(f"error {code}, {answer.get('message')}", key)
        if code == "100":
            raise InputError("Flickr refused the key in FLICKR_API_KEY")
        if code not in ("10", "105"):  # the search, or the whole service, is down for now
            break
    raise RunError(f"the Flickr search failed: {problem}")


def _without_key(message: str, key: str) -> str:
    return " ".join(message.replace(key, "…").split())[:200]
