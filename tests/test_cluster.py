"""The same command on a Dask cluster and through Beam's Job API, with inputs and OUT on a real S3 server.

`make test-slow` runs these.
"""

import json
import sys

import pytest
from clusters import COPY, LINGERING, ON_A_CLUSTER, downloaded, start_stuck_job, start_worker_pool, storage, vectors_job
from jobs import (
    TAGMINE,
    assert_same_keywords,
    read,
    tagmine,
    without_progress,
)
from loopback import wait_until

from tagmine.store.snapshot import open_snapshot

pytestmark = ON_A_CLUSTER
DASK = ["--runner", "DaskRunner", "--dask_client_address", "tcp://127.0.0.1:8786"]


@pytest.fixture(scope="module")
def net(tmp_path_factory, inputs):
    with storage(tmp_path_factory.mktemp("cluster"), inputs) as net:
        scheduler = ["--host", "127.0.0.1", "--no-dashboard"]
        net.start("scheduler", sys.executable, "-m", "distributed.cli.dask_scheduler", *scheduler, port=8786)
        yield net


@pytest.fixture(scope="module")
def workers(net):
    (lingering := net.folder / "lingering.py").write_text(LINGERING)
    command = [sys.executable, "-m", "distributed.cli.dask_worker", "tcp://127.0.0.1:8786", "--preload", lingering]
    options = ["--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", "--no-dashboard"]
    workers = {name: net.start(name, *command, *options) for name in ("worker1", "worker2")}
    wait_until(lambda: all("Registered to" in net.log(name) for name in workers))
    return workers


def test_dask_gives_the_local_keywords_for_pictures(net, workers, inputs, tmp_path):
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


def test_dask_tags_new_images_with_a_kept_model(net, workers, local_vectors):
    net.python(COPY, local_vectors / "model", "s3://bucket/model")
    job = ["tag", "s3://bucket/model", "s3://bucket/in/targets.parquet", "--out", "s3://bucket/tagged"]
    tagmine(*job, *DASK, prefix=net.prefix, env=net.environment)
    assert_same_keywords(downloaded(net, "tagged"), local_vectors)


def test_dask_survives_a_killed_worker(net, workers, local_vectors):
    driver, worker = start_stuck_job(net, "killed", *DASK, "--workers", 6)
    workers[worker].kill()
    assert driver.wait(300) == 0, net.log("killed")
    assert_same_keywords(downloaded(net, "killed"), local_vectors)


def test_portable_job_api(net, local_vectors):
    start_worker_pool(net, "pool")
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
