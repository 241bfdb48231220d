"""Every method by name. A method's module is imported only when it is chosen, so `--help` stays quick."""

import importlib
from typing import TYPE_CHECKING

from ...store.errors import InputError
from ..settings import MiningSettings

if TYPE_CHECKING:
    from ..method import Method

METHODS = {
    "auto": "auto.Auto",
    "vote": "vote.Vote",
    "reverse": "reverse.Reverse",
}


def make_method(settings: MiningSettings) -> "Method":
    if settings.method not in METHODS:
        raise InputError(f"unknown method {settings.method!r}; choose one of {', '.join(METHODS)}")
    module, name = METHODS[settings.method].split(".")
    return getattr(importlib.import_module(f".{module}", __package__), name)()
