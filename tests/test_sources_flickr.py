import json
import ssl
import threading
import time
import traceback
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest
import trustme
from faulty_site import Site
from input_rows import pick, read, write
from jobs import settings, stored_anywhere
from shared_data import data

from tagmine.pipelines.crawl import crawl
from tagmine.sources.formats import flickr, flickr_api
from tagmine.sources.formats.flickr_replies import KEPT_SECONDS, SavedReplies
from tagmine.sources.inspection import inspect
from tagmine.sources.settings import ReadSettings
from tagmine.store.errors import InputError, RunError

KEY = "key-for-the-local-server"
NEW_YEAR = 1_577_836_800  # of 2020


def photo(number, uploaded, tags="tiger", licence=4):
    texts = {"id": number, "dateupload": uploaded, "license": licence, "owner": "7@N0", "ownername": "Ann"}
    return {name: str(value) for name, value in texts.items()} | {"tags": tags, "url_m": f"http://photos.test/{number}"}


class Flickr(BaseHTTPRequestHandler):
    """Inclusive dates, numbers as strings, errors with status 200, and pages that repeat after 4,000 results."""

    def do_GET(self):
        query = dict(parse_qsl(urlsplit(self.path).query))
        self.server.calls.append(query)
        code = 100 if query["api_key"] != KEY else self.server.errors.pop() if self.server.errors else None
        self.send_response(int(code) if code in ("403", "502") else 200)
        self.end_headers()
        answer = {"stat": "fail", "code": code, "message": self.path} if isinstance(code, int) else self.search(query)
        answer = {"stat": "ok", "photos": {"total": 0, "pages": 0, "photo": []}} if code == "empty" else answer
        self.wfile.write(json.dumps(answer).encode()[: 40 if code == "cut" else None])

    def search(self, query):
        start, end = int(query.get("min_upload_date", 0)), int(query.get("max_upload_date", 2**40))
        word, size = query.get("tags") or query["text"], min(int(query["per_page"]), self.server.page_size)
        found = [p for p in self.server.photos if start <= int(p["dateupload"]) <= end and word in p["tags"].split()]
        found = [p for p in found if p["license"] in query.get("license", p["license"]).split(",")]
        if query["sort"] == "date-posted-desc":
            found.sort(key=lambda p: -int(p["dateupload"]))
        first = (int(query.get("page", 1)) - 1) * size
        page = found[first if first < self.server.cap else 0 :][:size]
        total = self.server.estimate(len(found), first)
        return {"stat": "ok", "photos": {"total": str(total), "pages": str(-(-total // size)), "photo": page}}

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Flickr) as server:
        server.photos, server.calls, server.errors = [photo(1, NEW_YEAR)], [], []
        server.page_size, server.cap, server.estimate = 500, 4000, lambda total, first: total
        monkeypatch.setenv("FLICKR_API_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("FLICKR_API_KEY", KEY)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(flickr_api, "RETRY_WAITS", (0, 0))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_windows_get_past_the_cap_and_give_each_photo_once(server):
    server.photos = [photo(n, NEW_YEAR + n // 3 * 20, "tiger lion" if n % 50 == 0 else "tiger") for n in range(9000)]
    server.photos += [
        photo(9000, NEW_YEAR + 86_399, "lion", 5),
        photo(9001, NEW_YEAR + 86_400),
        photo(9002, NEW_YEAR - 1),
    ]
    server.photos += [photo(9003, NEW_YEAR, licence=0)]
    rows = read("flickr:tiger,lion?licence=4,5&from=2020-01-01&to=2020-01-01")
    assert sorted(map(int, pick(rows, "id"))) == list(range(9001))
    assert pick(rows, "tags", "licence", "owner", "page_url")[-1] == (
        (["lion"], "CC BY-SA 2.0", "7@N0", "https://www.flickr.com/photos/7@N0/9000")
    )
    assert len(server.calls) < 40
    assert KEY not in str(rows)


def test_a_second_with_too_many_photos_is_reported(server):
    server.photos = [photo(n, NEW_YEAR) for n in range(4100)]
    assert pick(read("flickr:tiger?from=2020-01-01&to=2020-01-01"), "status") == [None] * 4000 + ["search_cut_short"]


def test_a_limit_stops_early(server):
    server.photos = [photo(n, NEW_YEAR + n) for n in range(5000)]
    assert len(read("flickr:tiger?limit=600")) == 600
    assert len(server.calls) == 2


@pytest.mark.parametrize(
    "habit",
    [
        {"page_size": 100},
        {"cap": 1000},
        {"estimate": lambda total, first: min(total, first + 600)},
        {"estimate": lambda total, first: total and total + 700 * (total > 100)},
        {"errors": ["empty", None]},
    ],
    ids=["small pages", "cut off early", "totals grow", "totals too high", "an empty page"],
)
def test_every_photo_comes_however_flickr_pages(server, habit):
    count = 4600 if "estimate" in habit else 2200
    server.photos = [photo(n, NEW_YEAR + n // 3 * 50) for n in range(count)]
    vars(server).update(habit)
    assert sorted(map(int, pick(read("flickr:tiger?from=2020-01-01&to=2020-01-01"), "id"))) == list(range(count))
    assert len(server.calls) < 30


def test_the_next_run_goes_on_where_a_search_failed(server, tmp_path, monkeypatch):
    server.photos = [photo(n, NEW_YEAR + n) | {"url_m": "http://"} for n in range(2200)]
    server.errors = [201, 201, 201, None, None, None]
    with pytest.raises(RunError, match=r"error 201.*will go on from there"):
        crawl("flickr:tiger", out=tmp_path, settings=settings())
    assert not stored_anywhere(tmp_path, KEY.encode())
    later = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: later)
    for pages in ["4", "5"], [None, "2", "3", "4", "5"]:  # a search that is complete is forgotten
        server.calls.clear()
        assert sum(map(len, flickr.read_search("flickr:tiger", f"{tmp_path}/work/searches"))) == 2200
        assert [call.get("page") for call in server.calls] == pages


def test_old_replies_are_not_taken_up(tmp_path, monkeypatch):
    assert SavedReplies(str(tmp_path), "a").get("question", lambda: 1) == 1
    assert SavedReplies(str(tmp_path), "b").get("question", lambda: 2) == 2
    later = time.time() + KEPT_SECONDS + 9
    monkeypatch.setattr(time, "time", lambda: later)
    assert SavedReplies(str(tmp_path), "a").get("question", lambda: 3) == 3


def test_the_crawlers_authorities_are_trusted_and_no_others(server, tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Site(tls=context) as site:
        site.pages["/"] = (200, {}, json.dumps({"stat": "ok", "photos": {"photo": server.photos}}).encode())
        monkeypatch.setenv("FLICKR_API_URL", site.url("/"))
        with pytest.raises(RunError, match="certificate"):
            read("flickr:tiger")
        monkeypatch.setenv("CURL_CA_BUNDLE", str(tmp_path / "ca.pem"))
        assert pick(read("flickr:tiger"), "id") == ["1"]


def test_tags_and_the_newer_licences(tmp_path):
    tags = "polarbear goldengatebridge geo:lat=37.8 uploaded:by=instagram vision:outdoor=099 geo:lon= 16:9"
    photos = [photo(number, NEW_YEAR, tags, number) for number in range(11, 17)]
    rows = read(write(tmp_path / "a.json", json.dumps({"photos": {"photo": photos}, "stat": "ok"})))
    assert pick(rows, "tags") == [["polar bear", "goldengatebridge", "16:9"]] * 6
    assert pick(rows, "licence") == [f"CC BY{kind} 4.0" for kind in ("", "-SA", "-ND", "-NC", "-NC-SA", "-NC-ND")]


def test_top_photos(server):
    server.photos = [photo(n, NEW_YEAR) for n in range(5)]
    assert flickr.top_photos("tiger", 2) == ["http://photos.test/0", "http://photos.test/1"]
    assert server.calls[0]["sort"] == "relevance"


def test_temporary_errors_are_retried_and_never_show_the_key(server):
    for errors in [105, 10], [0, 201], ["cut", "502"]:
        server.errors = errors
        assert pick(read("flickr:tiger"), "id") == ["1"]
    for lasting in 3, "403":
        server.errors = [lasting]
        with pytest.raises(RunError, match=f"rror {lasting}"):
            read("flickr:tiger")
    server.errors = [105] * 3
    with pytest.raises(RunError, match="error 105") as raised:
        read("flickr:tiger")
    assert KEY not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(("key", "calls"), [("wrong", 1), ("", 0)])
def test_a_bad_key_is_not_retried(server, monkeypatch, key, calls):
    monkeypatch.setenv("FLICKR_API_KEY", key)
    with pytest.raises(InputError, match="FLICKR_API_KEY"):
        read("flickr:tiger")
    assert len(server.calls) == calls


def test_the_hourly_limit(server, monkeypatch):
    waits = []
    monkeypatch.setattr(flickr_api, "CALLS_AN_HOUR", 2)
    monkeypatch.setattr(flickr_api, "_calls", type(flickr_api._calls)())
    monkeypatch.setattr(flickr_api.time, "sleep", lambda seconds: waits.append((len(server.calls), round(seconds, -2))))
    read("flickr:a,b,c")
    assert [wait for wait in waits if wait[1]] == [(2, 3600)]


@pytest.mark.parametrize(
    "search", ["", "a?from=01/02/2020", "a?licence=cc-by", "a?form=2020-01-01", "a?from=2021-01-01&to=2020-01-01"]
)
def test_a_mistyped_search_is_refused(server, search):
    with pytest.raises(InputError):
        read("flickr:" + search)


def test_inspection_asks_nothing(server):
    found = inspect("flickr:tiger?licence=4&to=2020-12-31", ReadSettings())
    assert "tiger, uploaded from 2004-01-01 to 2020-12-31, under CC BY 2.0" in found.plan
    assert (found.rows, server.calls) == (None, [])


def test_a_real_response():
    rows = read(data("url-lists/flickr-search-response.json"))
    assert len(rows) == 30
    assert rows[0]["uri"] == "https://live.staticflickr.com/65535/49514337848_bbdbb5f761.jpg"
