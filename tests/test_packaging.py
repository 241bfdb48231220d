"""What gets installed, what gets imported, and whom the job talks to."""

import ast
import re
import runpy
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

import pytest
from faulty_site import Site
from jobs import keywords, pictures, program, tagmine, write_csv

from tagmine.features.encoders.settings import EncoderSettings
from tagmine.model import encoders

ROOT = Path(__file__).parents[1]
LAYERS = [
    "cli",
    "api",
    "web",
    "export",
    "evaluation",
    "pipelines",
    "model",
    "scans",
    "sources",
    "crawl",
    "features",
    "index",
    "mining",
    "store",
]


@pytest.mark.parametrize("folder", LAYERS)
def test_imports_point_down_and_only_pipelines_use_beam(folder):
    for path in (ROOT / folder).rglob("*.py"):
        depth = len(path.relative_to(ROOT).parts)
        for node in ast.walk(ast.parse(path.read_text())):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            if isinstance(node, ast.ImportFrom) and node.level == depth:
                other = (node.module or node.names[0].name).split(".")[0]
                assert LAYERS.index(other) >= LAYERS.index(folder), f"{path} imports {other}"
            elif isinstance(node, ast.ImportFrom) and not node.level:
                names = [node.module]
            banned = {"tagmine"} | ({"apache_beam"} if folder != "pipelines" else set())
            banned |= set() if path.parent.name == "pytorch" or path.name == "devices.py" else {"torch", "transformers"}
            assert not banned & {name.split(".")[0] for name in names}, path


def test_the_version_is_the_projects():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert tagmine("--version").stdout == f"tagmine {version}\n"


@pytest.mark.parametrize(
    ("system", "machine", "release", "python", "cause"),
    [
        ("Linux", "x86_64", (2, 28), (3, 14), "^$"),
        ("Linux", "aarch64", (2, 35), (3, 14), "^$"),
        ("Darwin", "arm64", (14, 0), (3, 14), "^$"),
        ("Linux", "x86_64", (2, 36), (3, 15), "Python 3.14, and this is 3.15, for which Apache Beam has no wheels"),
        ("Darwin", "arm64", (26, 1), (3, 13), r"Python 3.14, and this is 3.13\. Install"),
        ("Linux", "aarch64", (2, 34), (3, 14), "glibc 2.35"),
        ("Linux", "x86_64", (2, 17), (3, 14), "glibc 2.28"),
        ("Linux", "x86_64", (), (3, 14), "musl"),
        ("Linux", "armv7l", (2, 36), (3, 14), "armv7l"),
        ("Darwin", "arm64", (13, 7), (3, 14), "macOS 14"),
        ("Darwin", "x86_64", (15, 0), (3, 14), "Intel"),
        ("Windows", "AMD64", (), (3, 14), "Windows"),
    ],
)
def test_an_unsupported_platform_is_told_the_cause(system, machine, release, python, cause):
    why_unsupported = runpy.run_path(ROOT / "scripts/check_platform.py")["why_unsupported"]
    assert re.search(cause, why_unsupported(system, machine, release, python))


def test_every_file_asks_for_the_same_python():
    version = (ROOT / ".python-version").read_text().strip()
    major, minor = runpy.run_path(ROOT / "scripts/check_platform.py")["PYTHON"]
    assert version == f"{major}.{minor}"
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["requires-python"] == f">={version},<{major}.{minor + 1}"
    for name in ("Makefile", "deploy/Dockerfile"):
        assert set(re.findall(r"(?:python|pip):?(3\.\d+)", (ROOT / name).read_text())) == {version}, name


def test_help_loads_neither_beam_nor_a_model():
    done = tagmine("run", "--help", prefix=[sys.executable, "-X", "importtime"])
    assert "--min-score" in done.stdout
    assert "argparse" in done.stderr
    assert not re.search(r"apache_beam|openvino|faiss|huggingface|torch", done.stderr)


def test_the_default_job_contacts_only_the_image_host_and_listens_nowhere(tmp_path):
    encoders.load(encoders.resolve(EncoderSettings()))  # from here on the model hub is not needed either
    trace = [program("strace"), "-f", "--seccomp-bpf", "-o", tmp_path / "trace", "-e", "connect,listen,sendto,sendmsg"]
    with Site() as site:
        rows = [{"url": site.url(f"/image/{number}"), "tags": "a;b"} for number in range(4)]
        job = [write_csv(tmp_path / "list.csv", rows), "--out", tmp_path / "out", "--allow-private-hosts"]
        tagmine("run", *job, prefix=trace)
    calls = (tmp_path / "trace").read_text()
    assert "listen(" not in calls
    assert set(re.findall(r'sin6?_port=htons\((\d+)\)[^"]*"([^"]+)"', calls)) == {(str(site.server_port), "127.0.0.1")}


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the working tree's files, so that building leaves nothing in the checkout."""
    folder = tmp_path_factory.mktemp("clone")
    listed = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listed, cwd=ROOT, text=True).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes((ROOT / name).read_bytes())
    commit = "git init -q && git add . && git -c user.name=test -c user.email=test@example.invalid commit -qm test"
    subprocess.run(commit, shell=True, cwd=folder, check=True)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.slow
def test_an_installed_copy_runs_the_job(clone, tmp_path, source):
    pip = [sys.executable, "-m", "pip", "-q"]
    alone = ["--no-deps", "--no-build-isolation", "--no-index"]
    package = f"git+file://{clone}"
    if source == "wheel":
        subprocess.run([*pip, "wheel", *alone, "-w", tmp_path, clone], check=True)
        [package] = tmp_path.glob("*.whl")
    venv.create(tmp_path / "env")
    packages = next(tmp_path.glob("env/lib/python*/site-packages"))
    subprocess.run([*pip, "install", *alone, "--target", packages, package], check=True)
    # The dependencies are borrowed; a path file does not activate the checkout's editable install.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    write_csv(tmp_path / "list.csv", pictures(tmp_path, 8))
    (tmp_path / "index.py").write_text("raise SystemExit('a module of the user shadowed one of ours')")
    main = "import tagmine.cli.main as m; assert 'site-packages' in m.__file__; m.main()"
    for command in ("run list.csv --out out --min-score 0", "report out"):
        subprocess.run([tmp_path / "env/bin/python", "-c", main, *command.split()], cwd=tmp_path, check=True)
    assert len(keywords(tmp_path / "out")) == 8
