"""deploy/ is checked against what can be had without Docker, Kubernetes or a cloud account."""

import re
import tomllib
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from apache_beam.options.pipeline_options import PipelineOptions
from jobs import embeddings, program, tagmine, write_parquet

from tagmine.cli.main import make_parser
from tagmine.cli.options import settings_of

ROOT = Path(__file__).parents[1]
MANIFESTS = {
    runner: list(yaml.safe_load_all((ROOT / "deploy" / name).read_text()))
    for runner, name in {"dask": "kubernetes.yaml", "flink": "kubernetes-flink.yaml"}.items()
}
each_runner = pytest.mark.parametrize("runner", MANIFESTS)


def of_kind(runner, *kinds):
    return [definition for definition in MANIFESTS[runner] if definition["kind"] in kinds]


def pods(runner):
    specs = [definition["spec"] for definition in of_kind(runner, "Deployment", "CronJob")]
    return [spec.get("jobTemplate", {"spec": spec})["spec"]["template"] for spec in specs]


def containers(runner):
    return {container["name"]: container for pod in pods(runner) for container in pod["spec"]["containers"]}


@each_runner
def test_kubernetes_objects_follow_their_schemas(runner):
    for definition in MANIFESTS[runner]:
        assert kubernetes_validate.validate(definition, "1.32", strict=True)


@pytest.mark.parametrize(
    ("runner", "beam_args"), [("dask", ["--dask_client_address=tcp://tagmine-scheduler:8786"]), ("flink", [])]
)
def test_the_cron_jobs_arguments_are_ours(runner, beam_args):
    assert make_parser().parse_known_args(containers(runner)["driver"]["args"])[1] == beam_args


@each_runner
def test_every_container_has_a_cpu_limit(runner):
    """Without one, `store.process.cores` counts every core of the node."""
    assert len(containers(runner)) >= 3
    assert all("cpu" in container["resources"].get("limits", {}) for container in containers(runner).values())


@each_runner
def test_the_network_policy_covers_every_pod(runner):
    [policy] = of_kind(runner, "NetworkPolicy")
    covered = policy["spec"]["podSelector"]
    assert policy["spec"]["ingress"] == [{"from": [{"podSelector": covered}]}]
    assert all(covered["matchLabels"].items() <= pod["metadata"]["labels"].items() for pod in pods(runner))


def test_the_flink_files_agree():
    config = yaml.safe_load((ROOT / "deploy/flink-config.yaml").read_text())
    beam = tomllib.loads((ROOT / "deploy/flink.toml").read_text())["beam"]
    [service], named = of_kind("flink", "Service"), containers("flink")
    ports = {port["name"]: port["port"] for port in service["spec"]["ports"]}
    assert config["jobmanager.rpc.address"] == service["metadata"]["name"]
    assert config["blob.server.port"] == ports["blob"]
    assert beam["flink_master"] == f"{service['metadata']['name']}:{ports['rest']}"
    assert config["taskmanager.numberOfTaskSlots"] == int(named["worker-pool"]["resources"]["limits"]["cpu"])
    assert f" {beam['flink_job_server_jar']}\n" in (ROOT / "deploy/Dockerfile").read_text()
    [tested] = re.findall(r"^flink=(.*)", (ROOT / ".ci/install-tools").read_text(), re.M)
    assert named["jobmanager"]["image"] == named["taskmanager"]["image"] == f"flink:{tested}-java17"


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ([], 2, "the Flink runner needs a cluster: give --flink_master"),
        (["--flink_master=127.0.0.1:8081", "--metod=knn"], 2, "unknown option or argument --metod=knn"),
        (["--config", ROOT / "deploy/flink.toml", "--flink_job_server_jar=no.jar"], 2, "--flink_job_server_jar names"),
        (["--flink_master=me:secret@127.0.0.1:8081"], 1, "no Flink cluster answers at http://127.0.0.1:8081"),
    ],
)
def test_a_flink_job_that_cannot_start_says_why(tmp_path, options, status, message):
    source = write_parquet(tmp_path / "in.parquet", embeddings(10))
    job = ["run", source, "--out", tmp_path / "out", "--runner=FlinkRunner", *options]
    [line] = tagmine(*job, status=status, prefix=[program("unshare"), "-rn"]).stderr.splitlines()
    assert line.startswith(f"tagmine: {message}")


@pytest.mark.parametrize("name", ["dataflow", "flink"])
def test_launch_settings_are_beam_options(name):
    command = ["run", "in", "--out", "out", "--config", str(ROOT / f"deploy/{name}.toml")]
    settings, beam_args = settings_of(make_parser().parse_args(command))
    assert settings.running.runner.lower() == f"{name}runner"
    given = {argument[2:].partition("=")[0] for argument in beam_args}
    assert given
    assert given <= set(PipelineOptions([]).get_all_options())


def test_the_image_has_the_pinned_beam():
    [version] = re.findall(r"beam_python3\.14_sdk:(\S+)", (ROOT / "deploy/Dockerfile").read_text())
    assert f"apache-beam=={version}\n" in (ROOT / "constraints.txt").read_text()


def test_the_image_is_given_every_folder_of_the_package():
    folders = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"].values()
    assert {f"!{folder}" for folder in folders} <= set((ROOT / "deploy/Dockerfile.dockerignore").read_text().split())
