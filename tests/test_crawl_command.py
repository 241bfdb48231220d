"""`tagmine crawl` from end to end, against a local site."""

import hashlib
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from faulty_site import FAULTS, Site, jpeg

from tagmine.cli.main import execute
from tagmine.crawl.download import is_temporary


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


def arguments(folder, urls):
    (folder / "list.tsv").write_text("id\turl\n" + "".join(f"{number}\t{url}\n" for number, url in enumerate(urls)))
    return ["crawl", str(folder / "list.tsv"), "--out", str(folder / "out")]


def crawled(folder, urls):
    """The rows of `images/`, in the order of `urls`."""
    execute([*arguments(folder, urls), "--allow-private-hosts", "--deadline", "1", "--max-bytes", "1000000"])
    rows = sorted(pq.read_table(folder / "out/images").to_pylist(), key=lambda row: int(row["image_id"]))
    assert [row["uri"] for row in rows] == urls
    return rows


def test_every_row_is_accounted_for_and_a_rerun_fetches_only_what_may_change(tmp_path, capsys):
    good = ["/image/1", "/image/1", "/image/1?same=bytes", "/image/a b,é", "/redirect?to=/image/2"]
    good += ["/once/429?Retry-After=1"]
    with Site() as site, Site("127.0.0.2") as offline:
        offline.is_down = True
        urls = [site.url(path) for path in [*good, *FAULTS]] + [offline.url("/image/3")]
        rows = crawled(tmp_path, urls)
        assert [row["status"] for row in rows] == ["ok"] * len(good) + [*FAULTS.values(), "connection_error"]
        assert all(row["error"] and not row["sha256"] for row in rows if row["status"] != "ok")
        facts = {(row["sha256"], row["width"], row["height"]) for row in rows[:3]}
        assert facts == {(hashlib.sha256(jpeg("1")).hexdigest(), 64, 48)}
        assert site.paths().count("/image/1") == 1
        summary = capsys.readouterr().out
        assert "opted_out" in summary and offline.host in summary

        site.hits.clear()
        offline.is_down = False
        rows = crawled(tmp_path, urls)
        assert set(site.paths()) == {path for path, status in FAULTS.items() if is_temporary(status)}
        assert Counter(row["status"] for row in rows) == Counter(FAULTS.values()) + Counter(ok=len(good) + 1)

        site.hits.clear()
        rows = crawled(tmp_path, [site.url("/image/new"), site.url("/image/1")])
        assert ([row["status"] for row in rows], site.paths()) == (["ok", "ok"], ["/image/new"])


def test_when_every_url_fails_the_commonest_reason_is_given_and_can_be_put_right(tmp_path):
    with Site() as site:
        urls = [site.url("/image/1"), site.url("/image/2"), "ftp://a.test/3.jpg"]
        command = [Path(sys.executable).with_name("tagmine"), *arguments(tmp_path, urls)]
        done = subprocess.run(command, capture_output=True, text=True)
        assert (done.returncode, site.hits) == (1, [])
        assert "private_host" in done.stderr and "--allow-private-hosts" in done.stderr
        assert not (tmp_path / "out/images").exists()
        rows = crawled(tmp_path, urls)
        assert [row["status"] for row in rows] == ["ok", "ok", "unsupported_scheme"]


def test_crawl_after_crawl_keeps_every_picture_and_one_record_of_each(tmp_path):
    with Site() as site:
        urls = [site.url(f"/image/{number}") for number in range(5)]
        for first in range(4):
            crawled(tmp_path, urls[first : first + 2])
        work = tmp_path / "out/work"
        assert sorted(pq.read_table(work / "records")["uri"].to_pylist()) == urls
        assert len(pq.read_table(work / "rows")) == 2
        site.hits.clear()
        assert [row["status"] for row in crawled(tmp_path, urls)] == ["ok"] * 5
        assert not site.hits


def test_a_scaled_picture_is_fetched_again_only_when_a_larger_one_is_wanted(tmp_path):
    with Site() as site:
        site.pages["/large"] = (200, {}, jpeg(1, (400, 300)))
        command = [*arguments(tmp_path, [site.url("/large"), site.url("/image/1")]), "--allow-private-hosts"]
        for side, fetched in [(200, ["/image/1", "/large"]), (100, []), (200, []), (500, ["/large"]), (900, [])]:
            site.hits.clear()
            execute([*command, "--stored-side", str(side)])
            assert sorted(site.paths()) == fetched
