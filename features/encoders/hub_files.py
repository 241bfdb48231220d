"""Finds the files of a model that is named `hf:OWNER/NAME[@REVISION]`: on the hub, or in the user's folder.

Only JSON, safetensors and a tokenizer's vocabulary are ever downloaded or read: no code, and no pickle.
"""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...store.errors import InputError
from . import hub
from .settings import EncoderSettings

PREFIX = "hf:"
_NAME = re.compile(r"hf:(\w[\w.-]*/\w[\w.-]*)(?:@(\w[\w.-]*(?:/\w[\w.-]*)*))?", re.ASCII)
_SHARD = re.compile(r"[\w.-]+\.safetensors")


@dataclass(frozen=True)
class HubFiles:
    repository: str
    revision: str | None
    folder: str | None  # read in place of the hub

    @classmethod
    def of(cls, settings: EncoderSettings) -> HubFiles:
        """`settings` name this encoder alone."""
        if not (named := _NAME.fullmatch(settings.encoder or "")):
            raise InputError(f"--encoder {settings.encoder} is not of the form hf:OWNER/NAME or hf:OWNER/NAME@REVISION")
        return cls(named[1], named[2], settings.weights)

    def pinned(self) -> str:
        """Returns the encoder's name with the commit that its revision stands for now."""
        revision = self.revision if self.folder else hub.commit_of(self.repository, self.revision or "main")
        return f"{PREFIX}{self.repository}{f'@{revision}' if revision else ''}"

    def find(self, *names: str) -> Path:
        """Returns the first of these files that the model has. All of a model's files lie in one folder."""
        if self.folder:
            own = Path(self.folder, self.repository.partition("/")[2])
            paths = ((own if own.is_dir() else Path(self.folder)) / name for name in names)
            found = next(filter(Path.is_file, paths), None)
        elif len(names) == 1:  # whose error tells a missing file from a model that is gated or gone
            found = hub.download(self.repository, self.revision or "main", names[0])
        else:
            found = hub.download_any(self.repository, self.revision or "main", names)
        if found is None:
            pickles = "; weights in other formats can run code, and are never read" * ("model.safetensors" in names)
            raise InputError(f"{self.folder or self.repository} has no {names[0]}{pickles}")
        return found

    def config(self) -> dict[str, Any]:
        return _read_object(self.find("config.json"))

    def preprocessing(self) -> Path:
        return self.find("preprocessor_config.json", "processor_config.json")

    def weights(self) -> list[Path]:
        found = self.find("model.safetensors", "model.safetensors.index.json")
        if found.suffix == ".safetensors":
            return [found]
        places = _read_object(found).get("weight_map")
        shards = sorted(set(map(str, places.values()))) if isinstance(places, dict) else []
        if not shards or not all(map(_SHARD.fullmatch, shards)):
            raise InputError(f"{found} must list safetensors files that lie beside it")
        return [self.find(name) for name in shards]

    def tokenizer(self) -> list[Path]:
        options = self.find("tokenizer_config.json")
        is_sentencepiece = _read_object(options).get("tokenizer_class") == "SiglipTokenizer"
        return [options, self.find("spiece.model" if is_sentencepiece else "tokenizer.json")]


def _read_object(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"cannot read {path}: {error}") from None
