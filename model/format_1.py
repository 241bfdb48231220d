"""Opens the model that a snapshot of format 1 keeps among its work files."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..features.encoders.settings import EncoderSettings
from ..features.pictures.settings import PictureSettings
from ..index.reference import Effort, ReferenceFiles, open_reference
from ..mining.head import Head, Sums, head_words
from ..mining.method import Context
from ..mining.registry import make_method
from ..mining.settings import MiningSettings
from ..store.columns import images_of
from ..store.shards import named_piece, read_shard
from ..store.snapshot import Snapshot
from ..store.work import read_data
from . import encoders, parts
from .folder import ModelFiles
from .model import Model, read_words
from .preparing import Centring
from .reading import read_word_vectors
from .wordnet import with_wordnet


def model_files(snapshot: Snapshot, searchable: dict[str, Any]) -> ModelFiles:
    """Returns a snapshot's model. `searchable` is the content of the work file that its manifest names by that key."""
    work, model, options = f"{snapshot.out}/work", searchable["model"], snapshot.manifest["settings"]
    stored, encoding = model["reference"], searchable["encoding"]
    images, indexes = ([named_piece(name, work) for name in stored[kind]] for kind in ("images", "indexes"))
    trained = named_piece(searchable["trained"], work)
    effort = Effort(stored["effort"]["probes"], stored["effort"]["shortlist"])
    encoder = snapshot.manifest["encoder"].partition(" in the boxes ")[0]
    if encoding:
        encoding = encoders.as_stored(EncoderSettings(**encoding | {"font": ()}), 1)
        # Away from its own size, SigLIP v1 lacks the registers of v2. Its vectors are near enough to count as v2's.
        today = encoders.identity(encoding)
        encoder = today if today.replace("px v2", "px v1") == encoder else encoder
    return ModelFiles(
        reference=ReferenceFiles(images, indexes, trained, stored["words"], stored["memory_gb"], effort),
        vocabulary=None,
        words=named_piece(model["words"], work),
        correlations=[named_piece(name, work) for name in model["correlations"]],
        correlation_table=[],
        fitted=named_piece(model["fitted"], work),
        settings=MiningSettings(**model["settings"]),
        encoder=encoder,
        encoding=encoding,
        pictures=PictureSettings(options["max_pixels"], options["stored_side"]),
    )


def read_context(stored: ModelFiles) -> Context:
    clusters = parts.restore_clusters(read_data(stored.fitted)[0])
    words = read_words(stored.words, stored.correlations)
    return Context(open_reference(stored.reference), words, clusters, stored.settings)


def read_model(stored: ModelFiles) -> Model:
    """Reads a model for tagging. Format 1 has no head, so the method `auto` is fitted anew, in memory."""
    context, settings = read_context(stored), stored.settings
    words = with_wordnet(context.words, settings)
    if settings.method != "auto":
        return Model(replace(context, words=words), parts.restore_fitted(read_data(stored.fitted)[1]))
    known = head_words(np.where(words.indexed, words.counts, 0), len(words.names))
    shards = (images_of(read_shard([piece]), len(words.names)) for piece in stored.reference.images)
    head = Head.fit(Sums.total(Sums.of(shard, known) for shard in shards), known)
    mean = Centring.read(stored.trained).mean
    text = read_word_vectors(stored.encoding, words.names, np.flatnonzero(words.indexed), mean)
    context = replace(context, words=replace(words, head=head, text=text))
    return Model(context, make_method(settings).fit(context))
