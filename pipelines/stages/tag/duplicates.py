"""Finds the images that are copies or near-duplicates of others, and names their originals in `images/`."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....index.duplicates import BANDS, LONG, SHORT, Signer, band_keys, chains, connected, originals
from ....store import files
from ....store.columns import pack, unpack
from ....store.shards import Piece, read_shard
from ....store.spans import Span, covering, read_span
from ...engine.stage import Output, Reduction, Stage, Tally

_LINKS = pa.schema({"key": pa.int64(), "other": pa.int64()})
_SIGNED_LINKS = _LINKS.append(pa.field("signature", pa.binary(LONG // 8)))
_NAME = ["collection", "image_id"]


@dataclass(eq=False)
class SignImages(Stage):
    """Lists each image's signature once for each band, keyed by that band. Tasks are pieces of vectors."""

    signer: Signer
    title = "Signing images"

    def perform(self, task: Piece, tally: Tally) -> Output:
        rows = read_shard([task], columns=["key", "vector"])
        signatures = self.signer.sign(unpack(rows["vector"], np.float32), SHORT)
        keys = band_keys(signatures).ravel()
        image = (order := np.argsort(keys, kind="stable")) // BANDS
        table = {"key": keys[order], "content": rows["key"].to_numpy()[image], "signature": pack(signatures[image])}
        tally.add(len(rows))
        return Output({"signatures": [self.work.put_keyed(self.work.scratch("signatures"), pa.table(table))]})


@dataclass(eq=False)
class FindDuplicates(Reduction):
    """Links the images whose short signatures are near. Tasks are `Span`s of the signatures' keys."""

    signatures: list[Piece]
    share: float
    title = "Finding duplicates"

    def perform(self, task: Span, tally: Tally) -> pa.Table:
        links = _LINKS.empty_table()
        for rows in read_span(self.signatures, task):
            links = self.merge([links, self._link(rows)])
            tally.add(len(rows) // BANDS)
        return links

    def _link(self, rows: pa.Table) -> pa.Table:
        """Returns a row for each image that has a near-duplicate here, with the first image of their chain."""
        rows = rows.sort_by([("key", "ascending"), ("content", "ascending")])
        firsts = chains(unpack(rows["signature"], np.uint64), self.share)
        linked = np.flatnonzero(np.bincount(firsts)[firsts] > 1)
        return pa.table([rows["content"].take(linked), rows["content"].take(firsts[linked])], schema=_LINKS)

    def merge(self, partials: list[pa.Table]) -> pa.Table:
        """Returns a row for each linked image, in the order of their keys, with the first image that it leads to."""
        links = pa.concat_tables(partials)
        contents, numbers = np.unique(links["key"].to_numpy(), return_inverse=True)
        firsts = connected(numbers, np.searchsorted(contents, links["other"]), len(contents))
        return pa.table([contents, contents[firsts]], schema=_LINKS)

    def finish(self, merged: pa.Table) -> Output:
        return Output({"links": [self.work.put_keyed(self.work.scratch("links"), merged)] if len(merged) else []})


@dataclass(eq=False)
class ChooseOriginals(Reduction):
    """Checks the links by long signatures, and chooses each copy's original. Tasks are `Span`s of content keys."""

    links: list[Piece]
    vectors: list[Piece]
    signer: Signer | None  # None if there are no vectors, and so no links
    repeated: list[Piece]  # the contents that have several ids in one collection
    members: list[Piece]
    title = "Choosing originals"

    def perform(self, task: Span, tally: Tally) -> pa.Table:
        signed = [_SIGNED_LINKS.empty_table()]
        if self.signer and len(links := read_shard(self.links, covering(task), schema=_LINKS)):
            keys = links["key"].to_numpy()
            for shard, rows in zip(task, read_span(self.vectors, task, ["key", "vector"]), strict=True):
                first, end = np.searchsorted(keys, shard.first), np.searchsorted(keys, shard.last, "right")
                if first < end:
                    vectors = rows["vector"].take(np.searchsorted(rows["key"], keys[first:end]))
                    signatures = pack(self.signer.sign(unpack(vectors, np.float32), LONG))
                    signed.append(links.slice(first, end - first).append_column("signature", signatures))
        return self.merge(signed)

    def merge(self, partials: list[pa.Table]) -> pa.Table:
        return pa.concat_tables(partials)

    def finish(self, merged: pa.Table) -> Output:
        repeated = [read_shard([piece])["key"].to_numpy() for piece in self.repeated]
        if not len(wanted := np.unique(np.concatenate([merged["key"].to_numpy(), *repeated]))):
            return Output()
        images = self._named(wanted)
        links = merged.take(pc.index_in(images["key"], merged["key"].combine_chunks()))
        groups = np.searchsorted(wanted, pc.coalesce(links["other"], images["key"]))
        groups = 2 * groups + pc.equal(images["collection"], "targets").to_numpy()
        signatures = unpack(links["signature"].fill_null(bytes(LONG // 8)), np.uint64)
        found = originals(signatures, groups, self.signer.share if self.signer else 0)
        table = images.select(["key", *_NAME]).append_column("original", images["image_id"].take(found))
        duplicates = table.filter(found != np.arange(len(found)))
        return Output({"duplicates": [self.work.put_keyed(self.work.scratch("duplicates"), duplicates)]})

    def _named(self, contents: np.ndarray) -> pa.Table:
        """Returns a row for each id of these contents in each collection, the largest picture first."""
        found = []
        for piece in self.members:
            rows = read_shard([piece], columns=["key", *_NAME, "width", "height"])
            places = np.searchsorted(contents[:-1], rows["key"])
            found.append(rows.filter(contents[places] == rows["key"].to_numpy()))
        rows = pa.concat_tables(found)
        rows = rows.append_column("pixels", pc.multiply(rows["width"].cast(pa.int64()), rows["height"]))
        images = rows.group_by(["key", *_NAME], use_threads=False).aggregate([("pixels", "max")])
        return images.sort_by([("pixels_max", "descending"), ("image_id", "ascending"), ("collection", "ascending")])


@dataclass(eq=False)
class MarkDuplicates(Stage):
    """Writes `images/` again, with `duplicate_of`. A task is a tuple of that table's files."""

    duplicates: Piece
    title = "Marking duplicates"

    def perform(self, task: tuple[Piece, ...], tally: Tally) -> Output:
        duplicates, pieces = read_shard([self.duplicates]).drop_columns("key"), []
        for piece in task:
            images = files.open_dataset([piece.location]).to_table()
            rows = images.select([*_NAME, "status"]).append_column("row", pa.arange(0, len(images)))
            rows = duplicates.join(rows, _NAME, join_type="right outer", use_threads=False).sort_by("row")
            named = pc.if_else(pc.equal(rows["status"], "ok"), rows["original"], None)
            images = images.set_column(images.schema.get_field_index("duplicate_of"), "duplicate_of", named)
            pieces.append(self.work.put_published("images", images))
            tally.add(len(images))
        return Output({"images": pieces})
