"""What the release 021d924 stored opens whole.

data/format-1.tar.xz holds two output folders that it wrote with `--encoder classic`, from `jobs.pictures` served on
loopback: `out` with a report, and `small` with `--stored-side 32`.
"""

import csv
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from faulty_site import Site
from jobs import (
    KILLS,
    assert_same_keywords,
    assert_whole,
    draw,
    keywords,
    killed_at,
    pictures,
    read,
    settings,
    stored_anywhere,
    write_csv,
)

from tagmine.index.keywords import open_index
from tagmine.pipelines.crawl import crawl
from tagmine.pipelines.job import run
from tagmine.pipelines.similar import search_image
from tagmine.pipelines.why import why
from tagmine.store.upkeep.garbage import collect_garbage
from tagmine.store.work import Work
from tagmine.web.report import write_report

GIVEN = {"016": ["red"], "017": ["green"], "018": ["blue"], "019": ["yellow"]}


@pytest.fixture
def stored(tmp_path):
    with tarfile.open(Path(__file__).with_name("data") / "format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def good_rows(folder):
    """Leaves out the row that failed, which is asked again once it expires."""
    with open(folder / "reference.csv") as stream:
        return write_csv(folder / "good.csv", [row for row in csv.DictReader(stream) if row["id"] != "note"])


def rerun(folder, out, **options):
    options = settings(allow_private_hosts=True, **options)
    counts = run(good_rows(folder), targets=folder / "targets.csv", out=folder / out, settings=options).manifest[
        "counts"
    ]
    return counts["requested"], counts["encoded"]


def test_it_answers_as_it_did(stored):
    out = stored / "out"
    assert keywords(out) == GIVEN
    assert open_index(out).score("016", "red") == pytest.approx(0.905, abs=1e-3)
    assert set(why(out, "016", "red")["image_id"].to_pylist()) == {"012", "004", "008", "000"}
    draw(stored / "new.png", "blue", seed=77)
    found = search_image(out, stored / "new.png")
    assert (found.images["image_id"][0].as_py(), found.keywords["keyword"][0].as_py()) == ("018", "blue")
    assert "data:image/webp" in Path(write_report(out)).read_text()


def test_a_rerun_fetches_and_encodes_nothing_and_keeps_the_old_snapshot(stored):
    out = stored / "out"
    old = (out / "current").resolve()
    assert collect_garbage(out).pictures == 0
    assert rerun(stored, "out") == (0, 0)
    assert_whole(out)
    assert {image: words[:1] for image, words in keywords(out).items()} == keywords(old) == GIVEN
    assert len(why(old, "016", "red")) == 4
    assert rerun(stored, "out", encoder="regions") == (0, 20)
    collect_garbage(out)
    assert not stored_anywhere(out, b"first bytes")


@pytest.mark.slow
def test_a_kill_while_it_is_rewritten_loses_nothing(stored):
    def migrate(out, moment):
        shutil.copytree(stored / "out", stored / out, symlinks=True)
        job = ["run", good_rows(stored), "--targets", stored / "targets.csv", "--out", stored / out]
        return killed_at(moment, *job, "--encoder", "classic", "--allow-private-hosts")

    changes = int(migrate("undisturbed", 0).stdout.split()[-1])
    assert all(
        piece.quantiles for kind in ("records", "vectors") for piece in Work(f"{stored}/undisturbed").pieces(kind)
    )
    for moment in np.linspace(3, changes - 3, KILLS, dtype=int):
        out = f"killed-{moment}"
        assert migrate(out, moment).returncode == -9
        assert {image: words[:1] for image, words in keywords(stored / out).items()} == GIVEN
        assert len(why(stored / out, "016", "red")) == 4
        assert rerun(stored, out) == (0, 0)
        assert_same_keywords(stored / out, stored / "undisturbed")


def test_a_crawl_keeps_its_index(stored):
    crawl(stored / "targets.csv", out=stored / "out", settings=settings(allow_private_hosts=True))
    assert len(read(stored / "out", "images")) == len(why(stored / "out", "016", "red")) == 4


def test_its_small_copies_are_known_to_be_small(stored, monkeypatch):
    with Site() as site:  # it stands in for the old host, as a proxy
        for row in pictures(stored, 20):
            site.pages["/" + row["path"]] = (200, {}, (stored / row["path"]).read_bytes())
        monkeypatch.setenv("http_proxy", site.root)
        monkeypatch.setenv("no_proxy", "")
        assert rerun(stored, "small") == (20, 20)
        assert rerun(stored, "small") == (0, 0)
