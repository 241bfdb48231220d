"""deploy/ is checked against what can be had without Docker, Kubernetes or a cloud account."""

import re
import tomllib
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from apache_beam.options.pipeline_options import PipelineOptions

from tagmine.cli.main import make_parser
from tagmine.cli.options import settings_of

ROOT = Path(__file__).parents[1]
OBJECTS = list(yaml.safe_load_all((ROOT / "deploy/kubernetes.yaml").read_text()))


@pytest.mark.parametrize("definition", OBJECTS, ids=lambda definition: definition["kind"])
def test_kubernetes_objects_follow_their_schemas(definition):
    assert kubernetes_validate.validate(definition, "1.32", strict=True)


def test_the_cron_jobs_arguments_are_ours():
    [job] = [definition for definition in OBJECTS if definition["kind"] == "CronJob"]
    arguments = job["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"][0]["args"]
    assert make_parser().parse_known_args(arguments)[1] == ["--dask_client_address=tcp://tagmine-scheduler:8786"]


@pytest.mark.parametrize("name", ["dataflow", "flink"])
def test_launch_settings_are_beam_options(name):
    command = ["run", "in", "--out", "out", "--config", str(ROOT / f"deploy/{name}.toml")]
    settings, beam_args = settings_of(make_parser().parse_args(command))
    assert settings.running.runner.lower() == f"{name}runner"
    given = {argument[2:].partition("=")[0] for argument in beam_args}
    assert given
    assert given <= set(PipelineOptions([]).get_all_options())


def test_the_image_has_the_pinned_beam():
    [version] = re.findall(r"beam_python3\.11_sdk:(\S+)", (ROOT / "deploy/Dockerfile").read_text())
    assert f"apache-beam=={version}\n" in (ROOT / "constraints.txt").read_text()


def test_the_image_is_given_every_folder_of_the_package():
    folders = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"].values()
    assert {f"!{folder}" for folder in folders} <= set((ROOT / "deploy/Dockerfile.dockerignore").read_text().split())
