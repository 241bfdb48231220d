"""The same command on a real Flink cluster, set up by the files in deploy/. `make test-slow` runs these.

Each of the two task managers has its own Python worker pool, and all that they share is an S3 server.
"""

import fnmatch
import json
import os
import shutil
import signal
import subprocess
import zipfile
from pathlib import Path

import psutil
import pytest
import yaml
from apache_beam.metrics import MetricsFilter
from apache_beam.portability.api import beam_job_api_pb2
from apache_beam.runners.portability.portable_runner import PortableMetrics
from clusters import LINGERING, ON_A_CLUSTER, beam_jar, downloaded, start_stuck_job, start_worker_pool, storage
from google.protobuf import json_format
from jobs import assert_same_keywords, program, tagmine, without_progress
from loopback import wait_until

from tagmine.pipelines.engine.on_flink import RESTARTS

pytestmark = ON_A_CLUSTER
DEPLOY = Path(__file__).parents[1] / "deploy"
ENDED = ("FINISHED", "CANCELED", "FAILED")


class Flink:
    def __init__(self, net):
        self.net, self.home = net, Path(program("flink")).resolve().parents[1]
        self.pools, self.managers = {}, {}  # both by the pool's name
        self.seen = set()
        self.options = ["--config", DEPLOY / "flink.toml", "--flink_master=127.0.0.1:8081"]
        self.options.append(f"--flink_job_server_jar={beam_jar('flink')}")
        (conf := net.folder / "conf").mkdir()
        shutil.copy(DEPLOY / "flink-config.yaml", conf / "config.yaml")
        shutil.copy(self.home / "conf/log4j-console.properties", conf)
        (conf / "sitecustomize.py").write_text(LINGERING)
        self._start("jobmanager", "jobmanager.sh", "127.0.0.1")
        for number in (1, 2):
            path = os.pathsep.join([str(conf), os.environ.get("PYTHONPATH", "")])
            self.pools[f"pool{number}"] = start_worker_pool(net, f"pool{number}", f"127.0.1.{number}", PYTHONPATH=path)
            self._start_task_manager(number)

    def _start(self, name, script, localhost, *options):
        """Each JVM has its own meaning of `localhost`, as it would in a pod, and so finds its own worker pool."""
        home, hosts = self.net.folder / name, self.net.folder / f"{name}.hosts"
        hosts.write_text(f"127.0.0.1 flink-jobmanager {os.uname().nodename}\n{localhost} localhost\n")
        environment = {
            "JAVA_HOME": str(self.home.parent / "java"),  # .ci/install-tools links the Java 17 that Flink needs
            "FLINK_CONF_DIR": str(self.net.folder / "conf"),
            "FLINK_LOG_DIR": str(home),
            "FLINK_PID_DIR": str(home),
            "JVM_ARGS": f"-XX:TieredStopAtLevel=1 -Djdk.net.hosts.file={hosts} -Djava.io.tmpdir={home}",
        }
        return self.net.start(name, self.home / "bin" / script, "start-foreground", *options, environment=environment)

    def _start_task_manager(self, number):
        name = f"taskmanager{number}"
        options = [f"taskmanager.resource-id={name}", "taskmanager.host=127.0.0.1", "taskmanager.numberOfTaskSlots=2"]
        options = [word for option in options for word in ("-D", option)]
        self.managers[f"pool{number}"] = self._start(name, "taskmanager.sh", f"127.0.1.{number}", *options)

    def ask(self, *paths):
        """Returns the REST API's answers."""
        urls = [f"http://127.0.0.1:8081/{path}" for path in paths]
        command = [*self.net.prefix, program("curl"), "-sSf", "--noproxy", "*", "-w", "\n", *urls]
        return [json.loads(line) for line in subprocess.check_output(command, text=True).splitlines()]

    def new_job(self):
        """Returns the one job that was submitted during the test, once it has ended."""
        [job] = {job["id"] for job in self.ask("jobs")[0]["jobs"]} - self.seen
        wait_until(lambda: self.ask(f"jobs/{job}")[0]["state"] in ENDED, seconds=60, pause=0.5)
        return self.ask(f"jobs/{job}")[0]

    def counters(self, job):
        [accumulator] = self.ask(f"jobs/{job['jid']}/accumulators")[0]["user-task-accumulators"]
        metrics = PortableMetrics(json_format.Parse(accumulator["value"], beam_job_api_pb2.GetJobMetricsResponse()))
        found = metrics.query(MetricsFilter().with_namespace("tagmine"))["counters"]
        return {counter.key.metric.name: counter.attempted for counter in found}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, inputs):
    with storage(tmp_path_factory.mktemp("flink"), inputs) as net:
        flink = Flink(net)
        wait_until(lambda: all("Successful registration" in net.log(f"taskmanager{number}") for number in (1, 2)))
        yield flink


@pytest.fixture
def flink(cluster):
    wait_until(lambda: cluster.ask("overview")[0]["slots-available"] == 4, pause=0.5)
    cluster.seen = {job["id"] for job in cluster.ask("jobs")[0]["jobs"]}
    return cluster


def test_one_job_on_both_task_managers_gives_the_local_keywords_and_counts(flink, inputs, tmp_path):
    options = ["--encoder", "classic", "--allow-private-hosts"]
    how = {"prefix": flink.net.prefix, "env": flink.net.environment}
    tagmine("run", inputs / "pictures.csv", "--out", tmp_path, *options, **how)
    job = ["run", "s3://bucket/in/pictures.csv", "--out", "s3://bucket/pictures"]
    done = tagmine(*job, *options, *flink.options, **how)
    assert not without_progress(done.stderr)
    assert_same_keywords(downloaded(flink.net, "pictures"), tmp_path)

    job = flink.new_job()
    assert (job["name"], job["state"]) == ("tagmine", "FINISHED")
    # A step without tasks passes a single element on, so only one with tasks reaches both task managers.
    steps = flink.ask(*(f"jobs/{job['jid']}/vertices/{v['id']}" for v in job["vertices"] if "Perform" in v["name"]))
    busy = [{slot["taskmanager-id"] for slot in step["subtasks"] if slot["metrics"]["read-records"]} for step in steps]
    assert {"taskmanager1", "taskmanager2"} in busy
    counters = flink.counters(job)
    assert (counters["rows.reference.ok"], counters["requested"], counters["AnnotateTargets.items"]) == (48, 25, 48)
    assert counters["FetchUrls.tasks"] > 1
    assert flink.ask("jars")[0]["files"] == []


def test_a_refused_input_ends_the_job_as_it_does_locally(flink, tmp_path):
    (tmp_path / "twice.csv").write_text("id,path,tags\n1,a.png,red\n1,b.png,blue\n")
    job = ["run", tmp_path / "twice.csv", "--encoder", "classic", "--out"]
    local = tagmine(*job, tmp_path / "out", status=2)
    done = tagmine(
        *job, "s3://bucket/refused", *flink.options, status=2, prefix=flink.net.prefix, env=flink.net.environment
    )
    [message] = without_progress(done.stderr)
    assert [message] == without_progress(local.stderr)
    assert flink.new_job()["state"] == "CANCELED"


def test_stopping_the_driver_cancels_the_job_and_ends_its_tasks(flink):
    driver, pool = start_stuck_job(flink.net, "stopped", *flink.options)
    [worker] = psutil.Process(flink.pools[pool].pid).children()
    driver.send_signal(signal.SIGTERM)
    assert driver.wait(60) == 130
    assert without_progress(flink.net.log("stopped")) == ["tagmine: interrupted; the same command carries on from here"]
    assert flink.new_job()["state"] == "CANCELED"
    wait_until(lambda: not worker.is_running(), seconds=60)


def test_flinks_settings_are_options_that_its_jar_declares(flink):
    """Flink ignores a key that it does not know. A class file holds a text after its length in two bytes."""
    [dist] = flink.home.glob("lib/flink-dist-*.jar")
    with zipfile.ZipFile(dist) as jar:
        names = fnmatch.filter(jar.namelist(), "org/apache/flink/configuration/*Options.class")
        declared = b"".join(map(jar.read, names))
    for key in [*yaml.safe_load((DEPLOY / "flink-config.yaml").read_text()), *RESTARTS]:
        assert len(key).to_bytes(2) + key.encode() in declared, key


def test_a_job_survives_a_killed_task_manager(flink, local_vectors):
    """This is the last test, since it leaves half a cluster."""
    driver, pool = start_stuck_job(flink.net, "killed", *flink.options)
    flink.managers[pool].kill()
    assert driver.wait(300) == 0, flink.net.log("killed")
    assert_same_keywords(downloaded(flink.net, "killed"), local_vectors)
    job = flink.new_job()
    assert job["state"] == "FINISHED"
    assert flink.ask(f"jobs/{job['jid']}/exceptions")[0]["exceptionHistory"]["entries"]
