# pyarrow makes these functions when it is imported, so a type checker cannot see them.
from typing import Any

Expression = Any

def __getattr__(name: str) -> Any: ...
