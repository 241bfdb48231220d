import pytest
from faulty_site import Site
from input_rows import pick, read, write

from tagmine.crawl.settings import FetchSettings
from tagmine.sources.inputs import find_parts
from tagmine.sources.inspection import inspect
from tagmine.sources.settings import ReadSettings

AROUND = """<title>Zoo</title><header><img src=logo.png>The Zoo</header><nav><a href=/>Home</a></nav>
<div class="x"><a href=/shop>Shop</a> | <a href=/jobs>Jobs</a></div><script>var words</script><!-- note -->
{}<img src=count.gif width=1 height=1><footer>Copyright</footer>"""
LAYOUTS = {
    "figures": "<article><p>Intro</p><figure><img src=a.jpg><figcaption>Tiger cub</figcaption></figure>"
    "<figure><figcaption>Lion</figcaption><a href=x><img src=b.jpg></a></figure></article>",
    "cards": "<ul><li><div><img src=a.jpg></div><h3>Tiger</h3><p>cub</p><li><img src=b.jpg><h3>Lion</h3></ul>",
    "headings": "<h2>Tiger</h2><p><img src=a.jpg></p><p>cub</p><h2>Lion</h2><img src=b.jpg>",
    "words after": "<div><img src=a.jpg>Tiger<br>cub<img src=b.jpg>Lion</div>",
    "words before": "<div><p>Tiger <b>cub</b></p><img src=a.jpg><p>Lion</p><img src=b.jpg></div>",
    "headings after": "<div><img src=a.jpg><h3>Tiger cub</h3><img src=b.jpg><h3>Lion</h3></div>",
    "cells": "<table><tr><td><img src=a.jpg>Tiger cub<td><img src=b.jpg>Lion</table>",
    "rows": "<table><tr><td><img src=a.jpg><td>Tiger cub<tr><td><img src=b.jpg><td>Lion</table>",
    "attributes": "<img src=a.jpg alt='Tiger cub' title='Tiger cub'><img src=b.jpg title=Lion>",
    "apart": "<section><h1>Other news</h1></section><div><img src=a.jpg alt=Tiger>cub</div><img src=b.jpg alt=Lion>",
    "noscript": "<p><img data-src=a.jpg><noscript><img src=a.jpg></noscript>Tiger cub<p><img src=b.jpg>Lion",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_image_takes_the_words_of_its_own_block(tmp_path, layout):
    rows = read(write(tmp_path / "page.html", AROUND.format(LAYOUTS[layout])))
    assert [(row["uri"], row["caption"].split()) for row in rows] == [
        (f"{tmp_path}/a.jpg", ["Tiger", "cub"]),
        (f"{tmp_path}/b.jpg", ["Lion"]),
    ]


@pytest.mark.parametrize(
    ("html", "name"),
    [
        ("<img src='a%20b.jpg?v=1#top'>", "a b.jpg"),
        ("<img src=blank.gif data-src=a.jpg>", "a.jpg"),
        ("<img src=s.jpg srcset='m.jpg 480w,w_9,h_9/l.jpg 1200w, s.jpg 100w'>", "w_9,h_9/l.jpg"),
        ("<img src='data:image/gif;base64,R0lG' data-srcset='a.jpg, b.jpg 2x'>", "b.jpg"),
        ("<picture><source srcset=a.webp><img></picture>", "a.webp"),
        ("<base href=photos/><img src=a.jpg>", "photos/a.jpg"),
        ("<meta charset=windows-1252><img src=café.jpg>", "café.jpg"),
    ],
)
def test_the_address_of_an_image(tmp_path, html, name):
    assert pick(read(write(tmp_path / "page.html", html.encode("cp1252"))), "uri") == [f"{tmp_path}/{name}"]


def test_a_folder_of_pages_with_their_images(tmp_path):
    write(tmp_path / "a.jpg", "x")
    write(tmp_path / "page.html", "<div>" * 3000 + "<img src=a.jpg>" + "tiger " * 1000)
    (row,) = read(f"pages:{tmp_path}")
    assert set(row["caption"].split()) == {"tiger"}
    assert len(row["caption"]) <= 1000


@pytest.fixture
def site():
    with Site() as site:
        html = {"Content-Type": "text/html; charset=iso-8859-1"}
        page = "<p><img src=a.jpg>café</p><link rel=license href=/cc0><img src='file:///no/such.jpg'><img src=s3://b/k.jpg>"
        site.pages["/zoo/page"] = (200, html, page.encode("latin-1"))
        site.pages["/based"] = (200, html, b"<base href='file:///no/'><img src=such.jpg><img src=/no/such.jpg>")
        site.pages["/shy"] = (200, html, b"<meta name=ROBOTS content='follow, NoImageIndex'><img src=a.jpg>")
        site.pages["/keen"] = (200, html, b"<meta name=robots content='max-image-preview:none'><img src=/b.jpg>")
        site.pages["/photo"] = (200, {"Content-Type": "image/jpeg"}, b"x")
        yield site


def test_listed_pages_are_fetched_politely_and_name_no_local_file(tmp_path, site):
    paths = ["/redirect?to=/zoo/page", "/based", "/shy", "/keen", "/photo", "/private/page", "/status/404"]
    listing = write(tmp_path / "pages.txt", "\n".join(map(site.url, paths)))
    assert "7 web pages" in inspect(str(listing), ReadSettings(format="pages")).plan
    assert not site.hits
    rows = {row["page_url"].removeprefix(site.root): row for row in read(listing, format="pages")}
    assert {path: row["status"] or row["uri"] for path, row in rows.items()} == {
        "/zoo/page": site.url("/zoo/a.jpg"),
        "/based": "no_images",
        "/shy": "opted_out",
        "/keen": site.url("/b.jpg"),
        "/photo": "not_a_page",
        "/private/page": "robots_disallowed",
        "/status/404": "http_404",
    }
    assert (rows["/zoo/page"]["caption"], rows["/zoo/page"]["licence"]) == ("café", site.url("/cc0"))


def test_private_pages_are_refused_by_default(site):
    assert pick(read(site.url("/keen"), format="pages", fetching=FetchSettings()), "status") == ["private_host"]
    assert not site.hits


def test_several_lists_of_pages_are_one_task_so_that_a_host_has_one_limit(tmp_path, site):
    write(tmp_path / "a.txt", site.url("/zoo/page"))
    write(tmp_path / "b.txt", site.url("/keen"))
    assert len(find_parts(str(tmp_path), ReadSettings(format="pages"))) == 1
    assert set(pick(read(tmp_path, format="pages"), "uri")) == {site.url("/zoo/a.jpg"), site.url("/b.jpg")}
