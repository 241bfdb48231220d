"""Loads the publishers' model code from `transformers`, and their weights from a local folder."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers

from ....store.errors import InputError

_loading = threading.RLock()  # `from_pretrained` changes PyTorch's default type, which is the whole process's


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    """Keeps `transformers` quiet, and turns what it raises into an `InputError`."""
    with _loading:
        restore = _quieten(transformers.logging)
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # it raises the errors of many libraries
            reason = " ".join(str(error).split()) or type(error).__name__
            raise InputError(f"cannot load the model in {folder}: {reason}") from error
        finally:
            restore()


def load_model(name: str, folder: Path, config: dict[str, Any], kind: torch.dtype, **options: Any) -> Any:
    """Returns a model of the class `name`, with every one of its weights read from safetensors."""
    with reading(folder):
        model_class = getattr(transformers, name)
        # A config may name a pickle as its weights, or an attention kernel that is to be fetched and run.
        own = model_class.config_class.from_dict({key: config[key] for key in config if key != "transformers_weights"})
        safely = {"use_safetensors": True, "local_files_only": True, "attn_implementation": "sdpa"}
        model, report = model_class.from_pretrained(
            folder, config=own, dtype=kind, output_loading_info=True, ignore_mismatched_sizes=True, **safely, **options
        )
    if wrong := sorted([*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])]):
        raise InputError(f"the weights in {folder} are not those of this {name}: {wrong[0]} is missing or misshapen")
    return model


def _quieten(log: Any) -> Callable[[], None]:
    verbosity, had_bars = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity_error()
    log.disable_progress_bar()

    def restore() -> None:
        log.set_verbosity(verbosity)
        if had_bars:
            log.enable_progress_bar()

    return restore


class Standardise(torch.nn.Module):
    """Turns bytes into a network's colours on its device, since bytes are less to send. Colours are the last axis."""

    def __init__(self, scale: Any, shift: Any) -> None:
        super().__init__()
        self.scale, self.shift = (torch.nn.Buffer(torch.tensor(each, dtype=torch.float32)) for each in (scale, shift))

    def forward(self, pixels: torch.Tensor, kind: torch.dtype) -> torch.Tensor:
        return torch.addcmul(self.shift, pixels.float(), self.scale).to(kind)
