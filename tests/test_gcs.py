"""OUT on `gs://`, through Arrow's own client and an emulator of the service, which like it has no folders."""

import json
import sys

import pytest
from jobs import embeddings, write_parquet
from loopback import Loopback

JOB = """
import json, sys
import pyarrow.fs
from tagmine.index.keywords import open_index
from tagmine.pipelines.job import run
from tagmine.store import files
from tagmine.store.upkeep.garbage import collect_garbage

emulator = pyarrow.fs.GcsFileSystem(anonymous=True, scheme="http", endpoint_override="127.0.0.1:9023")
files._object_store = lambda bucket: emulator
names = [run(source, out="gs://bucket/out").name for source in sys.argv[1:]]

def kept():
    return sorted({file.location.split("/")[5] for file in files.list_files("gs://bucket/out/snapshots")})

before, garbage = kept(), collect_garbage("gs://bucket/out")
print(json.dumps([names, before, kept(), len(open_index("gs://bucket/out").search("subject1", top=3))]))
"""


@pytest.mark.slow
def test_snapshots_are_pruned_and_collected(tmp_path):
    sources = [write_parquet(tmp_path / f"{size}.parquet", embeddings(size)) for size in (300, 300, 280)]
    net = Loopback(tmp_path, {})
    try:
        options = ["--host=127.0.0.1", "--port=9023", "--in-memory", "--default-bucket=bucket", "--quiet"]
        net.start("gcs", sys.executable, "-m", "gcp_storage_emulator", "start", *options, port=9023)
        names, after_runs, after_gc, hits = json.loads(net.python(JOB, *sources))
    finally:
        net.close()
    assert (after_runs, after_gc, hits) == (names[1:], names[2:], 3)
