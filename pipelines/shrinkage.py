"""Refuses to replace a snapshot with a much smaller one from the same inputs, which is seldom meant."""

from collections import Counter
from collections.abc import Mapping

from ..sources.inputs import split_format
from ..store import files
from ..store.errors import RunError
from ..store.snapshot import Snapshot

LEAST_SHARE = 0.8


def full_name(typed: str) -> str:
    """Returns a name for an input that is the same however its path was typed."""
    name = split_format(typed)[1]
    return name if name.lower().startswith(("flickr:", "http://", "https://")) else files.absolute(name)


def check_shrinkage(
    command: str, inputs: Mapping[str, str], statuses: Mapping[str, Mapping[str, int]], current: Snapshot
) -> None:
    """Refuses an input that gives far fewer readable images than it did for the current snapshot.

    `inputs` and `statuses` are by collection. A crawl replaces no index, so it may be given a shorter list.
    """
    for earlier in (current.last_run().manifest, current.manifest):
        locations = earlier.get("locations") or {own: full_name(name) for own, name in earlier["inputs"].items()}
        had = {location: Counter(earlier["counts"]["rows"][own]) for own, location in locations.items()}
        for collection, name in inputs.items():
            before, now = had.get(full_name(name), Counter()), Counter(statuses[collection])
            shorter = min(1, now.total() / max(before.total(), 1)) if command == "crawl" else 1
            if now["ok"] < LEAST_SHARE * before["ok"] * shorter:
                raise RunError(
                    f"{name} gives {now['ok']:,} readable images, where the last snapshot has {before['ok']:,}: "
                    f"{_cause(before, now)}. Nothing was published; give --allow-shrink if that is meant"
                )


def _cause(before: Counter[str], now: Counter[str]) -> str:
    status, more = next(iter((now - before).most_common(1)), ("", 0))
    if before.total() - now.total() >= more:
        return f"it has {now.total():,} rows, down from {before.total():,}"
    return f"{more:,} more rows are {status}"


def check_tags_remain(name: str, earlier: Snapshot) -> None:
    """Refuses an input without tags if it had some before, since its column has probably been lost or renamed."""
    manifest = earlier.manifest
    if manifest["counts"].get("tagged_images") and manifest["locations"]["reference"] == full_name(name):
        raise RunError(
            f"{name} has no tags or captions, where the last snapshot had {manifest['counts']['tagged_images']:,} "
            "images with some. Nothing was published; give --allow-shrink if that is meant"
        )
