"""What the cluster tests share: their inputs, a real S3 server that holds them, and the local run's results."""

import os
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from jobs import TAGMINE, embeddings, pictures, program, settings, write_csv, write_parquet
from loopback import Loopback, wait_until

from tagmine.pipelines.job import run

# SeaweedFS has sockets of fixed names in /tmp, so two of its servers would mix. One process takes all these tests.
ON_A_CLUSTER = [pytest.mark.slow, pytest.mark.xdist_group("clusters")]
S3 = {
    "AWS_ENDPOINT_URL": "http://127.0.0.1:8333",
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}
# In its first seconds the server may refuse a request.
FILL_BUCKET = """
import sys, time, pyarrow.fs
from tagmine.store import files
store = pyarrow.fs.S3FileSystem(endpoint_override="http://127.0.0.1:8333", allow_bucket_creation=True)
wanted = {
    "s3://bucket/in" + file.location.removeprefix(sys.argv[1]): files.read_bytes(file.location)
    for file in files.list_files(sys.argv[1])
}
for attempt in range(60):
    try:
        store.create_dir("bucket")
        for location, data in wanted.items():
            files.write_bytes(location, data)
        sys.exit()
    except Exception as error:
        print(error, file=sys.stderr)
        time.sleep(1)
sys.exit("the S3 server takes no files")
"""
COPY = """
import sys
from tagmine.store import files
for file in files.list_files(sys.argv[1]):
    files.write_bytes(sys.argv[2] + file.location.removeprefix(sys.argv[1]), files.read_bytes(file.location))
"""
# Run by a worker as it starts. The task of the annotation stage that takes the file `../linger` never ends.
LINGERING = """
import os, time
from tagmine.pipelines.stages.tag.annotate import AnnotateTargets

def linger(self, task, tally, perform=AnnotateTargets.perform):
    try:
        os.rename("../linger", "lingering")
    except FileNotFoundError:
        return perform(self, task, tally)
    time.sleep(600)

AnnotateTargets.perform = linger
"""
# What `worker_pool_main` runs, but on one address, so that several can share a port.
WORKER_POOL = """
import sys
from apache_beam.runners.worker.worker_pool_main import BeamFnExternalWorkerPoolServicer as Pool
Pool.start(use_process=True, host=sys.argv[1], port=50000)[1].wait_for_termination()
"""


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    rows = pictures(folder, 48)
    for number, row in enumerate(rows[:24]):  # half come from the web, over several hosts
        row["path"] = f"http://127.0.0.{1 + number % 3}:8000/{row['path']}"
    write_csv(folder / "pictures.csv", [*rows, {"id": "dead", "path": "http://127.0.0.1:8000/none.png", "tags": "red"}])
    write_parquet(folder / "reference.parquet", embeddings(3000))
    write_parquet(folder / "targets.parquet", embeddings(200, first=3000).drop_columns("tags"))
    return folder


@contextmanager
def storage(folder, inputs):
    """A network in which the inputs are in s3://bucket/in, and on a web server."""
    weed = program("weed")
    net = Loopback(folder, {**S3, "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])})
    try:
        server = "-dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.volumeSizeLimitMB=64"
        net.start("s3", weed, "server", *server.split(), "-volume.max=32", "-s3", "-s3.port.iceberg=0")
        net.start("web", sys.executable, "-m", "http.server", "8000", "--directory", inputs)
        net.python(FILL_BUCKET, inputs)
        yield net
    finally:
        net.close()


def beam_jar(runner):
    """The jar that .ci/install-tools built, beside the folder in which it put Flink's command."""
    return Path(program("flink")).parents[1] / f"beam-{runner}.jar"


def start_worker_pool(net, name, host="127.0.0.1", **environment):
    return net.start(name, sys.executable, "-c", WORKER_POOL, host, host=host, port=50000, environment=environment)


def start_stuck_job(net, name, *options):
    """Returns a job's driver and a worker's name, once a task is stuck there. The workers must have run LINGERING."""
    (net.folder / "linger").touch()
    driver = net.start(name, TAGMINE, *vectors_job(name), *options)
    wait_until(lambda: not (net.folder / "linger").exists() or driver.poll() is not None)
    assert driver.poll() is None, net.log(name)
    [stuck] = net.folder.glob("*/lingering")
    stuck.unlink()
    return driver, stuck.parent.name


def downloaded(net, name):
    net.python(COPY, f"s3://bucket/{name}", net.folder / f"copy-of-{name}")
    return net.folder / f"copy-of-{name}"


def vectors_job(out):
    """Large enough for the trained, compressed index."""
    inputs = ["s3://bucket/in/reference.parquet", "--targets", "s3://bucket/in/targets.parquet"]
    return ["run", *inputs, "--exact-up-to", "1000", "--out", f"s3://bucket/{out}"]


@pytest.fixture(scope="session")
def local_vectors(inputs, tmp_path_factory):
    out = tmp_path_factory.mktemp("local")
    run(inputs / "reference.parquet", targets=inputs / "targets.parquet", out=out, settings=settings(exact_up_to=1000))
    return out
