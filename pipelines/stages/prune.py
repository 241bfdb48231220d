"""Stage: drop removed images from storage, and delete the work files that no later run can use."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...store import files
from ...store.records import RECORDS
from ...store.shards import EVERYTHING, Piece, Shard, count_shard, read_shard
from ...store.work import write_keyed
from ..engine.executor import Executor
from ..engine.stage import Output, Stage, Tally
from .catalog import Catalog
from .encode import vector_kind


@dataclass(eq=False)
class DropRemoved(Stage):
    """A task is some packs, or other encoders' vectors. Each is rewritten in place with only the rows still in use."""

    records: list[Piece]
    sources: list[Piece]
    title = "Dropping removed images"

    def perform(self, task: tuple[Piece, ...], tally: Tally) -> Output:
        names = [self.work.name_of(piece.location) for piece in task]
        ours = pc.field("pack").isin(names)
        in_use = pa.concat_tables(read_shard([piece], schema=RECORDS).filter(ours) for piece in self.records)
        for piece, name in zip(task, names, strict=True):
            table = read_shard([piece])
            keys = table["key"].to_numpy()
            if name.startswith("pictures/"):
                wanted = in_use.filter(pc.field("pack") == name)["key"]
            else:
                wanted = read_shard(self.sources, Shard(keys[0], keys[-1]), ["key"])["key"] if len(keys) else keys
            if not (kept := np.isin(keys, wanted)).any():
                files.remove(piece.location)
            elif not kept.all():
                with files.writing(piece.location) as stream:
                    write_keyed(table.filter(kept), stream)
            tally.add(1)
        return Output()


def prune_work(executor: Executor, catalog: Catalog, sources: list[Piece], identity: str) -> None:
    work = executor.work
    packs, others, unused = [], [], []
    for file in files.list_files(f"{work.out}/work"):
        name = work.name_of(file.location)
        if file.location in executor.needed or name.startswith("leases/") or name in ("lock", "tagmine.json"):
            continue
        if name in catalog.packs:
            packs.append(Piece(file.location, file.size))
        elif name.startswith("vectors/") and name.endswith(".parquet") and not name.startswith(vector_kind(identity)):
            others.append(Piece(file.location, file.size))
        else:
            unused.append(file.location)
    with ThreadPoolExecutor(8) as pool:
        # Records go before the pictures that they point to, so that a crash leaves none dangling.
        list(pool.map(files.remove, [location for location in unused if "/work/records/" in location]))
        list(pool.map(files.remove, unused))
        rows = list(pool.map(lambda piece: count_shard([piece], EVERYTHING), packs))
    stale = [
        piece for piece, count in zip(packs, rows, strict=True) if count > catalog.packs[work.name_of(piece.location)]
    ]
    files.remove_folder(work.at("progress"))
    if stale := stale + others:
        step = min(len(stale), max(executor.runner.workers, len(stale) // 256))
        tasks = [tuple(stale[first::step]) for first in range(step)]
        executor.run_anew(DropRemoved(work, catalog.records, sources), tasks, len(stale))


def prune_crawl(executor: Executor) -> None:
    """Only the tables that each crawl writes anew. What an earlier run mined, or another input fetched, stays."""
    kinds = ("rows", "ids", "pending", "records", "images", "members")
    for file in (file for kind in kinds for file in files.list_files(executor.work.at(kind))):
        if file.location not in executor.needed:
            files.remove(file.location)
    files.remove_folder(executor.work.at("progress"))
