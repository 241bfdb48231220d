"""Pages through all of a Flickr query's results, though Flickr cuts each query off."""

from collections.abc import Callable, Generator, Iterator
from typing import Any

from ..parts import ERROR, STATUS

PER_PAGE = 500  # what is asked for. Flickr may give fewer
MOST_RESULTS = 4000  # after these, a query repeats its pages
WINDOW_RESULTS = 3000  # totals are estimates, so windows are split well short of that

Photo = dict[str, Any]
Ask = Callable[[dict[str, Any]], dict[str, Any]]


def photos_between(ask: Ask, query: dict[str, str], start: int, end: int, wanted: float) -> Iterator[Photo]:
    """Yields the photos uploaded between two times, both included, newest first. Some may come twice.

    A window of time with too many is halved. One that is cut off all the same goes on from its oldest photo.
    """
    windows = [(start, end)]
    while windows:
        start, end = windows.pop()
        dated = query | {"min_upload_date": start, "max_upload_date": end, "per_page": PER_PAGE}
        reply = ask(dated)
        total = int(reply.get("total") or 0)
        if min(total, wanted) > WINDOW_RESULTS and start < end:
            middle = (start + end) // 2
            windows += [(start, middle), (middle + 1, end)]
            continue
        times, is_cut_off = yield from _pages(ask, dated, reply)
        if not (is_cut_off and times):
            continue
        if start <= (oldest := min(times.values())) < end:
            windows.append((start, oldest))
        elif start < oldest == end:
            windows += [(start, end - 1), (end, end)]
        elif start == end and total != len(times):
            error = f"Flickr gives only {len(times)} of the photos that were uploaded in one second"
            yield {"id": f"{query['tags']}@{end}", STATUS: "search_cut_short", ERROR: error}


def _pages(
    ask: Ask, query: dict[str, Any], reply: dict[str, Any]
) -> Generator[Photo, None, tuple[dict[str, int], bool]]:
    """Yields a query's photos, from its first `reply` on. Each reply says anew how many pages there are.

    Returns their upload times by id, and whether Flickr stopped short, by an empty page or one that it had given.
    """
    times: dict[str, int] = {}
    for page in range(1, MOST_RESULTS + 1):
        reply = reply if page == 1 else ask(query | {"page": page})
        new = [photo for photo in reply["photo"] if photo["id"] not in times]
        times |= {photo["id"]: int(photo.get("dateupload") or 0) for photo in new}
        yield from new
        pages = int(reply.get("pages") or 0)
        if times and not new:
            break
        if page >= pages:
            return times, len(times) >= MOST_RESULTS
        if len(times) >= MOST_RESULTS or (not times and page * PER_PAGE >= MOST_RESULTS):
            break
    return times, True
