"""Describes and reads a model's folder: `model.json`, and the files that it lists, which are named by their content."""

import json
import os
from dataclasses import dataclass, field, replace
from typing import Any

from ..features.encoders.settings import EncoderSettings
from ..features.pictures.settings import PictureSettings
from ..index.reference import Effort, ReferenceFiles
from ..mining.settings import MiningSettings
from ..store import files
from ..store.errors import InputError
from ..store.shards import Piece, name_piece, named_piece
from ..store.snapshot import MODEL, MODEL_LISTING, Snapshot, find_snapshot, open_snapshot

MODEL_VERSION = 1
# The options that tagging depends on, by their public names. The others have done their work once a model is fitted.
_MINING = (
    "method",
    "top_k",
    "min_score",
    "reinforce",
    "progressive",
    "word_relation",
    "exclusive",
    "verify",
    "yes_above",
)
_ENCODING = ("encoder", "image_size", "weights", "precision", "crops")
_PICTURES = ("max_pixels", "stored_side")


@dataclass(frozen=True)
class ModelFiles:
    """Holds the locations of a model's parts, and its settings. It is small, so it can be sent to workers."""

    reference: ReferenceFiles
    vocabulary: Piece | None  # None in format 1
    words: Piece
    correlations: list[Piece]
    correlation_table: list[Piece]  # the same, as `word_correlations/` publishes them
    fitted: Piece  # the clusters, and what the method fitted
    settings: MiningSettings
    encoder: str  # the encoder's identity
    encoding: EncoderSettings | None  # resolved; None if the vectors came from an `embedding` column
    pictures: PictureSettings
    feedback: tuple[Piece, ...] = ()  # from corrections: that of `run`, and then that of any `tag`
    facts: dict[str, Any] = field(default_factory=dict, repr=False)  # the manifest's `method` and `vocabulary`

    @property
    def trained(self) -> Piece:
        return self.reference.trained

    @property
    def pieces(self) -> list[Piece]:
        single = [self.trained, self.vocabulary, self.words, self.fitted]
        several = [*self.reference.images, *self.reference.indexes, *self.correlations, *self.correlation_table]
        return [*filter(None, single), *several, *self.feedback]

    def listing(self) -> bytes:
        """Returns the content of `model.json`."""

        def names(pieces: Any) -> list[Any]:
            return [name_piece(piece, piece.location.rpartition("/")[0]) for piece in pieces]

        reference = self.reference
        listing = {
            "model_version": MODEL_VERSION,
            "encoder": self.encoder,
            "encoding": self.encoding and {name: getattr(self.encoding, name) for name in _ENCODING},
            "pictures": {name: getattr(self.pictures, name) for name in _PICTURES},
            "mining": {name: getattr(self.settings, name) for name in _MINING},
            "words": reference.words,
            "search": {
                "probes": reference.effort.probes,
                "shortlist": reference.effort.shortlist,
                "memory_gb": reference.memory_gb,
            },
            "facts": self.facts,
            "files": {
                "reference": names(reference.images),
                "index": names(reference.indexes),
                "trained": names([self.trained]),
                "vocabulary": names([self.vocabulary]),
                "words": names([self.words]),
                "correlations": names(self.correlations),
                "word_correlations": names(self.correlation_table),
                "fitted": names([self.fitted]),
                "feedback": names(self.feedback),
            },
        }
        return json.dumps(listing, indent=1).encode()

    def with_limits(self, top_k: int | None, min_score: float | None) -> ModelFiles:
        """Returns the model with `top_k` and `min_score` in place of its own, where they are given."""
        given = {name: value for name, value in {"top_k": top_k, "min_score": min_score}.items() if value is not None}
        return replace(self, settings=replace(self.settings, **given))


def find_model(location: str | os.PathLike[str]) -> ModelFiles:
    """Returns the model of a model's folder, an output folder or a snapshot. Raises `InputError`."""
    folder = files.absolute(location)
    try:
        if files.exists(f"{folder}/{MODEL_LISTING}"):  # past the links, which the next run moves
            return _read_model(os.path.realpath(folder) if files.is_local(folder) else folder)
        parent, _, name = folder.rpartition("/")
        for out in [folder, *[parent] * (name == MODEL)]:  # an object store has no link OUT/model
            if find_snapshot(out):
                return model_of(open_snapshot(out))
    except OSError as error:
        raise InputError(f"cannot read the model in {folder}: {error}") from None
    problem = f"has no {MODEL_LISTING}" if files.exists(folder) else "does not exist"
    raise InputError(f"there is no model in {location}, which {problem}: give an output folder or its {MODEL}/ folder")


def model_of(snapshot: Snapshot) -> ModelFiles:
    if not (names := snapshot.manifest.get(MODEL)):
        cause = (
            "holds only a crawl"
            if snapshot.last_run().manifest["command"] == "crawl"
            else "was written by an earlier tagmine"
        )
        raise InputError(f"{snapshot.out} {cause}, with no model: `tagmine run` on it writes one")
    return _read_model(f"{snapshot.out}/{names[0].rpartition('/')[0]}")


def damaged_model(location: str, problem: str = "is damaged") -> InputError:
    return InputError(f"the model's file {location} {problem}: copy the model again, or run its job again")


def _read_model(folder: str) -> ModelFiles:
    location = f"{folder}/{MODEL_LISTING}"
    try:
        listing = files.read_json(location)
        if (version := listing["model_version"]) > MODEL_VERSION:
            raise InputError(
                f"the model in {folder} has version {version}, and this tagmine reads up to {MODEL_VERSION}: upgrade it"
            )
        model = _from_listing(listing, folder)
    except FileNotFoundError:
        raise damaged_model(location, "is missing") from None
    except ValueError, KeyError, TypeError:
        raise damaged_model(location) from None
    sizes = {file.location: file.size for file in files.list_files(folder, recursive=False)}
    for piece in model.pieces:
        if sizes.get(piece.location) != piece.size:
            raise damaged_model(piece.location, "is damaged" if piece.location in sizes else "is missing")
    return model


def _from_listing(listing: dict[str, Any], folder: str) -> ModelFiles:
    found = {kind: [named_piece(name, folder) for name in names] for kind, names in listing["files"].items()}
    if any("/" in piece.location[len(folder) + 1 :] for pieces in found.values() for piece in pieces):
        raise ValueError("a file outside the folder")
    [trained], [vocabulary], [words], [fitted] = (found[kind] for kind in ("trained", "vocabulary", "words", "fitted"))
    search, mining = listing["search"], {name: listing["mining"][name] for name in _MINING}
    effort = Effort(search["probes"], search["shortlist"])
    return ModelFiles(
        reference=ReferenceFiles(
            found["reference"], found["index"], trained, listing["words"], search["memory_gb"], effort
        ),
        vocabulary=vocabulary,
        words=words,
        correlations=found["correlations"],
        correlation_table=found["word_correlations"],
        fitted=fitted,
        settings=replace(MiningSettings(**mining), exclusive=tuple(mining["exclusive"])),
        encoder=listing["encoder"],
        encoding=listing["encoding"] and EncoderSettings(**{name: listing["encoding"][name] for name in _ENCODING}),
        pictures=PictureSettings(**{name: listing["pictures"][name] for name in _PICTURES}),
        feedback=tuple(found.get("feedback", ())),
        facts=listing["facts"],
    )
