"""A small file cannot cost much: each of these gets a status or a refusal, in a process that is kept to 1 GB."""

import json
import os
import struct
import subprocess
import zlib

import pyarrow as pa
import pytest
from input_rows import pick, read, write
from jobs import TAGMINE, embeddings, keywords, pictures, settings, write_csv, write_parquet
from jobs import read as read_table

from tagmine.pipelines.job import run
from tagmine.store.errors import InputError

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("costly_files")]
DEEP = '{"url": "a.jpg", "x": ' + "[" * 20_000 + "]" * 20_000 + "}\n"
GOOD = '{"url": "b.jpg", "x": [1]}\n'


@pytest.mark.parametrize("before", [0, 3, 300], ids=["first", "in the first block", "in a later block"])
@pytest.mark.parametrize(
    "deep", [DEEP, '{"url": "a.jpg", "x": ' + "[" * 200 + "]" * 200 + "}\n", '{"a":' * 20_000 + "\n"]
)
def test_deep_json_is_a_malformed_row(tmp_path, monkeypatch, before, deep):
    monkeypatch.setattr("tagmine.sources.text_files.BLOCK", 110_000)
    rows = read(write(tmp_path / "a.jsonl", (GOOD[:-1] + " " * 500 + "\n") * before + deep + GOOD))
    assert pick(rows, "status") == [None] * before + ["malformed_row", None]


def test_json_lines_may_be_printed_over_several_lines(tmp_path):
    text = "\n".join(json.dumps({"url": f"http://a.test/{n}", "tags": ["a"]}, indent=2) for n in range(3))
    assert pick(read(write(tmp_path / "a.jsonl", text)), "tags") == [["a"]] * 3


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", lambda: "".join(f'{{"url": "a.jpg", "k{n}": 1}}\n' for n in range(20_000))),
        ("a.jsonl", lambda: "".join(f'{{"url": "a.jpg", "more": {{"k{n}": 1}}}}\n' for n in range(20_000))),
        ("a.jsonl", lambda: "".join(f'{{"url": "a.jpg", "k{n % 4000}": 1}}\n' for n in range(50_000))),
        ("a.json", lambda: json.dumps([{"url": "a.jpg", f"k{n}": 1} for n in range(20_000)])),
        ("a.csv", lambda: "url" + "".join(f",k{n}" for n in range(4000)) + "\n" + "a.jpg\n" * 50_000),
    ],
)
def test_a_table_of_blanks_is_refused(tmp_path, name, text):
    with pytest.raises(InputError, match="columns or different keys"):
        read(write(tmp_path / name, text()))


@pytest.mark.parametrize(
    "nest",
    [
        lambda: "<div>" * 400_000,
        lambda: "<ul><li>" * 200_000,
        lambda: "<span><div></span>" * 100_000,
        lambda: "<div><!--</div>--><i title='></div>'></i>" * 50_000,
        lambda: "<div>" * 4000 + "<p>x</p>" * 200_000,
        lambda: "".join(f"<p><b id={n}>x</p>" for n in range(20_000)),
        lambda: "".join(f"<{tag} {n}>" for tag in "bi" for n in range(2000)) + "x</b>" * 2000,
    ],
)
def test_a_deep_page_gets_a_status(tmp_path, nest):
    assert pick(read(write(tmp_path / "a.html", nest() + "<img src=a.jpg>")), "status") == ["too_large"]


def test_a_long_careless_page_is_read(tmp_path):
    item = "<tr><td><font size=2><a href=x><img src={}.jpg><td><p>words<p><span>more<br><ul><li>a<li>b</ul></tr>"
    page = "<table>" + "".join(map(item.format, range(6000))) + "</table>" + "<svg><path d=''/></svg><p>text" * 6000
    assert pick(read(write(tmp_path / "a.html", page)), "status") == [None] * 6000


def blank_tiff(pages, side):
    """All of its pages share one strip."""
    strip = zlib.compress(bytes(side * side // 8))
    tags = {256: side, 257: side, 258: 1, 259: 8, 262: 0, 273: 8, 278: side, 279: len(strip)}
    entries = struct.pack("<H", len(tags)) + b"".join(struct.pack("<HHII", tag, 4, 1, tags[tag]) for tag in tags)
    starts = [8 + len(strip) + page * (len(entries) + 4) for page in range(pages)]
    directories = b"".join(entries + struct.pack("<I", start) for start in [*starts[1:], 0])
    return b"II*\0" + struct.pack("<I", starts[0]) + strip + directories


def measured(*arguments):
    process = subprocess.Popen([TAGMINE, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert (process.returncode, usage.ru_maxrss < 1 << 20) == (0, True)


def test_many_blank_pages_and_a_flood_of_tags(tmp_path):
    rows = pictures(tmp_path, 150)
    write(tmp_path / "blank.tif", blank_tiff(2000, 8000))
    rows[0]["tags"] = ";".join(f"t{n}" for n in range(100_000))
    for number, row in enumerate(rows[50:]):  # each of these is within the limit
        row["tags"] += "".join(f";r{number // 2}n{n}" for n in range(900))
    manifest = write_csv(tmp_path / "a.csv", [*rows, {"id": "blank", "path": "blank.tif", "tags": "white"}])
    measured("run", manifest, "--out", tmp_path / "out", "--encoder", "classic")
    statuses = {row["image_id"]: row["status"] for row in read_table(tmp_path / "out", "images").to_pylist()}
    assert (statuses["000"], statuses["blank"]) == ("too_many_tags", "ok")

    measured("crawl", manifest, "--out", tmp_path / "scans", "--stored-side", 65_000)  # as for scanned pages
    assert "too_many_pixels" in read_table(tmp_path / "scans", "images")["status"].to_pylist()


def test_vectors_of_zeros_are_no_images(tmp_path):
    table = embeddings(200).to_pylist()
    table += [{"id": f"zero{n}", "embedding": [0.0, -0.0] * 12, "tags": ["subject1"]} for n in range(3)]

    run(write_parquet(tmp_path / "a.parquet", pa.Table.from_pylist(table)), out=tmp_path / "out", settings=settings())
    failed = [row for row in read_table(tmp_path / "out", "images").to_pylist() if row["status"] != "ok"]
    assert {(row["status"], row["error"]) for row in failed} == {("no_embedding", "the embedding is all zeros")}
    assert len(failed) == 3
    assert not any(name.startswith("zero") for name in keywords(tmp_path / "out"))
