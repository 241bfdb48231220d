"""Judges the reference's own tags, for `tag_audit/`."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....mining.auto.audit import UNJUDGED, VERDICTS, Audit, audit
from ....mining.auto.method import Auto
from ....mining.vocabulary.words import Vocabulary
from ....model.folder import ModelFiles
from ....model.model import open_model
from ....store.columns import images_of
from ....store.lists import list_rows, whole
from ....store.schemas import TAG_AUDIT
from ....store.shards import Piece, Shard, read_shard
from ....store.text.casing import with_lower_tags
from ...engine.stage import Output, Stage, Tally
from .vocabulary import open_vocabulary

_BLOCK = 8192


@dataclass(eq=False)
class AuditTags(Stage):
    """Writes a verdict on each tag of the reference. Tasks are `Shard`s of the reference.

    Only the method `auto` judges. With any other, every tag is `unjudged`.
    """

    tagged: list[Piece]  # the pooled reference, with its ids and its tags as they were given
    model: ModelFiles
    title = "Auditing tags"

    def perform(self, task: Shard, tally: Tally) -> Output:
        assert self.model.vocabulary
        vocabulary, model = open_vocabulary(self.model.vocabulary), open_model(self.model)
        given = read_shard(self.tagged, task, ["key", "image_id", "tags"])
        stored = read_shard(self.model.reference.images, task)
        tables = [TAG_AUDIT.empty_table()]
        for start in range(0, len(given), _BLOCK):
            images = images_of(stored.slice(start, _BLOCK), len(vocabulary.names))
            found = Audit(*np.zeros((4, 0), np.int64))
            if isinstance(model.method, Auto):
                found = audit(images, model.method.judge(model.context, model.fitted))
            tables.append(audit_rows(given.slice(start, _BLOCK), found, vocabulary))
            tally.add(len(images))
        table = pa.concat_tables(tables).sort_by([("image_id", "ascending"), ("tag", "ascending")])
        verdicts = {row["values"]: row["counts"] for row in pc.value_counts(table["verdict"]).to_pylist()}
        return Output({"tag_audit": [self.work.put_published("tag_audit", table)]}, {"verdicts": verdicts})


def audit_rows(given: pa.Table, found: Audit, vocabulary: Vocabulary) -> pa.Table:
    """Returns rows of `tag_audit/`.

    A tag is spelled as in `images/`. A keyword from a caption, or a missing one, goes by its name in the vocabulary.
    """
    tags = whole(with_lower_tags(given)["tags"])
    typed = pa.table({"image": list_rows(tags), "tag": tags.flatten()}).group_by(["image", "tag"]).aggregate([])
    typed = typed.append_column("word", pa.array(vocabulary.find(whole(typed["tag"]))))
    images, words, verdicts = (column.astype(np.int64) for column in found[:3])
    judged = pa.table({"image": images, "word": words, "verdict": verdicts, "score": found.chances.astype(np.float32)})
    rows = typed.join(judged, ["image", "word"], join_type="full outer", use_threads=False)
    names = pa.array(vocabulary.names, pa.string()).take(pc.max_element_wise(rows["word"], 0))
    columns = [
        pc.coalesce(rows["tag"], names),
        pa.array(VERDICTS).take(rows["verdict"].fill_null(UNJUDGED)),
        rows["score"],
    ]
    ids = given["image_id"].take(rows["image"])
    return pa.table([pc.list_flatten(ids), *(column.take(list_rows(ids)) for column in columns)], schema=TAG_AUDIT)
