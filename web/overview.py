"""Gathers what the page says of a run as a whole: what was published, and what failed."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np
import pyarrow.compute as pc

from ..crawl.urls import host_of
from ..index.lookups import Row, scan
from ..store.snapshot import Snapshot
from .describing import clip

_BANDS = (0, 0.3, 0.5, 0.7, 0.9, 1)  # the edges of the ranges in which scores are counted
_EXAMPLES = 5  # failed rows that are shown for each collection and status
_FAILURES = 50_000  # failed rows that are read to tell why each host failed


def summarise(snapshot: Snapshot) -> dict[str, Any]:
    """Returns what the page needs of the manifest."""
    manifest = snapshot.manifest
    facts = {name: manifest.get(name) for name in ("published", "inputs", "counts", "timings", "encoder")}
    method = manifest.get("method", {}).get("name")
    return {"name": snapshot.out.rpartition("/")[2], "snapshot": snapshot.name, "method": method, **facts}


def describe_run(snapshot: Snapshot) -> dict[str, Any]:
    """Returns the published `scores`, the `failures` by collection and status, and the `hosts` with most failures."""
    hosts = snapshot.manifest["counts"]["failing_hosts"]
    reasons: dict[str, Counter[str]] = {host: Counter() for host in hosts}
    examples: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    left = _FAILURES
    for batch in scan(snapshot, ["collection", "status", "image_id", "uri", "error"], pc.field("status") != "ok"):
        for row in batch[:left].select(["uri", "status"]).to_pylist():
            reasons.get(host_of(row["uri"] or ""), Counter())[row["status"]] += 1
        left = max(0, left - len(batch))
        for collection in batch["collection"].unique().to_pylist():
            rows = batch.filter(pc.equal(batch["collection"], collection))
            for status in rows["status"].unique().to_pylist():
                own = examples[collection][status]
                for row in rows.filter(pc.equal(rows["status"], status))[: _EXAMPLES - len(own)].to_pylist():
                    own.append({name: clip(row[name]) for name in ("image_id", "uri", "error")})
    by_host = [{"host": clip(host), "rows": rows, "reasons": dict(reasons[host])} for host, rows in hosts.items()]
    return {"scores": _scores(snapshot), "failures": examples, "hosts": by_host}


def _scores(snapshot: Snapshot) -> dict[str, Any] | None:
    if "keyword_index" not in snapshot.manifest["files"]:
        return None
    counts, total = np.zeros(len(_BANDS) - 1, int), 0.0
    for batch in snapshot.dataset("keyword_index").to_batches(["score"], batch_readahead=1, fragment_readahead=2):
        scores = batch["score"].to_numpy()
        counts += np.histogram(scores, np.array(_BANDS, np.float32))[0]
        total += scores.sum(dtype=float).item()
    bands = [{"from": _BANDS[n], "to": _BANDS[n + 1], "pairs": pairs} for n, pairs in enumerate(counts.tolist())]
    return {"mean": total / counts.sum().item(), "bands": bands[::-1]} if counts.any() else None
