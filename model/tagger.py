"""Defines `Tagger`, which gives new pictures a model's keywords inside any Python program. It does not import Beam."""

import logging
import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from more_itertools import chunked
from PIL import Image
from scipy import sparse

from ..index.reference import ShardedReference
from ..mining.vocabulary.words import Vocabulary
from ..store.errors import InputError, RunError, damaged_file
from ..store.hashes import content_keys
from ..store.images import Images
from ..store.options import check_group
from ..store.records import Loaded
from ..store.work import read_data
from . import parts
from .folder import ModelFiles, damaged_model, find_model
from .matching import NO_ENCODER, check_vectors, encoding_for_pictures, on_device, with_encoder_files
from .model import Model
from .preparing import Centring
from .row_encoder import RowEncoder
from .rows import Row, given_vectors, has_failed, has_vector, own_words, text, usable_vectors

Picture = bytes | bytearray | memoryview | str | os.PathLike[str] | Image.Image
_RESULT = pa.schema({"image": pa.int64(), "rank": pa.int32(), "keyword": pa.string(), "score": pa.float32()})
_BATCH = 256
_ONE_PICTURE = (bytes, bytearray, memoryview, str, os.PathLike, Image.Image)
_log = logging.getLogger("tagmine")


class Tagger:
    """Gives a picture the keywords that the model's job would give it. Threads may share one."""

    def __init__(self, stored: ModelFiles, model: Model) -> None:
        """Wraps a model that is already open. To open one, use `Tagger.load`."""
        self._stored, self._model, self._centring = stored, model, Centring.read(stored.trained)
        self._encoder = stored.encoding and RowEncoder(encoding_for_pictures(stored), stored.pictures)
        self._vocabulary: Vocabulary | None = None
        if stored.vocabulary:
            self._vocabulary = parts.restore_vocabulary(read_data(stored.vocabulary))

    @classmethod
    def load(
        cls,
        model: str | os.PathLike[str],
        *,
        top_k: int | None = None,
        min_score: float | None = None,
        encoder: str | None = None,
        weights: str | None = None,
        device: str = "auto",
    ) -> Tagger:
        """Reads all of a model into memory, from an output folder or a copy of its `model/`. Raises `InputError`.

        `top_k` and `min_score` replace the model's own. `encoder` and `weights` say where its ONNX file or its folder
        of weights lies now. `device` is "auto", "cpu" or "cuda".
        """
        return cls.read(choose_model(model, top_k, min_score, encoder, weights, device))

    @classmethod
    def read(cls, stored: ModelFiles) -> Tagger:
        try:
            return cls(stored, Model.read(stored, ShardedReference(stored.reference).held()))
        except RunError as error:
            raise (damaged_model(location) if (location := damaged_file(error)) else error) from None
        except OSError as error:
            raise InputError(f"cannot read the model: {error}") from None

    def tag(self, images: Picture | Iterable[Picture]) -> pa.Table:
        """Tags files' bytes, paths or PIL images. Returns `image` (its position), `rank`, `keyword` and `score`.

        A picture that cannot be read gets no row, and a warning in the log `tagmine`. `tag_rows` returns the reason.
        """
        pictures: Any = [images] if isinstance(images, _ONE_PICTURE) else images
        rows = ({"path" if isinstance(each, str | os.PathLike) else "data": each} for each in pictures)
        tables = [_RESULT.empty_table()]
        for number, batch in enumerate(chunked(rows, _BATCH)):
            outcomes, best = self._tag(batch)
            for position, outcome in enumerate(outcomes, number * _BATCH):
                if outcome.status != "ok":
                    _log.warning("image %d was not tagged (%s): %s", position, outcome.status, outcome.error)
            tables.append(best.set_column(0, "image", pa.array(best["image"].to_numpy() + number * _BATCH)))
        return pa.concat_tables(tables)

    def tag_rows(self, rows: Iterable[Row]) -> list[dict[str, Any]]:
        """Tags dicts with `path`, `data` or `embedding`, and perhaps their own `tags` or `caption`.

        Returns copies with `status`, `error`, and the lists `keywords` and `scores`, best first.
        """
        tagged = []
        for batch in chunked(rows, _BATCH):
            outcomes, best = self._tag(batch)
            starts = np.searchsorted(best["image"].to_numpy(), np.arange(len(batch) + 1)).tolist()
            keywords, scores = best["keyword"].to_pylist(), best["score"].to_pylist()
            for row, outcome, start, end in zip(batch, outcomes, starts[:-1], starts[1:], strict=True):
                results = {"keywords": keywords[start:end], "scores": scores[start:end]}
                tagged.append({**row, "status": outcome.status, "error": outcome.error, **results})
        return tagged

    def prepare(self, rows: Sequence[Row]) -> tuple[list[Loaded], Images | None]:
        """Returns each row's outcome, and the rows that are ok as prepared images.

        Either all of the rows have vectors, or none has.
        """
        if has_vector(rows[0]):
            vectors = given_vectors(rows)
            lengths, made_by = map(len, filter(len, vectors)), (text(row, "encoder") for row in rows)
            check_vectors(self._stored, len(self._centring.mean), lengths, made_by)
            outcomes, encoded = usable_vectors(rows, vectors, by_picture=self._stored.encoding is not None)
        elif self._encoder:
            outcomes, encoded = self._encoder.encode(rows)
        elif all("embedding" in row or has_failed(row) for row in rows):
            outcomes, encoded = usable_vectors(rows, given_vectors(rows), by_picture=False)
        else:
            raise InputError(NO_ENCODER)
        if encoded is None:
            return outcomes, None
        good = [row for row, outcome in zip(rows, outcomes, strict=True) if outcome.status == "ok"]
        keys = content_keys(pa.array([outcome.sha256 for outcome in outcomes if outcome.status == "ok"]))
        captions, terms = own_words(good)
        tags = sparse.csr_array((len(good), len(self._model.names)), dtype=np.float32)
        if terms is not None and self._vocabulary:
            tags = self._vocabulary.matrix(terms)
        return outcomes, self._centring.prepare(
            pa.table({"key": keys, "owner": keys, "caption": captions}), encoded, tags
        )

    def _tag(self, rows: Sequence[Row]) -> tuple[list[Loaded], pa.Table]:
        """Returns each row's outcome, and one table of all their keywords."""
        outcomes, tables = dict[int, Loaded](), [_RESULT.empty_table()]
        is_given = np.array(list(map(has_vector, rows)))
        for own in filter(len, (np.flatnonzero(is_given), np.flatnonzero(~is_given))):
            found, images = self.prepare([rows[number] for number in own.tolist()])
            outcomes.update(zip(own.tolist(), found, strict=True))
            good = own[[outcome.status == "ok" for outcome in found]]
            size = 1 if self._model.method.together else _BATCH  # so that no picture depends on the others
            for number, block in enumerate(images.blocks(size) if images else []):
                best = self._model.keywords(block).best.select(_RESULT.names)
                tables.append(best.set_column(0, "image", pa.array(good[best["image"].to_numpy() + number * size])))
        best = pa.concat_tables(tables)
        return [outcomes[number] for number in range(len(rows))], best.take(np.argsort(best["image"], kind="stable"))


def choose_model(
    model: str | os.PathLike[str],
    top_k: int | None,
    min_score: float | None,
    encoder: str | None,
    weights: str | None,
    device: str,
) -> ModelFiles:
    """Finds a model, and applies the options of `Tagger.load` to it."""
    stored = with_encoder_files(find_model(model).with_limits(top_k, min_score), encoder, weights)
    check_group(stored.settings)
    return on_device(stored, device)
