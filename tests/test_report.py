"""The report, opened from disk in headless Chromium, and the demo that ends in one."""

import json
import re
import shutil
from contextlib import contextmanager

import pytest
from jobs import embeddings, keywords, pictures, program, settings, tagmine, without_progress, write_csv, write_parquet
from PIL import Image, ImageDraw, ImageFont
from playwright.sync_api import expect, sync_playwright

from tagmine.index.keywords import open_index
from tagmine.pipelines.crawl import crawl
from tagmine.pipelines.job import run
from tagmine.pipelines.why import why
from tagmine.web.contents import Limits
from tagmine.web.report import write_report

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@contextmanager
def opened(browser, report, width=1280):
    """Fails if the page reports an error, asks for anything but itself, or is wider than the window."""
    with browser.new_context(viewport={"width": width, "height": 800}, offline=True) as context:
        page, problems = context.new_page(), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda r: r.url.startswith(("data:", f"file://{report}")) or problems.append(r.url))
        page.goto(f"file://{report}")
        yield page
        for view in ("Images", "The run"):
            page.keyboard.press("Escape")
            page.get_by_role("button", name=view, exact=True).click()
            assert page.evaluate("() => document.documentElement.scrollWidth") <= width
        assert not problems


def shown_ids(page):
    return page.locator(".hit .row .line").all_text_contents()


def drawn(page, selector):
    return page.locator(selector).evaluate_all("async all => (await Promise.all(all.map(i => i.decode()))).length")


def data_of(report):
    with open(report, encoding="utf-8") as file:
        return json.loads(re.search(r'id="data">(.*?)</script>', file.read())[1])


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


@pytest.mark.parametrize("width", [1280, 360])
def test_searching_and_browsing(browser, demo, width):
    out, _ = demo
    index = open_index(out)
    with opened(browser, out / "report/index.html", width) as page:
        page.get_by_role("searchbox").fill("Cities ")
        best = index.search("city", top=48)["image_id"].to_pylist()
        assert shown_ids(page) == best and drawn(page, ".hit img") == len(best)
        expect(page.locator(".hit").first).to_contain_text("CC0")

        page.locator(".hit > button").first.click()
        assert set(page.locator(".keyword .chip").all_text_contents()) >= {"city", *keywords(out)[best[0]]}
        page.locator(".keyword", has=page.get_by_text("city", exact=True)).locator(".sources button").first.click()
        expect(page.locator("dialog h2")).to_have_text(why(out, best[0], "city")["image_id"][0].as_py())
        assert drawn(page, "dialog img") == 1
        page.get_by_role("button", name="Back").click()
        page.get_by_role("button", name="Close").click()

        related = page.locator("#heading .chip").first
        word = related.text_content()
        related.click()
        assert shown_ids(page) == index.search(word, top=48)["image_id"].to_pylist()

        page.get_by_role("searchbox").fill("snow -night")
        assert set(shown_ids(page)) == set(index.search("snow", exclude="night", top=99)["image_id"].to_pylist())
        page.get_by_role("searchbox").fill("mountian")
        expect(page.locator("#heading .chip").first).to_have_text("mountain")

        page.get_by_role("button", name="The run").click()
        for text in ("http_404 13", "not_an_image", "127.0.0.1", "Encoding", "micro F1"):
            expect(page.locator("#run")).to_contain_text(text)


def test_text_from_the_web_stays_text(browser, tmp_path):
    markup = '</script><!--<img src="x" onerror="console.log(1)">$style'
    rows = pictures(tmp_path, 24)
    for number, row in enumerate(rows):
        row |= {"id": f"{number}{markup}", "owner": f"{number}{markup}", "caption": markup + "w" * 5000}
        row["tags"] = {"red": "<b>red</b>", "green": "__proto__"}.get(row["tags"], row["tags"])
        row["page_url"] = ("javascript:console.log(1)", 'https://photos.example/"><i>', "data:text/html,x")[number % 3]
    rows.append({"id": markup, "path": "<i>gone.png"})
    run(write_csv(tmp_path / "list.csv", rows), out=tmp_path / "out", settings=settings(min_score=0.0))
    with opened(browser, write_report(tmp_path / "out"), 360) as page:
        for word in ("__proto__", "<b>red</b>"):
            page.get_by_role("searchbox").fill(word)
            expect(page.locator("#heading h2")).to_have_text(word)
        page.locator(".hit > button").first.click()
        expect(page.locator("dialog h2")).to_contain_text(markup)
        expect(page.locator("#run")).to_contain_text("<i>gone.png")
        assert not page.locator("i, img:not([src^='data:image/']), h2 b").count()
        assert set(page.locator("a").evaluate_all("all => all.map(a => a.protocol)")) == {"https:"}


def test_a_hit_on_a_scanned_page_has_its_box(browser, tmp_path):
    (tmp_path / "scans").mkdir()
    (tmp_path / "words.txt").write_text("harbour\n")
    pages, font = [Image.new("L", (800, 400), 255) for _ in range(2)], ImageFont.load_default(36)
    for page, word in zip(pages, ("mixing", "harbour"), strict=True):
        for line in range(4):
            ImageDraw.Draw(page).text((60, 60 + 70 * line), "every   quiet   evening", 0, font)
        ImageDraw.Draw(page).text((540, 200), word, 0, font)
    pages[0].save(tmp_path / "scans/book.tif", save_all=True, append_images=pages[1:])
    words = settings(encoder="words", vocabulary=str(tmp_path / "words.txt"), min_score=0.0)
    run(tmp_path / "scans", out=tmp_path / "out", settings=words)
    with opened(browser, write_report(tmp_path / "out")) as page:
        expect(page.locator(".hit")).to_contain_text("page 2")
        page.locator(".hit > button").click()
        drawn(page, "dialog img")
        whole, box = (page.locator(f"dialog {part}").first.bounding_box() for part in ("img", ".box"))
        assert (box["x"] + box["width"] / 2 - whole["x"]) / whole["width"] == pytest.approx(603 / 800, abs=0.03)
        assert (box["y"] + box["height"] / 2 - whole["y"]) / whole["height"] == pytest.approx(222 / 400, abs=0.03)


def test_a_crawl_alone_shows_its_pictures_but_not_a_changed_one(browser, tmp_path):
    crawl(write_csv(tmp_path / "list.csv", pictures(tmp_path, 6)), out=tmp_path / "out")
    shutil.copy(tmp_path / "0.png", tmp_path / "1.png")
    (tmp_path / "2.png").unlink()
    with opened(browser, write_report(tmp_path / "out")) as page:
        assert len(shown_ids(page)) == 6 and drawn(page, ".hit img") == 4


def test_vectors_alone_give_a_page_of_bounded_size(browser, tmp_path):
    out, limits = tmp_path / "out", Limits(keywords=5, named=10, pictures=12, sources=7)
    run(write_parquet(tmp_path / "vectors.parquet", embeddings(400)), out=out)
    report = write_report(out, limits)
    data = data_of(report)
    assert len(data["images"]) == 12 + 7
    assert ["hits" in keyword for keyword in data["keywords"]] == [True] * 5 + [False] * 5
    with opened(browser, report) as page:
        word = data["keywords"][1]["word"]
        page.get_by_role("searchbox").fill(word)
        assert shown_ids(page) == open_index(out).search(word, top=len(shown_ids(page)))["image_id"].to_pylist()
        page.get_by_role("searchbox").fill(data["keywords"][-1]["word"])
        expect(page.locator("#heading")).to_contain_text("tagmine query")

    shutil.rmtree(out / "work")
    assert len(data_of(write_report(out, limits))["images"]) == 12
