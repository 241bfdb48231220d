"""The README's and the docs' `sh` and `python` examples run as they stand, in a folder where the demo has run."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from jobs import tagmine

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("docs")]
ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [
    pytest.param(language, code, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, (language, code) in enumerate(re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.S | re.M))
    if not code.startswith("make ")  # those run this very suite, and the demo below
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    shown = tagmine("demo", "--image-size", 70, cwd=folder).stdout
    assert "synthetic" in shown
    assert (folder / "demo/report/index.html").exists()
    shutil.copytree(folder / "demo/scenes/images", folder / "my-photos", ignore=lambda _, names: names[8:])
    (folder / "tagged.csv").write_text(
        "path,tags\n" + "".join(f"demo/scenes/images/scene-{n:03}.jpg,beach;sea\n" for n in range(1, 9))
    )
    return folder


@pytest.mark.parametrize(("language", "code"), EXAMPLES)
def test_example(folder, language, code):
    command = ["bash", "-euo", "pipefail", "-c", code] if language == "sh" else [sys.executable, "-c", code]
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    done = subprocess.run(command, cwd=folder, env={**os.environ, "PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
