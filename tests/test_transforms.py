"""The public transforms on rows with URLs."""

import hashlib

import pytest
from beam_rows import through
from faulty_site import Site
from jobs import keywords, pictures, served, settings, write_csv
from PIL import Image

from tagmine.api import EncodeImages, EncoderSettings, FetchImages, FetchSettings, InputError, TagImages, run

ALLOWED = FetchSettings(allow_private_hosts=True)


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    folder = tmp_path_factory.mktemp("web")
    reference, targets = write_csv(folder / "reference.csv", pictures(folder, 24)), pictures(folder, 4, first=24)
    Image.open(folder / "24.png").resize((1000, 750)).save(folder / "24.png")  # the job stores a small copy of this
    with Site() as site:
        rows = [{"id": row["id"], "url": row["path"]} for row in served(site, folder, targets)]
        rows += [rows[0] | {"id": "again"}, {"id": "gone", "url": site.url("/none.png")}]
        site.pages["/moved"] = (302, {"Location": rows[2]["url"].replace("127.0.0.1", "localhost")}, b"")
        rows[2]["url"] = site.url("/moved")  # to a host that another task has
        listed = write_csv(folder / "targets.csv", rows)
        run(reference, targets=listed, out=folder / "out", settings=settings(allow_private_hosts=True))
        yield folder, rows


def test_fetching_gives_every_row_a_status_and_keeps_its_fields(web):
    folder, rows = web
    local = {"id": "local", "path": "elsewhere.png", "note": 1}
    found = {row["id"]: row for row in through([*rows, local], FetchImages(ALLOWED))}
    assert found["local"] == local
    assert (found["gone"]["status"], found["gone"]["data"]) == ("http_404", None)
    assert found["025"]["data"] == (folder / "25.png").read_bytes()
    assert found["again"]["sha256"] == hashlib.sha256((folder / "24.png").read_bytes()).hexdigest()
    assert {row["status"] for row in through(rows, FetchImages())} == {"private_host"}


@pytest.mark.parametrize("first", ["nothing", "fetch", "encode"])
def test_urls_get_the_jobs_keywords(web, first):
    folder, rows = web
    before = {"fetch": FetchImages(ALLOWED), "encode": EncodeImages(EncoderSettings("classic"), ALLOWED)}
    given = through(rows, before[first]) if first in before else rows
    found = through(given, TagImages(folder / "out", fetching=ALLOWED))
    assert {row["id"]: row["keywords"] for row in found} == keywords(folder / "out") | {"gone": []}
    assert found[-1]["status"] == "http_404"
    assert found[0].keys() == given[0].keys() | {"status", "error", "keywords", "scores"}


def test_a_vector_spares_the_download_for_tagging_but_not_for_encoding(web):
    [row] = through(web[1][:1], EncodeImages(EncoderSettings("classic"), ALLOWED))
    assert through([row], TagImages(web[0] / "out"))[0]["status"] == "ok"  # whose fetcher would refuse this host
    assert through([row | {"embedding": [1.0]}], EncodeImages(EncoderSettings("classic"), ALLOWED)) == [row]


def test_a_url_never_names_a_local_file(web):
    rows = [{"id": str(number), "url": f"{scheme}{web[0]}/25.png"} for number, scheme in enumerate(["", "file://"])]
    assert {row["status"] for row in through(rows, TagImages(web[0] / "out"))} == {"unsupported_scheme"}


def test_arguments_are_checked_before_the_pipeline_runs(web):
    for make in (
        lambda: TagImages(web[0] / "none"),
        lambda: TagImages(web[0] / "out", top_k=0),
        lambda: EncodeImages(EncoderSettings("none")),
    ):
        with pytest.raises(InputError):
            make()
