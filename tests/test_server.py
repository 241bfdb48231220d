"""`tagmine serve` over HTTP: its API, whom it answers, and how it follows the runs."""

import io
import itertools
import json
import shutil
import sys
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pyarrow as pa
import pytest
from faulty_site import Site
from jobs import embeddings, pictures, served, settings, tagmine, write_csv, write_parquet
from loopback import Loopback
from pages import ask, correct, request, serving
from PIL import Image, PngImagePlugin

from tagmine.index.keywords import open_index
from tagmine.pipelines.job import run
from tagmine.pipelines.tag import tag
from tagmine.pipelines.why import why
from tagmine.store.corrections import Correction, read_corrections
from tagmine.web import sorted_copy

JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Picture n is red, green, blue or yellow as n % 4 says. Those from 100 are the targets."""
    folder = tmp_path_factory.mktemp("served")
    reference, targets = pictures(folder, 40), pictures(folder, 40, first=100)
    (notes := PngImagePlugin.PngInfo()).add_text("Comment", "<script>taken at home</script>")
    Image.open(folder / "100.png").save(folder / "100.png", pnginfo=notes)
    (folder / "page.svg").write_text("<svg xmlns='http://www.w3.org/2000/svg'/>")
    write_csv(folder / "targets.csv", [*targets, {"id": "svg", "path": "page.svg"}], leave_out=["tags"])
    write_csv(folder / "reference.csv", reference)
    run(folder / "reference.csv", targets=folder / "targets.csv", out=folder / "out", settings=settings())
    return folder


@pytest.fixture(scope="module")
def url(folder):
    with serving(folder / "out") as url:
        yield url


def brief(rows, *names):
    return [[row[name] for name in names] for row in rows]


def test_the_api_answers_as_python_does(folder, url):
    index, names = open_index(folder / "out"), ("image_id", "score", "uri")
    hits = index.search(["red", "green", "blue"], match_any=True, exclude="green", top=99).to_pylist()
    least = hits[-3]["score"]
    kept, fields = [hit for hit in hits if hit["score"] >= least], {"word": ["reds", "green", "blue"], "not": "green"}
    pages = [ask(url, "query", **fields, any=1, min_score=least, offset=n, limit=5) for n in range(0, len(kept), 5)]
    assert brief([hit for page in pages for hit in page["hits"]], *names) == brief(kept, *names)
    assert brief(pages, "total", "more") == [[len(kept), page is not pages[-1]] for page in pages]

    [found] = ask(url, "why", id="101", keyword="Greens")["keywords"]
    sources = why(folder / "out", "101", "green").to_pylist()
    assert brief(found["sources"], "image_id", "uri") == brief(sources, "image_id", "uri") != []
    assert ask(url, "image", id="101")["keywords"][0]["score"] == index.score("101", "green")
    assert brief(ask(url, "image", id="001")["audit"], "tag", "verdict") == [["green", "kept"]]
    assert ask(url, "query", 400, word="gren")["suggestions"] == ["green"]


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("query", 400, "give a word"),
        ("query?word=red&limit=0", 400, "limit must be"),
        ("query?word=red&offset=-1", 400, "offset must be"),
        ("query?word=red&min_score=high", 400, "must be a number"),
        ("query?word=%ff%00", 400, "no image has the keyword"),
        ("search", 400, "text is missing"),
        ("similar?id=001", 404, "not a target"),
        ("why?id=101", 400, "keyword is missing"),
        ("audit?verdict=odd", 400, "must be one of"),
        ("picture?id=101&size=huge", 400, "must be one of"),
        ("nothing", 404, "Not Found"),
    ],
)
def test_a_bad_request_names_its_cause(url, path, status, cause):
    response = request(url, f"/api/{path}")
    assert response.status == status and cause in json.loads(response.data)["error"]


def test_only_indexed_pictures_are_served_and_only_their_pixels(folder, url):
    picture = ask(url, "picture", id="100", size="large")
    assert b"taken at home" in (folder / "100.png").read_bytes() and b"taken at home" not in picture
    assert Image.open(io.BytesIO(picture)).size == (64, 48)
    shutil.copy(folder / "page.svg", folder / "139.png")
    for name in ("svg", "139", folder / "100.png", "../manifest.json"):
        assert "error" in ask(url, "picture", 404, id=name)
    assert request(url, "/manifest.json").status == 404


def test_it_answers_only_its_own_page_and_local_programs(folder, url):
    own, mark = url.rstrip("/"), json.dumps({"image_id": "101", "keyword": "red", "verdict": "right"})
    for headers in ({}, {"Host": "localhost:9000"}, {"Origin": own, "Sec-Fetch-Site": "same-origin"}):
        assert request(url, "/api/overview", headers=headers).status == 200
    foreign = [{"Host": "photos.example"}, {"Host": "localhost.photos.example"}, {"Sec-Fetch-Site": "same-site"}]
    for headers in [*foreign, {"Origin": "null"}, {"Origin": "http://127.0.0.1:1"}]:
        assert request(url, "/api/picture?id=101", headers=headers).status == 403
        assert request(url, "/api/corrections", mark, JSON | headers).status == 403
    assert request(url, "/api/corrections", mark, {"Content-Type": "text/plain"}).status == 415
    for body in ("{", "[]", '{"image_id": 101}', mark.replace("red", r"\ud800"), mark.replace("red", r"\u0000")):
        assert request(url, "/api/corrections", body, JSON).status == 400
    assert "not a target" in correct(url, "001", "red", "right", 404)["error"]
    assert not (folder / "out/corrections.csv").exists()

    policy = request(url, "/").headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    sockets = [one for child in psutil.Process().children() for one in child.net_connections()]
    assert {one.laddr.ip for one in sockets if one.status == "LISTEN"} == {"127.0.0.1"}


def test_a_bad_start_names_its_cause(folder, url, tmp_path):
    assert "another --port" in tagmine("serve", folder / "out", "--port", urlsplit(url).port, status=2).stderr
    (tmp_path / "marks.csv").write_text("image_id,keyword,verdict\n101,red,perhaps\n")
    assert "row 2" in tagmine("serve", folder / "out", "--corrections", tmp_path / "marks.csv", status=2).stderr


def test_a_file_that_is_spoilt_meanwhile_is_left_alone(folder, tmp_path):
    file = tmp_path / "marks.csv"
    with serving(folder / "out", "--corrections", file) as url:
        assert f"--corrections {file}" in correct(url, "101", "Greens", "wrong")["note"]
        assert read_corrections(file) == [Correction("101", "green", False)]
        file.write_text(spoilt := file.read_text() + "102,blue\n")
        assert "row 3" in correct(url, "101", "red", "right", 400)["error"]
        assert file.read_text() == spoilt and ask(url, "query", word="red")["hits"]


def test_an_index_of_format_1_or_of_a_model_is_served(folder, tmp_path):
    with tarfile.open(Path(__file__).with_name("data") / "format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    tag(folder / "out", folder / "targets.csv", out=tmp_path / "tagged")
    for out, name, status in [("out", "016", 200), ("tagged", "100", 400)]:
        with serving(tmp_path / out) as url:
            assert not ask(url, "overview")["has_audit"] and ask(url, "run")["scores"] and not ask(url, "audit")["hits"]
            assert name in [hit["image_id"] for hit in ask(url, "query", word="red")["hits"]]
            assert ask(url, "image", id=name)["keywords"][0]["keyword"] == "red"
            assert ask(url, "picture", id=name) and ask(url, "similar", id=name)["hits"][0]["image_id"] == name
            assert ask(url, "why", status, id=name, keyword="red")


@pytest.mark.slow
def test_eight_clients_meet_no_error_while_runs_publish_and_prune(tmp_path):
    out, done, totals = tmp_path / "out", threading.Event(), {}

    def publish(rows):
        options = settings(allow_private_hosts=True, keep_snapshots=1)
        snapshot = run(write_csv(tmp_path / "list.csv", rows), out=out, settings=options)
        totals[snapshot.name] = open_index(out).count("red")

    def client(url, number):
        name, seen = f"{4 * number:03d}", []
        for turn in itertools.count():
            is_last, found = done.is_set(), ask(url, "query", word="red", limit=3)
            seen.append((found["snapshot"], found["total"]))
            assert ask(url, "picture", id=name) and ask(url, "image", id=name)["keywords"]
            assert ask(url, "why", id=name, keyword="red")["keywords"][0]["sources"]
            assert ask(url, "similar", id=name, limit=3)["hits"] and ask(url, "search", text="so red", limit=3)["hits"]
            assert ask(url, "audit", verdict="kept", limit=3)["hits"] and ask(url, "keywords") and ask(url, "run")
            correct(url, name, f"word{turn}", "right")
            if is_last:
                return seen

    with Site() as site:
        rows = served(site, tmp_path, pictures(tmp_path, 56))
        publish(rows[:32])
        with serving(out, "--corrections", tmp_path / "marks.csv") as url, ThreadPoolExecutor(8) as pool:
            clients = [pool.submit(client, url, number) for number in range(8)]
            try:
                for count in (40, 48, 56):
                    publish(rows[:count])
            finally:
                done.set()
            seen = [client.result() for client in clients]
    for own in seen:
        assert own == sorted(own) and set(own) <= set(totals.items())
        assert own[0] != own[-1] == max(totals.items())
    assert len(read_corrections(tmp_path / "marks.csv")) == sum(map(len, seen))


def test_a_sorted_copy_finds_rows_in_every_part(monkeypatch):
    monkeypatch.setattr(sorted_copy, "_PART_ROWS", 7)
    names = [("é", "a", "ab", "\U0001f600", "\uffff", "")[number * number % 11 % 6] for number in range(50)]
    table = pa.table({"name": names, "number": range(50)})
    copy = sorted_copy.SortedCopy(table.schema, table.to_batches(3), "name")
    for wanted in [*names[:11], "b"]:
        assert copy.rows([wanted, wanted])["number"].to_pylist() == [n for n in range(50) if names[n] == wanted]
    assert len(copy.rows(["a"], are_prefixes=True)) == names.count("a") + names.count("ab") > 0


IN_A_BUCKET = """
import asyncio, json, sys, time
import pyarrow.fs
from aiohttp.test_utils import TestClient, TestServer
from tagmine.pipelines.job import run
from tagmine.store import files
from tagmine.web.server import make_app

emulator = pyarrow.fs.GcsFileSystem(anonymous=True, scheme="http", endpoint_override="127.0.0.1:9023")
files._object_store = lambda bucket: emulator

async def main():
    run(sys.argv[1], out="gs://bucket/out")
    async with TestClient(TestServer(make_app("gs://bucket/out", None))) as client:
        for name in ("e1", "e2"):
            await client.post("/api/corrections", json={"image_id": name, "keyword": "cat", "verdict": "right"})
        newest = run(sys.argv[2], out="gs://bucket/out").name
        while (found := await (await client.get("/api/query?word=subject1")).json())["snapshot"] != newest:
            time.sleep(0.2)
        print(json.dumps([found["total"], files.read_bytes("gs://bucket/out/corrections.csv").decode("utf-8-sig")]))

asyncio.run(asyncio.wait_for(main(), 300))
"""


@pytest.mark.slow
def test_an_index_in_a_bucket_is_followed_and_corrected(tmp_path):
    sources = [write_parquet(tmp_path / f"{size}.parquet", embeddings(size)) for size in (200, 300)]
    net = Loopback(tmp_path, {})
    try:
        options = ["--host=127.0.0.1", "--port=9023", "--in-memory", "--default-bucket=bucket", "--quiet"]
        net.start("gcs", sys.executable, "-m", "gcp_storage_emulator", "start", *options, port=9023)
        total, file = json.loads(net.python(IN_A_BUCKET, *sources))
    finally:
        net.close()
    assert total >= 15 and file == "image_id,keyword,verdict\ne1,cat,right\ne2,cat,right\n"
