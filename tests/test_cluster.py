"""The same command on a Dask cluster and through Beam's Job API, with inputs and OUT on a real S3 server."""

import json
import sys

import pytest
from jobs import (
    TAGMINE,
    assert_same_keywords,
    embeddings,
    pictures,
    program,
    read,
    settings,
    tagmine,
    without_progress,
    write_csv,
    write_parquet,
)
from loopback import Loopback, wait_until

from tagmine.pipelines.job import run
from tagmine.store.snapshot import open_snapshot

S3 = {
    "AWS_ENDPOINT_URL": "http://127.0.0.1:8333",
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}
DASK = ["--runner", "DaskRunner", "--dask_client_address", "tcp://127.0.0.1:8786"]
MAKE_BUCKET = """
import time, pyarrow.fs
store = pyarrow.fs.S3FileSystem(endpoint_override="http://127.0.0.1:8333", allow_bucket_creation=True)
for attempt in range(60):
    try:
        store.create_dir("bucket")
        with store.open_output_stream("bucket/ready") as stream:
            stream.write(b"1")
        break
    except OSError:
        time.sleep(1)
"""
COPY = """
import sys
from tagmine.store import files
for file in files.list_files(sys.argv[1]):
    files.write_bytes(sys.argv[2] + file.location.removeprefix(sys.argv[1]), files.read_bytes(file.location))
"""
WORKER_POOL = """
from apache_beam.runners.worker.worker_pool_main import BeamFnExternalWorkerPoolServicer as Pool
Pool.start(port=50000)[1].wait_for_termination()
"""
# Tells the test when a task of the annotation stage is under way on this worker, and then lingers to be killed.
DOOMED = """
import pathlib, time
from tagmine.pipelines.stages.annotate import AnnotateTargets

def linger(self, task, tally):
    pathlib.Path("annotating").touch()
    time.sleep(600)

AnnotateTargets.perform = linger
"""


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    rows = pictures(folder, 48)
    for number, row in enumerate(rows[:24]):  # half come from the web, over several hosts
        row["path"] = f"http://127.0.0.{1 + number % 3}:8000/{row['path']}"
    write_csv(folder / "pictures.csv", [*rows, {"id": "dead", "path": "http://127.0.0.1:8000/none.png", "tags": "red"}])
    write_parquet(folder / "reference.parquet", embeddings(3000))
    write_parquet(folder / "targets.parquet", embeddings(200, first=3000).drop_columns("tags"))
    return folder


@pytest.fixture(scope="module")
def net(tmp_path_factory, inputs):
    weed = program("weed")
    net = Loopback(tmp_path_factory.mktemp("cluster"), S3)
    try:
        server = "-dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.volumeSizeLimitMB=64"
        net.start("s3", weed, "server", *server.split(), "-volume.max=32", "-s3", "-s3.port.iceberg=0")
        net.start("web", sys.executable, "-m", "http.server", "8000", "--directory", inputs)
        scheduler = ["--host", "127.0.0.1", "--no-dashboard"]
        net.start("scheduler", sys.executable, "-m", "distributed.cli.dask_scheduler", *scheduler, port=8786)
        for name in ("worker1", "worker2"):
            start_worker(net, name)
        net.python(MAKE_BUCKET)
        net.python(COPY, inputs, "s3://bucket/in")
        yield net
    finally:
        net.close()


def start_worker(net, name, *more):
    options = ["--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", "--no-dashboard", *more]
    worker = net.start(name, sys.executable, "-m", "distributed.cli.dask_worker", "tcp://127.0.0.1:8786", *options)
    wait_until(lambda: "Registered to" in net.log(name))
    return worker


def downloaded(net, name):
    net.python(COPY, f"s3://bucket/{name}", net.folder / f"copy-of-{name}")
    return net.folder / f"copy-of-{name}"


def vectors_job(out):
    """Large enough for the trained, compressed index."""
    inputs = ["s3://bucket/in/reference.parquet", "--targets", "s3://bucket/in/targets.parquet"]
    return ["run", *inputs, "--exact-up-to", "1000", "--out", f"s3://bucket/{out}"]


@pytest.fixture(scope="module")
def local_vectors(inputs, tmp_path_factory):
    out = tmp_path_factory.mktemp("local")
    run(inputs / "reference.parquet", targets=inputs / "targets.parquet", out=out, settings=settings(exact_up_to=1000))
    return out


def test_dask_gives_the_local_keywords_for_pictures(net, inputs, tmp_path):
    options = ["--encoder", "classic", "--allow-private-hosts"]
    how = {"prefix": net.prefix, "env": net.environment}
    tagmine("run", inputs / "pictures.csv", "--out", tmp_path, "--workers", 3, *options, **how)
    done = tagmine("run", "s3://bucket/in/pictures.csv", "--out", "s3://bucket/pictures", *options, *DASK, **how)
    assert not without_progress(done.stderr)
    out = downloaded(net, "pictures")
    assert_same_keywords(out, tmp_path)
    assert open_snapshot(out).manifest["counts"]["rows"] == {"reference": {"ok": 48, "http_404": 1}}
    assert len(read(out, "images")) == 49
    assert not list((out / "work").glob("leases/*"))

    again = tagmine("run", "s3://bucket/in/pictures.csv", "--out", "s3://bucket/pictures", *options, *DASK, **how)
    assert "0 URLs requested, 0 images encoded" in again.stdout
    hits = tagmine("query", "s3://bucket/pictures", "red", "--json", "--top", 3, **how).stdout.splitlines()
    assert [int(json.loads(hit)["image_id"]) % 4 for hit in hits] == [0, 0, 0]


def test_dask_survives_a_killed_worker(net, local_vectors):
    (net.folder / "doomed.py").write_text(DOOMED)
    doomed = start_worker(net, "doomed", "--preload", net.folder / "doomed.py")
    job = net.start("job", TAGMINE, *vectors_job("killed"), *DASK, "--workers", 6)
    wait_until(lambda: (net.folder / "doomed/annotating").exists() or job.poll() is not None)
    assert job.poll() is None, net.log("job")
    doomed.kill()
    assert job.wait(300) == 0, net.log("job")
    assert_same_keywords(downloaded(net, "killed"), local_vectors)


def test_portable_job_api(net, local_vectors):
    net.start("pool", sys.executable, "-c", WORKER_POOL, port=50000)
    service = "apache_beam.runners.portability.local_job_service_main"
    net.start("jobs", sys.executable, "-m", service, "--port=8099", port=8099)
    portable = "--runner PortableRunner --job_endpoint localhost:8099 --environment_type EXTERNAL"
    options = [*portable.split(), "--environment_config", "localhost:50000"]
    tagmine(*vectors_job("portable"), *options, prefix=net.prefix, env=net.environment)
    assert_same_keywords(downloaded(net, "portable"), local_vectors)


def test_two_runs_on_one_prefix_leave_it_whole(net, local_vectors):
    jobs = {name: net.start(name, TAGMINE, *vectors_job("shared")) for name in ("first", "second")}
    for name, job in jobs.items():
        assert job.wait(300) == 0, net.log(name)
    assert_same_keywords(downloaded(net, "shared"), local_vectors)
