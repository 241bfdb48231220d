"""Makes the summary that is printed when a job has ended."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable
from typing import Any

from ..features.encoders.devices import unused_gpu
from .terminal import printable

_MUCH_UNUSED = 0.2  # unused pictures or vectors are mentioned from this share of the images in use
FOLDER_HINT = "--folder-tags would use the names of its subfolders as tags"


def summary(manifest: dict[str, Any], out: str) -> str:
    counts, lines = manifest["counts"], {}
    for collection, statuses in counts["rows"].items():
        failed = {status: count for status, count in statuses.items() if status != "ok"}
        name = collection.capitalize() if manifest["command"] == "run" else "Images"
        lines[name] = f"{statuses['ok']:,} of {sum(statuses.values()):,} rows ok"
        lines[name] += f"; failed: {counted(failed, 20)}" if failed else ""
    if passed_over := sum(map(Counter, counts["passed_over"].values()), Counter[str]()):
        lines["Not read"] = counted(dict(passed_over.most_common()), 12)
    if damaged := counts["metadata_errors"]:
        lines["Metadata"] = f"damaged for {damaged:,} of the images; see metadata_error in images/"
    if counts["failing_hosts"]:
        lines["Failed at"] = counted(counts["failing_hosts"], 5)
    lines["New work"] = f"{counts['requested']:,} URLs requested"
    if manifest["command"] != "crawl":
        lines["New work"] += f", {counts['encoded']:,} images encoded"
        lines |= _keywords(manifest) | _unused(counts, out)
    lines["Published"] = f"{out} in {manifest['timings']['total']:.1f} s"
    return "\n".join(f"{name:<10} {printable(text)}" for name, text in lines.items())


def summary_event(manifest: dict[str, Any], out: str) -> dict[str, Any]:
    """Returns the summary for `--json`: the manifest's fields that say what the job did."""
    names = ("command", "snapshot", "published", "encoder", "counts", "timings")
    return {"out": out, **{name: manifest[name] for name in names if name in manifest}}


def _keywords(manifest: dict[str, Any]) -> dict[str, str]:
    counts, vocabulary = manifest["counts"], manifest["vocabulary"]
    lines = {
        "Encoder": manifest["encoder"],
        "Keywords": f"{counts['keywords']:,} keywords, {counts['pairs']:,} index rows, "
        f"{counts['annotated']:,} images annotated, {counts['unannotated']:,} got no keyword",
        "Commonest": counted(counts["commonest"], 6) or "none was likely enough",
    }
    could_use_gpu = manifest["settings"].get("device") == "auto" and re.search("siglip|dinov2|hf:", manifest["encoder"])
    if counts["encoded"] and could_use_gpu and (reason := unused_gpu()):
        lines["GPU"] = f"this machine's was not used: {reason}"
    if counts["duplicates"]:
        lines["Duplicates"] = f"{counts['duplicates']:,} images are copies of others; see duplicate_of in images/"
    if "corrections" in counts:
        lines["Corrected"] = _corrections(counts["corrections"], manifest["unused_corrections"])
    if manifest["command"] == "tag":
        return lines
    if vocabulary["built_in"]:
        tagged = counts["tagged_images"]
        lack = f"tags or captions for only {tagged:,} of its images" if tagged else "no tags or captions"
        lines["Words"] = f"the built-in everyday vocabulary, since the input has {lack}"
        if counts["subfolders"]:
            lines["Words"] += f"; {FOLDER_HINT}"
    if not vocabulary["english"] and not re.search("siglip2|^embedding|^words", manifest["encoder"]):
        lines["Language"] = "many of the words are not English; `--encoder siglip2` reads other languages"
    if unseen := vocabulary["unseen"]:
        lines["Not found"] = f"{len(unseen):,} listed words that no reference image has: {first(unseen, 5)}"
    if vocabulary["reasons"] and not vocabulary["listed"]:
        reasons = (f"{tag} ({reason})" for tag, reason in vocabulary["reasons"].items())
        lines["Left out"] = f"{first(reasons, 3)}; see `tagmine keywords --dropped`"
    if judged := {
        verdict: counts["tags"][verdict] for verdict in ("kept", "wrong", "missing") if verdict in counts["tags"]
    }:
        lines["Tags"] = ", ".join(f"{count:,} {verdict}" for verdict, count in judged.items()) + "; see tag_audit/"
    return lines


def _corrections(counts: dict[str, int], unused: dict[str, list[str]]) -> str:
    causes = {"no_image": "name no readable target", "no_keyword": "name a word that cannot be a keyword"}
    left = (f"{counts[name]:,} {cause} ({first(unused[name], 3)})" for name, cause in causes.items() if counts[name])
    return "; ".join([f"{counts['obeyed']:,} corrections obeyed", *left])


def _unused(counts: dict[str, Any], out: str) -> dict[str, str]:
    unused = counts["unused"]
    if max(unused.values()) < _MUCH_UNUSED * sum(statuses["ok"] for statuses in counts["rows"].values()):
        return {}
    held = " and ".join(f"{count:,} {kind}" for kind, count in unused.items() if count)
    return {"Unused": f"{held} are stored for other images; `tagmine gc {shlex.quote(out)}` deletes them"}


def counted(counts: dict[str, int], most: int) -> str:
    return first((f"{name or 'no host'} ({count:,})" for name, count in counts.items()), most)


def first(texts: Iterable[str], most: int) -> str:
    texts = list(texts)
    return ", ".join(texts[:most]) + (", ..." if len(texts) > most else "")
