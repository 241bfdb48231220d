"""Pipes a list through a transform."""

import pickle
import tempfile
import uuid
from pathlib import Path

import apache_beam as beam
from apache_beam.runners.portability.fn_api_runner import FnApiRunner


def through(rows, transform):
    """The rows that come out, by their `id`."""
    with tempfile.TemporaryDirectory() as folder:
        with beam.Pipeline(FnApiRunner()) as pipeline:
            found = pipeline | beam.Create(rows) | transform
            found | beam.Map(lambda row: Path(folder, uuid.uuid4().hex).write_bytes(pickle.dumps(row)))
        return sorted((pickle.loads(path.read_bytes()) for path in Path(folder).iterdir()), key=lambda row: row["id"])
