"""Finds the real evaluation data, which is not part of the project."""

import os
from pathlib import Path

import pytest

ROOT = Path(os.environ.get("TAGMINE_DATA", Path(__file__).parents[1] / "../shared/data")).resolve()


def data(name):
    """The path of a data set; skips the calling test where it is absent."""
    if not (ROOT / name).exists():
        pytest.skip(f"{name} is not under TAGMINE_DATA")
    return ROOT / name
