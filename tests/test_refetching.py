"""Which URLs are asked again: a host's bad night passes, dead URLs are left alone for a while, and options force it."""

import time
from collections import Counter

import pytest
from faulty_site import Site, jpeg
from jobs import read, settings, write_csv

from tagmine.features.pictures import loading
from tagmine.features.pictures.bad_image import BadImage
from tagmine.pipelines.crawl import crawl
from tagmine.pipelines.stages.ingest.outages import PROBES
from tagmine.store.records import DAY

ROBOTS = "/robots.txt"


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
def night(tmp_path, site):
    """Crawls these paths, beside a healthy host. Gives what the site was asked for, and its rows' statuses."""
    with Site("127.0.0.2") as healthy:

        def crawl_once(paths, **options):
            site.hits.clear()
            rows = [{"url": url} for url in [*map(site.url, paths), healthy.url("/image/0")]]
            options = settings(allow_private_hosts=True, allow_shrink=True, **options)
            crawl(write_csv(tmp_path / "list.csv", rows), out=tmp_path / "out", settings=options)
            return site.paths(), Counter(read(tmp_path / "out", "images")["status"].to_pylist()) - Counter(ok=1)

        yield crawl_once


def days_later(monkeypatch, days):
    real = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: real() + days * DAY)


@pytest.mark.parametrize(
    ("status", "answer"),
    [("not_an_image", (200, {}, b"<h1>Back soon</h1>")), ("http_404", (404, {}, b"")), ("robots_disallowed", None)],
)
def test_a_host_that_fails_for_a_night_or_two_is_probed_and_recovers(site, night, status, answer):
    old, new = [f"/image/old{n}" for n in range(30)], [f"/image/{n}" for n in range(10)] + ["/status/404"]
    night(old)  # the many that it served before do not vouch for tonight's failures
    usual = dict(site.pages)
    site.pages |= dict.fromkeys(new, answer) if answer else {ROBOTS: (200, {}, b"User-agent: *\nDisallow: /")}
    assert night(old + new)[1] == {"ok": 30, status: 11}
    assert len(night(old + new)[0]) == (PROBES if answer else 0)
    site.pages = usual
    asked, statuses = night(old + new)
    assert (set(asked), statuses) == (set(new), {"ok": 40, "http_404": 1})
    assert night(old + new)[0] == []


def test_a_dead_url_is_asked_again_on_request_or_after_a_month(site, night, monkeypatch):
    paths = ["/image/1", "/image/2", "/back.jpg"]
    assert night(paths)[1] == {"ok": 2, "http_404": 1}
    assert night(paths)[0] == []
    assert night(paths, refetch="failed")[0] == ["/back.jpg"]
    assert night(paths)[0] == []
    site.pages["/back.jpg"] = (200, {}, jpeg(3))
    days_later(monkeypatch, 31)
    assert night(paths) == (["/back.jpg"], {"ok": 3})


def test_a_host_that_stays_dead_is_probed_for_a_week(night, monkeypatch):
    paths = [f"/status/410/{n}" for n in range(8)]
    night(paths)
    days_later(monkeypatch, 8)
    assert [len(night(paths)[0]) for _ in range(2)] == [PROBES, 0]


def test_refetch_all_asks_conditionally_and_stores_only_what_changed(site, night, tmp_path):
    paths = ["/same", "/changed", "/plain", "/down", "/gone", "/redirect?to=/same"]
    for number, path in enumerate(paths[:5]):
        site.pages[path] = (200, {} if path == "/plain" else {"ETag": f'"{number}"'}, jpeg(number))
    night(paths)
    before = dict(zip(*read(tmp_path / "out", "images").select(["uri", "sha256"]).to_pydict().values(), strict=True))
    site.pages |= {"/changed": (200, {"ETag": '"new"'}, jpeg(9)), "/down": (500, {}, b""), "/gone": (404, {}, b"")}
    assert night(paths)[0] == []
    assert night(paths, refetch="all")[1] == {"ok": 5, "http_404": 1}
    sent = {(hit.path, hit.headers["If-None-Match"]) for hit in site.hits if hit.path != ROBOTS}
    assert {("/same", '"0"'), ("/changed", '"1"'), ("/plain", None), (paths[5], None)} <= sent
    assert ("/same", None) not in sent
    rows = read(tmp_path / "out", "images").to_pylist()
    assert {row["uri"] for row in rows if row["sha256"] != before[row["uri"]]} == set(
        map(site.url, ["/changed", "/gone"])
    )
    assert sum(pack.read_bytes().count(jpeg(2)) for pack in (tmp_path / "out/work/pictures").iterdir()) == 1


def test_what_older_decoders_refused_is_judged_again_once(tmp_path, site, monkeypatch):
    verdicts = {"/image/1": "corrupt", "/image/2": "too_many_pixels", "/image/3.CR3": "not_an_image"}
    verdicts = {jpeg(path[7:]): status for path, status in verdicts.items()} | {jpeg("file"): "corrupt"}
    (tmp_path / "a.jpg").write_bytes(jpeg("file"))
    paths = ["/image/1", "/image/2", "/image/3.CR3", "/image/4", "/html", "/status/403", "/truncated"]
    listing = write_csv(tmp_path / "list.csv", [{"url": url} for url in ["a.jpg", *map(site.url, paths)]])
    real, examined = loading.examine, []

    def examine(data, *arguments, **options):
        examined.append(data)
        if status := verdicts.pop(data, None):
            raise BadImage(status, "as an older version said")
        return real(data, *arguments, **options)

    def attempt():
        site.hits.clear(), examined.clear()
        crawl(listing, out=tmp_path / "out", settings=settings(allow_private_hosts=True))
        return sorted(site.paths()), len(examined), read(tmp_path / "out", "images")["status"].to_pylist().count("ok")

    monkeypatch.setattr(loading, "examine", examine)
    with monkeypatch.context() as older:
        for module in "features.pictures.loading", "pipelines.stages.ingest.fetch":
            older.setattr(f"tagmine.{module}.judged_stamp", lambda stamp: stamp)
        assert attempt()[2] == 1
    assert attempt() == (paths[:3], 4, 5)
    assert attempt() == ([], 0, 5)
