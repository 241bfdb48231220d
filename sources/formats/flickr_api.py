"""Calls Flickr's search API with the user's key, within the hourly limit and with retries."""

import collections
import http.client
import json
import os
import ssl
import threading
import time
import urllib.error
import urllib.request
from typing import Any
from urllib.parse import urlencode

from ...crawl.download import is_temporary
from ...crawl.environment import tls_context
from ...crawl.headers import retry_after
from ...store.errors import InputError, RunError

ENDPOINT = "https://api.flickr.com/services/rest/"
CALLS_AN_HOUR = 3600
RETRY_WAITS = (1, 4, 16, 60)
_LONGEST_WAIT = 3600  # seconds that a Retry-After may ask for
_DOWN_FOR_NOW = ("0", "10", "105", "201")  # Flickr's codes for the search, or the whole service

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
    request = urllib.request.Request(url, headers={"User-Agent": "tagmine"})
    tls = tls_context() if request.type == "https" else None
    waits = list(RETRY_WAITS)
    while True:
        _wait_for_turn()
        try:
            return _photos(request, tls)
        except _Refusal as refusal:
            if not waits or not refusal.may_pass or refusal.wait > _LONGEST_WAIT:
                raise RunError(f"the Flickr search failed: {_without_key(str(refusal), key)}") from None
            time.sleep(max(waits.pop(0), refusal.wait))


class _Refusal(Exception):
    def __init__(self, message: str, *, may_pass: bool, wait: float | None = None) -> None:
        super().__init__(message)
        self.may_pass, self.wait = may_pass, wait or 0.0


def _photos(request: urllib.request.Request, tls: ssl.SSLContext | None) -> dict[str, Any]:
    try:
        with urllib.request.urlopen(request, timeout=30, context=tls) as response:
            answer = json.loads(response.read(1 << 25))
        if answer["stat"] == "ok" and isinstance(answer["photos"]["photo"], list):
            return answer["photos"]
        code = str(answer["code"])
    except urllib.error.HTTPError as error:
        wait = retry_after(error.headers.get("Retry-After", ""), error.headers.get("Date", ""))
        raise _Refusal(str(error), may_pass=is_temporary(f"http_{error.code}"), wait=wait) from None
    except (OSError, http.client.HTTPException) as error:
        is_untrusted = isinstance(getattr(error, "reason", None), ssl.SSLCertVerificationError)
        raise _Refusal(str(error), may_pass=not is_untrusted) from None
    except ValueError, LookupError, TypeError:
        raise _Refusal("the reply is cut off, or not Flickr's", may_pass=True) from None
    if code == "100":
        raise InputError("Flickr refused the key in FLICKR_API_KEY")
    raise _Refusal(f"error {code}, {answer.get('message')}", may_pass=code in _DOWN_FOR_NOW)


def _without_key(message: str, key: str) -> str:
    return " ".join(message.replace(key, "…").split())[:200]
