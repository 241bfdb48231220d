"""Passwords, and files that a list from the web has no business with, reach no output."""

import base64
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from faulty_site import Site
from jobs import pictures, read, served, settings, stored_anywhere, tagmine, write_csv, write_parquet

from tagmine.pipelines.crawl import crawl
from tagmine.pipelines.job import run
from tagmine.pipelines.why import why
from tagmine.store.errors import InputError
from tagmine.store.logins import without_logins
from tagmine.web.report import write_report

WEB = settings(allow_private_hosts=True)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://ann:secret@a.test/b@2x.png", "https://a.test/b@2x.png"),
        ("https://token@a.test/", "https://a.test/"),
        ("https://ann@b.test:se cr@t@a.test/", "https://a.test/"),
        ("https://ann:se/cr#et@a.test/b", "https://a.test/b"),
        ("3 cells: x,ftp://ann:secret@a.test/b,y", "3 cells: x,ftp://a.test/b,y"),
        *(
            (text, text)
            for text in ["http://a.test:8080/b@2x.png", "http://[::1]:80/@ann", "at http://a.test, ann@b.test"]
        ),
    ],
)
def test_only_the_login_is_cut(text, shown):
    assert without_logins(text) == shown


def statuses(out):
    return {row["image_id"]: row["status"] for row in read(out, "images").to_pylist()}


def test_a_password_goes_to_its_host_and_nowhere_else(tmp_path):
    out = tmp_path / "out"
    with Site() as site:
        rows = served(site, tmp_path, pictures(tmp_path, 8))
        for row in rows:
            url = row["path"] = row["path"].replace("://", "://ann:hunter2@")
            row |= {"page_url": url, "mirrors": [{"url": url}], "caption": f"from {url}"}
        good, site.pages["/7.png"] = site.pages["/7.png"], (401, {}, b"")
        manifest = write_parquet(tmp_path / "list.parquet", pa.Table.from_pylist(rows))
        run(manifest, out=out, settings=WEB)
        assert {hit.headers["Authorization"] for hit in site.hits} == {
            "Basic " + base64.b64encode(b"ann:hunter2").decode()
        }
        site.pages["/7.png"] = good  # as if the password had been put right
        assert run(manifest, out=out, settings=WEB).manifest["counts"]["requested"] == 1
        assert set(statuses(out).values()) == {"ok"}
    write_report(out)
    assert not stored_anywhere(out, b"hunter2")
    assert not any("hunter2" in str(pq.read_table(path).to_pylist()) for path in out.rglob("*.parquet"))
    assert why(out, rows[0]["path"], "red")["uri"].to_pylist() == [site.url("/4.png")]
    for command in (["inspect", manifest], ["inspect", manifest, "--rows"]):
        shown = tagmine(*command).stdout
        assert site.url("/0.png") in shown and "hunter2" not in shown
    with pytest.raises(InputError, match=r"^https://a.test/list.csv is a URL"):
        crawl("https://ann:hunter2@a.test/list.csv", out=out)


def test_two_users_of_one_url_are_not_taken_for_one_picture(tmp_path):
    rows = [{"url": f"http://{name}:x@127.0.0.1:9/me.jpg"} for name in ("ann", "bob")]
    with pytest.raises(InputError, match="two user names"):
        crawl(write_csv(tmp_path / "a.csv", rows), out=tmp_path / "out")


def test_a_list_of_web_urls_names_only_files_in_its_own_folder(tmp_path):
    lists, out = tmp_path / "lists", tmp_path / "out"
    pictures(tmp_path / "lists-private", 1)
    pictures(tmp_path, 1)
    lists.mkdir()
    (lists / "own.dat").write_bytes((tmp_path / "0.png").read_bytes())
    (lists / "link").symlink_to(tmp_path / "0.png")
    outside = [tmp_path / "0.png", "../0.png", "../lists-private/0.png", "link", f"{lists}/../0.png"]
    write_csv(lists / "b.csv", [{"id": f"p{n}", "url": path} for n, path in enumerate(["own.dat", *outside])])
    crawl(lists, out=out)  # with no URL in it, the list is the user's own
    assert set(statuses(out).values()) == {"ok"}
    with Site() as site:
        write_csv(lists / "a.csv", [{"id": "web", "url": site.url("/image/1")}])
        crawl(lists, out=out, settings=settings(allow_private_hosts=True, allow_shrink=True))
        assert statuses(out) == {"web": "ok", "p0": "ok"} | {f"p{n}": "outside_folder" for n in range(1, 6)}
        crawl(lists, out=out, settings=settings(allow_private_hosts=True, allow_local_paths=True))
        assert set(statuses(out).values()) == {"ok"}


def test_a_saved_page_and_a_list_of_pages_are_confined_too(tmp_path):
    pictures(tmp_path, 1)
    pictures(tmp_path / "site", 1, first=1)
    (tmp_path / "site/blog").mkdir()
    (tmp_path / "site/blog/a.html").write_text("<img src=../1.png><img src=../../0.png>")
    (tmp_path / "diary.html").write_text("<img src=0.png>Dear diary")
    (tmp_path / "site/list.txt").write_text("blog/a.html\n../diary.html\nhttp://127.0.0.1:9/page\n")
    for number, source in enumerate([f"pages:{tmp_path}/site", f"pages:{tmp_path}/site/list.txt"]):
        crawl(source, out=tmp_path / f"out{number}")
        rows = read(tmp_path / f"out{number}", "images").to_pylist()
        assert [row["uri"] for row in rows if row["status"] == "ok"] == [f"{tmp_path}/site/1.png"]
        assert [row["status"] for row in rows].count("outside_folder") == 1 + number
        assert "Dear" not in json.dumps(rows)


def test_no_error_quotes_a_file(tmp_path):
    rows = pictures(tmp_path, 4)
    for number, text in enumerate(["hunter2 is the key", "P1 hunter2 3", "P5 hunter2hunter2 1", "<hunter2>"]):
        (tmp_path / f"secret{number}").write_text(text)
        rows.append({"path": f"secret{number}", "tags": "red"})
    run(write_csv(tmp_path / "a.csv", rows), out=tmp_path / "out", settings=settings())
    write_report(tmp_path / "out")
    errors = read(tmp_path / "out", "images")["error"].drop_null().to_pylist()
    assert len(errors) == 4 and "hunter" not in str(errors)
    assert not stored_anywhere(tmp_path / "out", b"hunter")
