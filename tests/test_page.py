"""The page in headless Chromium, both as a report and served, against the commands' answers."""

import io
import json
import shlex
from contextlib import ExitStack
from urllib.parse import urlencode

import numpy as np
import pyarrow as pa
import pytest
from jobs import pictures, read, settings, write_csv, write_parquet
from pages import all_ids, browser, click, close, drawn, opened, press, serving, settled, shown_ids, type_query
from PIL import Image, ImageDraw, ImageFont
from playwright.sync_api import expect
from shared_data import data

from tagmine.cli.main import execute
from tagmine.evaluation.scenes import write_scenes
from tagmine.index.keywords import open_index
from tagmine.pipelines.job import run
from tagmine.pipelines.search import Searcher
from tagmine.store.corrections import Correction, read_corrections
from tagmine.web.report import write_report

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("page")]
__all__ = ["browser"]
MARKUP = '</script><!--<img src="x" onerror="console.log(1)">$style&a=#'
LONG = "donaudampfschifffahrtsgesellschaftskapitän"
BOTH = pytest.mark.parametrize("kind", ["report", "served"])


@pytest.fixture(scope="module")
def publish():
    """Returns a function that gives an output folder's `out`, and the URLs of its `report` and its `served` page."""
    with ExitStack() as servers:
        yield lambda out: {
            "out": out,
            "report": "file://" + write_report(out),
            "served": servers.enter_context(serving(out)),
        }


@pytest.fixture(scope="module")
def scenes(tmp_path_factory, publish):
    folder = tmp_path_factory.mktemp("scenes")
    write_scenes(folder, 300, 1000)
    run(folder / "reference.csv", targets=folder / "targets.csv", out=folder / "out", settings=settings())
    return publish(folder / "out")


@pytest.fixture(scope="module")
def photos(tmp_path_factory, publish):
    out, folder = tmp_path_factory.mktemp("photos"), data("nuswide")
    run(folder / "reference.csv", targets=folder / "targets.csv", out=out, settings=settings(encoder="dinov2"))
    return publish(out)


@pytest.fixture(scope="module")
def odd(tmp_path_factory, publish):
    """Colours under odd names, with markup in every text, a junk tag, and a lost file on either side."""
    folder, names = tmp_path_factory.mktemp("odd"), {"red": "<b>red</b>", "green": "__proto__", "blue": "Straße"}
    rows = pictures(folder, 48)
    for number, row in enumerate(rows):
        row |= {"id": f"{number}{MARKUP}", "owner": f"{number}{MARKUP}", "caption": MARKUP + "w" * 5000}
        row["tags"] = names.get(row["tags"], f"{LONG};polar bear") + ";nikon"
        row["page_url"] = ("javascript:console.log(1)", 'https://photos.example/"><i>', "data:text/html,x")[number % 3]
    reference = write_csv(folder / "reference.csv", [*rows[:40], {"id": MARKUP, "path": "<i>lost reference.png"}])
    tags = ";".join(f"tag{number}" for number in range(105))
    targets = write_csv(folder / "targets.csv", [*({**row, "tags": tags} for row in rows[40:]), {"path": "lost.png"}])
    run(reference, targets=targets, out=folder / "out", settings=settings())
    return publish(folder / "out")


def printed(capsys, *command):
    capsys.readouterr()
    execute([*map(str, command), "--json", "--top", "10000"])
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def command_ids(capsys, out, query):
    words = [part for word in shlex.split(query) for part in (("--not", word[1:]) if word[0] == "-" else (word,))]
    return [hit["image_id"] for hit in printed(capsys, "query", out, *words)]


def focused(page):
    return page.evaluate("() => document.activeElement.closest('.hit')?.querySelector('.line').textContent")


@BOTH
@pytest.mark.parametrize(
    ("collection", "queries"),
    [
        ("scenes", ["Cities", "sea boats", "snow -night", "sunset -sea -mountain"]),
        ("photos", ["sky -clouds", "sea fish", "Animals water -bird", "polar bears", 'white -"polar bears"']),
    ],
)
def test_the_page_answers_as_the_commands_do(browser, request, capsys, kind, collection, queries):
    site = request.getfixturevalue(collection)
    out, pairs = site["out"], read(site["out"], "keyword_index").to_pylist()
    commonest = open_index(out).keywords()[:2].to_pydict()
    assert commonest["images"][1] > 200
    with opened(browser, site[kind]) as page:
        assert drawn(page, ".hit img") == 60
        first, second = commonest["keyword"]
        for query in [first, f"{first} {second}", f"{first} -{second}", *queries]:
            type_query(page, query)
            ids = command_ids(capsys, out, query)
            expect(page.locator("#heading > small")).to_contain_text(f"{len(ids)} image")
            assert all_ids(page) == ids != [], query

        type_query(page, first)
        for place in (0, 30, 59):
            name = shown_ids(page)[place]
            click(page, page.locator(".hit > a").nth(place))
            words = page.locator(".keyword .chip").all_text_contents()
            assert sorted(words) == sorted(pair["keyword"] for pair in pairs if pair["image_id"] == name)
            sources = page.locator(".keyword").first.locator("img").evaluate_all("all => all.map(i => i.alt)")
            assert sources == [row["image_id"] for row in printed(capsys, "why", out, name, first)[:4]]
            close(page)


@BOTH
def test_the_address_names_what_is_shown(browser, scenes, kind):
    with opened(browser, scenes[kind]) as page:
        start = shown_ids(page)
        page.get_by_role("searchbox").press_sequentially("sea", delay=200)
        sea = shown_ids(settled(page))
        click(page, page.get_by_role("link", name="Next"))
        later = shown_ids(page)
        click(page, page.locator(".hit > a").nth(2))
        click(page, page.locator(".sources a").first)
        with opened(browser, page.url) as bookmark:
            assert bookmark.locator("#title").inner_text() == page.locator("#title").inner_text() != later[2]
            close(bookmark)
            assert (shown_ids(bookmark), bookmark.get_by_role("searchbox").input_value()) == (later, "sea")
        page.get_by_role("button", name="Back").click()
        expect(page.locator("#title")).to_have_text(later[2])
        close(page)
        for expected in (sea, start):
            page.go_back()
            assert shown_ids(settled(page)) == expected
        assert start != sea != later


@BOTH
def test_the_keyboard_is_enough(browser, scenes, kind):
    with opened(browser, scenes[kind]) as page:
        tabs = next(n for n in range(1, 100) if press(page, "Tab") or focused(page))
        assert tabs <= 8
        assert page.locator(".hit").first.evaluate("hit => getComputedStyle(hit).outlineStyle") == "solid"
        press(page, "/", *"snow", "Enter", "ArrowDown", "ArrowRight")
        name = shown_ids(page)[6]
        assert focused(page) == name
        press(page, "Enter")
        expect(page.locator("#title")).to_have_text(name)
        close(page)
        assert focused(page) == name

        press(page, "/", "Tab", "Home", "ArrowDown", "Enter")
        second = open_index(scenes["out"]).keywords()["keyword"][1].as_py()
        expect(page.locator("#heading h2")).to_have_text(second)
        expect(page.locator("#keywords :focus span")).to_have_text(second)
        press(page, "Tab", "Enter")  # a related keyword, whose link is then gone
        expect(page.locator("#heading")).to_be_focused()


@BOTH
def test_words_are_spelled_and_mended_one_at_a_time(browser, odd, capsys, kind):
    with opened(browser, odd[kind]) as page:
        bears = ("polar bears", "polar-bear", "#polar_bear", "polarbear", '"Polar Bear" -Straße')
        for query in ("straße", "STRASSE", "Straßen", *bears):
            type_query(page, query)
            assert shown_ids(page) == command_ids(capsys, odd["out"], query) != []
        type_query(page, "polar bear strase -__proto__")
        click(page, page.locator("#heading .chip").first)
        expect(page.get_by_role("searchbox")).to_have_value("polar bear Straße -__proto__")
        type_query(page, "Nikon")
        expect(page.locator("#heading")).to_contain_text("was left out as a camera")
        expect(page.locator("#heading")).not_to_contain_text("Did you mean")


@BOTH
def test_text_from_the_web_stays_text_and_fits_a_phone(browser, odd, kind):
    with opened(browser, odd[kind], 360) as page:
        for word in ("__proto__", "<b>red</b>", LONG):
            type_query(page, word)
            expect(page.locator("#heading h2")).to_have_text(word.replace("ß", "ss"))
        click(page, page.locator(".hit > a").first)
        expect(page.locator("dialog dl")).to_contain_text(MARKUP)
        expect(page.locator("dialog dl")).to_contain_text(", and 5 more")
        assert drawn(page, "dialog img") > 1 and not page.locator("i, h2 b, img[src=x]").count()
        assert set(page.locator("a:not([href^='#'])").evaluate_all("all => all.map(a => a.protocol)")) == {"https:"}
        for long in page.locator("#keywords span, dialog .chip", has_text=LONG).all():
            assert long.evaluate("word => word.scrollWidth <= word.clientWidth")
        assert page.locator("dialog").evaluate("box => (box.scrollTop = 9999) && box.scrollTop") > 100
        expect(page.get_by_role("button", name="Close")).to_be_in_viewport(ratio=1)


@BOTH
def test_failures_are_listed_under_their_own_collection(browser, odd, kind):
    with opened(browser, odd[kind] + "#view=run") as page:
        reference, targets = page.locator("#run div:has(> h3)").all_text_contents()
        assert "<i>lost reference.png" in reference and "/lost.png" not in reference
        assert "/lost.png" in targets and "lost reference" not in targets


def test_pictures_that_came_inside_a_table_are_shown(browser, tmp_path, publish):
    rows = [{"tags": row["tags"], "image": (tmp_path / row["path"]).read_bytes()} for row in pictures(tmp_path, 16)]
    run(write_parquet(tmp_path / "rows.parquet", pa.Table.from_pylist(rows)), out=tmp_path / "out", settings=settings())
    site = publish(tmp_path / "out")
    for kind in ("report", "served"):
        with opened(browser, site[kind]) as page:
            assert drawn(page, ".hit img") == len(shown_ids(page)) == 4


def test_a_hit_on_a_scanned_page_has_its_box(browser, tmp_path, publish):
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
    site = publish(tmp_path / "out")
    for kind in ("report", "served"):
        with opened(browser, site[kind]) as page:
            expect(page.locator(".hit")).to_contain_text("page 2")
            click(page, page.locator(".hit > a"))
            assert drawn(page, "dialog img") == 2
            pixels = np.asarray(Image.open(io.BytesIO(page.locator("dialog img").first.screenshot())), int)
            rows, columns = np.nonzero(pixels[..., 0] - pixels[..., 1] > 60)
            assert columns.mean() / pixels.shape[1] == pytest.approx(603 / 800, abs=0.03)
            assert rows.mean() / pixels.shape[0] == pytest.approx(222 / 400, abs=0.03)


@pytest.mark.parametrize(("collection", "text"), [("scenes", "a boat on the sea"), ("photos", "dog on the beach")])
def test_the_served_page_ranks_by_text_and_likeness_and_shows_the_audit(browser, request, capsys, collection, text):
    site = request.getfixturevalue(collection)
    with opened(browser, site["served"] + "#" + urlencode({"q": text})) as page:
        ids = shown_ids(page)
        assert ids[:20] == [hit["image_id"] for hit in printed(capsys, "search", site["out"], text)[:20]] != []
        click(page, page.locator(".hit > a").first)
        click(page, page.get_by_role("link", name="Similar images"))
        like = Searcher(open_index(site["out"]).snapshot).like(ids[0], 60).images
        assert shown_ids(page) == like["image_id"].to_pylist()

        click(page, page.get_by_role("link", name="Tag audit"))
        wrong = [row for row in read(site["out"], "tag_audit").to_pylist() if row["verdict"] == "wrong"]
        wrong.sort(key=lambda row: (row["picture_score"], row["image_id"]))
        assert all_ids(page) == [row["image_id"] for row in wrong] != []
        type_query(page, wrong[0]["tag"].upper())
        assert shown_ids(page)[0] == wrong[0]["image_id"] and len(shown_ids(page)) < len(wrong)
        click(page, page.locator(".hit > a").first)
        expect(page.locator("dt:text('Wrong tags') + dd")).to_contain_text(wrong[0]["tag"])


def test_the_served_page_finds_a_picture_by_words_that_are_no_keyword(browser, tmp_path, publish):
    for colour in ("red", "green", "blue"):
        Image.new("RGB", (200, 200), colour).save(tmp_path / f"{colour}.png")
    rows = [{"id": colour, "path": f"{colour}.png"} for colour in ("red", "green", "blue")]
    (tmp_path / "words.txt").write_text("red\n")
    options = settings(encoder="siglip", vocabulary=str(tmp_path / "words.txt"))
    run(write_csv(tmp_path / "list.csv", rows), out=tmp_path / "out", settings=options)
    with opened(browser, publish(tmp_path / "out")["served"]) as page:
        for colour in ("green", "blue"):
            type_query(page, f"a plain {colour} background")
            assert shown_ids(page)[0] == colour


def test_marks_show_at_once_and_reach_the_file(browser, scenes):
    file = scenes["out"] / "corrections.csv"
    with opened(browser, scenes["served"] + "#q=boats") as page:
        ids, pressed = shown_ids(page), page.locator("[aria-pressed=true]:visible")
        for place, verdict in [(0, "Right"), (1, "Right"), (1, "Wrong"), (2, "Wrong"), (2, "Wrong")]:
            click(page, page.locator(".hit").nth(place).get_by_role("button", name=verdict))
        expect(pressed).to_have_text(["Right", "Wrong"])
        click(page, page.locator(".hit > a").nth(1))
        page.get_by_label("Keyword to add").fill("=Red  Sail")
        press(page, "Enter")
        expect(page.get_by_role("button", name="Right: =red sail")).to_have_attribute("aria-pressed", "true")
        expect(page.locator("dialog .status")).to_contain_text("The next run applies it")
        marked = [(ids[0], "boat", True), (ids[1], "boat", False), (ids[1], "=red sail", True)]
        assert read_corrections(file) == [Correction(*mark) for mark in marked]

        file.write_text(file.read_text() + f"{ids[3]},Boats,wrong\n")
        close(page)
        page.reload()
        expect(pressed).to_have_text(["Right", "Wrong", "Wrong"])
        click(page, page.get_by_role("link", name="Corrections"))
        assert shown_ids(page) == [ids[3], ids[1], ids[1], ids[0]]
        click(page, pressed.first)
        assert len(read_corrections(file)) == 3
