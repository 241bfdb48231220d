"""What is particular to the report, and the demo that ends in one. test_page.py has what it shares with the server."""

import re
import shutil

import pytest
from jobs import embeddings, pictures, read, tagmine, without_progress, write_csv, write_parquet
from pages import all_ids, browser, drawn, opened, shown_ids, type_query

from tagmine.index.keywords import open_index
from tagmine.pipelines.crawl import crawl
from tagmine.pipelines.job import run
from tagmine.web.contents import Limits, gather_report
from tagmine.web.report import write_report

__all__ = ["browser"]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    return folder / "demo", tagmine("demo", "--encoder", "classic", cwd=folder)


def test_the_demo_runs_the_job_and_points_to_its_report(demo):
    out, done = demo
    assert "synthetic" in done.stdout and "http_404" in done.stdout and not without_progress(done.stderr)
    assert float(re.search(r"mAP ([\d.]+)", done.stdout)[1]) > 40
    assert done.stdout.strip().endswith(f"{out}/report/index.html")


def test_the_demo_replaces_nobody_elses_files(tmp_path):
    (tmp_path / "scenes").mkdir()
    assert "another --out" in tagmine("demo", "--out", tmp_path, status=2).stderr
    assert [path.name for path in tmp_path.rglob("*")] == ["scenes"]


def test_the_run_is_described_by_what_it_published(browser, demo):
    out, _ = demo
    scores = read(out, "keyword_index")["score"].to_numpy()
    with opened(browser, f"file://{out}/report/index.html#view=run") as page:
        published = page.locator("#run section").first.inner_text()
        assert f"about {round(100 * scores.mean())} of every 100" in published and "precision" not in published
        assert re.search(rf"0.9.1\s+{(scores >= 0.9).sum():,}\s", published)
        page.get_by_text("http_404", exact=True).click()
        failures = page.locator("#run details[open]").inner_text()
        assert failures.count("/images/gone-") == 5 and "and 8 more" in failures
        assert "http_404 13" in page.locator("#run").inner_text()


def test_a_crawl_alone_shows_its_pictures_but_not_a_changed_one(browser, tmp_path):
    crawl(write_csv(tmp_path / "list.csv", pictures(tmp_path, 6)), out=tmp_path / "out")
    shutil.copy(tmp_path / "0.png", tmp_path / "1.png")
    (tmp_path / "2.png").unlink()
    with opened(browser, "file://" + write_report(tmp_path / "out")) as page:
        assert len(shown_ids(page)) == 6 and drawn(page, ".hit img") == 4


def test_a_report_of_some_images_is_exact_for_those_and_says_so(browser, tmp_path):
    out, limits = tmp_path / "out", Limits(images=50, keywords=5, sources=7)
    snapshot = run(write_parquet(tmp_path / "vectors.parquet", embeddings(400)), out=out)
    images, index = gather_report(snapshot, limits)["images"], open_index(out)
    held = {image["image_id"] for image in images if "pairs" in image}
    assert len(held) == 50 and len(images) <= 50 + 7
    with opened(browser, "file://" + write_report(out, limits)) as page:
        for word, exclude in [("subject0", []), ("subject1", ["subject0"]), ("subject9", [])]:
            type_query(page, " -".join([word, *exclude]))
            hits = index.search(word, exclude=exclude, top=400)["image_id"].to_pylist()
            assert all_ids(page) == [name for name in hits if name in held] != hits
            assert "holds 50 of the 400 images" in page.locator("#heading").inner_text()

    shutil.rmtree(out / "work")
    assert len(gather_report(snapshot, limits)["images"]) == 50
    assert len(gather_report(snapshot, Limits(pairs=30))["images"]) <= 30
