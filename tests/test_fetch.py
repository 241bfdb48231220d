"""Every request gets one result, whatever the server does."""

# ruff: noqa: F811
import itertools
import random
import threading
import time

import pytest
from faulty_site import FAULTS, Site, jpeg
from fetching import dns, downloads, other, site, statuses  # noqa: F401

from tagmine.crawl import backlog, scheduler
from tagmine.crawl import fetch as fetch_module
from tagmine.crawl.download import Failure, Request, is_temporary
from tagmine.crawl.fetch import fetch
from tagmine.crawl.settings import FetchSettings
from tagmine.crawl.urls import host_of, is_placeholder, parse

LOCAL = FetchSettings(allow_private_hosts=True, deadline=5)
BAD_PICTURES = {"not_an_image", "truncated", "empty", "too_many_pixels"}


def test_each_fault_has_its_status_and_only_passing_faults_are_retried(site):
    urls = [site.url(path) for path in FAULTS]
    found = statuses(urls, deadline=0.7, max_bytes=1_000_000)
    assert found == ["ok" if status in BAD_PICTURES else status for status in FAULTS.values()]
    assert {status for status in found if is_temporary(status)} == {"timeout", "http_500", "connection_error"}
    for path in "/status/404", "/status/410", "/image/opt-out?X-Robots-Tag=noai", "/drip", "/endless":
        assert site.paths().count(path) == 1
    assert site.paths().count("/status/500") == 3


def test_a_passing_error_is_retried(site):
    (download,) = downloads([site.url("/once/502")])
    assert (download.status, download.body, download.content_type) == ("ok", jpeg("502"), "image/jpeg")


def test_an_endless_error_page_does_not_hide_its_status(site):
    assert statuses([site.url("/drip/404")]) == ["http_404"]


def test_the_deadline_covers_all_redirects_together(site):
    path = "/slow/1?seconds=0.3&to=/slow/2?seconds=0.3"
    assert statuses([site.url(path)], deadline=0.5) == ["timeout"]


def test_connections_are_kept_alive_through_errors_and_redirects(site):
    paths = ["/image/1", "/status/404", "/redirect?to=/image/2", "/image/3"]
    downloads([site.url(path) for path in paths], per_host=1)
    assert len({hit.port for hit in site.hits}) == 1


def test_urls_are_encoded_once(site):
    sent = {
        "/image/a b.jpg": "/image/a%20b.jpg",
        "/image/c%20d.jpg": "/image/c%20d.jpg",
        "/image/café.jpg": "/image/caf%C3%A9.jpg",
        "/image/w_1,h_2.jpg": "/image/w_1,h_2.jpg",
        "/image/100%.jpg": "/image/100%25.jpg",
        "/image/a%2Fb%7e%2C?sig=x%2By%3D+z/%3A#part": "/image/a%2Fb%7e%2C?sig=x%2By%3D+z/%3A",
        "/image/x\r\nEvil: 1": "/image/x%0D%0AEvil:%201",
        "/image/outer.jpg \n": "/image/outer.jpg",
    }
    assert set(statuses([site.url(path) for path in sent])) == {"ok"}
    assert sorted(site.paths()) == sorted(sent.values())


def test_a_redirect_may_hold_raw_bytes(site):
    site.pages["/utf8"] = (301, {"Location": "image/é b".encode().decode("latin-1")}, b"")
    site.pages["/latin"] = (301, {"Location": "/image/é"}, b"")
    found = downloads([site.url("/utf8"), site.url("/latin")])
    assert [download.url for download in found] == [site.url("/image/%C3%A9%20b"), site.url("/image/%E9")]


def test_what_is_no_web_url_is_named():
    assert set(statuses(["file:///no/such.jpg", "ftp://a.test/b", "data:image/png;base64,AA"])) == {
        "unsupported_scheme"
    }
    assert set(statuses(["", "null", "http://", "http://[", "http://a b/", "http://a.test:99999/"])) == {"bad_url"}


def test_any_text_parses_to_a_stable_url_or_is_refused():
    rng = random.Random(1)
    pieces = [*"/:@[]%.?#\\ \té\0\ud800", "a.test", "::1", "80", "..", "%2e", "xn--", "0x7f", "。"]
    for _ in range(5000):
        text = rng.choice(["http://", "HTTPS://a.test", ""]) + "".join(rng.choices(pieces, k=rng.randint(0, 7)))
        host = host_of(text)
        try:
            url = parse(text)
        except Failure:
            continue
        assert host
        assert (str(parse(str(url))), host_of(str(url))) == (str(url), host), text


def test_spellings_of_one_host_are_one_host():
    spellings = ["http://Café.test/a", " https://xn--caf-dma.test:443?b", "http://me@café.test.:80/"]
    assert {host_of(url) for url in spellings} == {"xn--caf-dma.test"}
    assert host_of("http://a.test:8080/") == "a.test:8080"


def test_only_stock_names_are_placeholders():
    source = parse("http://a.test/1.jpg")
    for name in "photo_unavailable.gif", "photo_unavailable_m.png", "removed.png", "no-image.jpg":
        assert is_placeholder(source, parse(f"http://a.test/{name}"))
    for name in "tooth-removed.jpg", "missing_cat.jpg", "1.jpg?placeholder.png":
        assert not is_placeholder(source, parse(f"http://a.test/{name}"))


def test_an_unreachable_host_fails_all_its_urls_for_now():
    with Site() as closed:
        urls = [closed.url(f"/image/{number}") for number in range(500)]
    assert set(statuses(urls)) == {"connection_error"}
    assert statuses(["http://nowhere.test/a.jpg"]) == ["dns_error"]


def test_a_redirect_to_another_owner_is_handed_over(site, other):
    uri = site.url(f"/redirect?to={other.url('/image/1')}")
    (first,) = fetch([Request(uri)], LOCAL, lambda download: download, owns=lambda host: host == site.host)
    assert (first.status, other.hits) == ("handed_over", [])
    (second,) = fetch([Request(uri, first.url, first.redirects)], LOCAL, lambda download: download)
    assert (second.uri, second.body, second.redirects, len(site.paths())) == (uri, jpeg("1"), 1, 1)


def test_a_slow_caller_holds_back_reading_and_fetching_and_may_stop_early(site, monkeypatch):
    monkeypatch.setattr(fetch_module, "WINDOW", 2000)
    monkeypatch.setattr(backlog, "MAX_DOWNLOADS", 10)
    numbers = itertools.count()
    results = fetch((Request(site.url(f"/image/{number}")) for number in numbers), LOCAL, lambda download: download)
    assert next(results).status == "ok"
    time.sleep(0.3)
    assert len(site.paths()) <= 1 + 10 + LOCAL.per_host
    assert next(numbers) <= 2000
    results.close()
    assert not [thread for thread in threading.enumerate() if thread.name.startswith(("tagmine-f", "tagmine-p"))]


def test_waiting_for_memory_neither_deadlocks_nor_counts_against_the_deadline(site, monkeypatch):
    monkeypatch.setattr(backlog, "MAX_BYTES", 100_000)
    site.pages["/big"] = (200, {}, bytes(2_000_000))
    requests = [Request(site.url(f"/big?{number}")) for number in range(4)]
    settings = FetchSettings(allow_private_hosts=True, deadline=0.5)
    sizes = fetch(requests, settings, lambda download: time.sleep(0.2) or len(download.body or b""))
    assert list(sizes) == [2_000_000] * 4


def test_idle_hosts_are_forgotten_without_losing_requests(site, dns, monkeypatch):
    monkeypatch.setattr(scheduler, "_MAX_IDLE_HOSTS", 1)
    monkeypatch.setattr(scheduler, "MAX_OPEN_REQUESTS", 3)
    dns.update({f"h{number}.test": ["127.0.0.1"] for number in range(12)})
    roots = [f"http://{name}:{site.server_port}" for name in dns]
    urls = [f"{root}/redirect?to={roots[number // 2]}/image/1" for number, root in enumerate(roots)]
    assert set(statuses(urls)) == {"ok"}


def test_an_error_in_process_reaches_the_caller(site):
    with pytest.raises(ZeroDivisionError):
        list(fetch([Request(site.url("/image/1"))], LOCAL, lambda download: 1 / 0))
