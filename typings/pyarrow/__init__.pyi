# pyarrow ships no types: its classes are compiled.
from typing import Any

def __getattr__(name: str) -> Any: ...
