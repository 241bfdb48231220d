"""A camera's RAW file gives its preview, the right way up, and is a row with a reason where it cannot."""

import base64
import io
import re
from pathlib import Path

import numpy as np
import pytest
from faulty_site import Site, jpeg
from jobs import pictures, read, settings, write_csv
from picture_files import camera_raw, difference, photo, scene, tiff
from PIL import Image, ImageOps

from tagmine.cli.main import execute
from tagmine.features.pictures import raw, verdicts
from tagmine.features.pictures.bad_image import BadImage
from tagmine.features.pictures.decode import decode, extension_for
from tagmine.features.pictures.examine import Copying, examine
from tagmine.features.pictures.settings import MAX_PIXELS
from tagmine.pipelines.crawl import crawl
from tagmine.pipelines.job import run
from tagmine.web.report import write_report

PREVIEW = ImageOps.invert(photo((480, 320)))  # unlike the sensor's data


def upright(picture, orientation):
    picture = picture.copy()
    picture.getexif()[274] = orientation
    return ImageOps.exif_transpose(picture)


@pytest.mark.parametrize("dng", [True, False], ids=["dng", "nef"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_the_preview_is_read_upright_and_not_the_thumbnail(dng, orientation):
    file, wanted = camera_raw(PREVIEW, orientation, dng=dng), upright(PREVIEW, orientation)
    found = examine(file, MAX_PIXELS, Copying(768, 1536))
    assert (found.width, found.height) == wanted.size
    assert difference(decode(file), wanted) < 2
    assert difference(decode(found.copy), wanted) < 2


def test_a_preview_that_is_upright_already_is_not_turned_again():
    assert difference(decode(camera_raw(turned := upright(PREVIEW, 6), 6)), turned) < 2


def test_without_a_preview_the_sensors_data_is_developed():
    developed, wanted = np.asarray(decode(camera_raw(None, 6))), np.rot90(scene((360, 240)), -1)
    assert developed.shape == wanted.shape
    assert np.corrcoef(developed.ravel(), wanted.ravel())[0, 1] > 0.9


def test_a_tiff_that_only_names_a_camera_is_a_tiff():
    file = tiff(np.asarray(photo()), {271: "NIKON CORPORATION", 272: "NIKON D1"})
    assert (extension_for(file, "a.tif"), difference(decode(file), photo())) == ("tiff", 0)
    assert [extension_for(camera_raw(PREVIEW, dng=False), name) for name in ("a.NRW", "a")] == ["nrw", "nef"]


@pytest.mark.parametrize("start", [b"FUJIFILMCCD-RAW ", b"IIRO\x08\0\0\0", b"IIU\0\x18\0\0\0", b"\0\0\0\x18ftypcrx "])
def test_other_makers_files_are_known_by_their_content(start, monkeypatch):
    with pytest.raises(BadImage) as damaged:
        decode(start + bytes(5000))
    monkeypatch.setattr(raw, "can_read_raw", lambda: False)
    with pytest.raises(BadImage, match=re.escape("pip install '.[raw]'")) as unread:
        decode(start + bytes(5000))
    assert (damaged.value.status, unread.value.status) == ("corrupt", "missing_extra")


def test_it_is_read_once_the_extra_is_there_and_can_be_shown_and_exported(tmp_path, monkeypatch):
    (tmp_path / "a.NEF").write_bytes(file := camera_raw(PREVIEW, 6, dng=False))
    with Site() as site:
        site.pages |= {"/b.dng": (200, {}, camera_raw(PREVIEW)), "/bad": (200, {}, jpeg(1)[:900] + b"\xff\xd9")}
        paths = ["a.NEF", *map(site.url, ["/b.dng", "/bad", "/image/1", "/status/404", "/html"])]
        rows = [{"id": f"x{number}", "path": path, "tags": "red"} for number, path in enumerate(paths)]
        listing, out = write_csv(tmp_path / "list.csv", rows + pictures(tmp_path, 8)), tmp_path / "out"
        options = settings(allow_private_hosts=True, min_score=0)

        def attempt(job):
            site.hits.clear()
            job(listing, out=out, settings=options)
            statuses = {row["image_id"]: row["status"] for row in read(out, "images").to_pylist()}
            return statuses["x0"], statuses["x1"], sorted(site.paths())

        with monkeypatch.context() as patch:
            for module in raw, verdicts:
                patch.setattr(module, "can_read_raw", lambda: False)
            assert attempt(crawl)[:2] == ("missing_extra", "missing_extra")
            assert attempt(crawl) == ("missing_extra", "missing_extra", [])
        assert attempt(run) == ("ok", "ok", ["/b.dng", "/bad"])

    shown = re.findall(r"data:image/webp;base64,([\w+/=]+)", Path(write_report(out)).read_text())
    sizes = [Image.open(io.BytesIO(base64.b64decode(text))).size for text in shown]
    assert any(height > width for width, height in sizes)
    execute(["export", str(out), "--to", str(tmp_path / "to"), "--format", "files"])
    exported = {path.name: path.read_bytes() for path in (tmp_path / "to").rglob("x[01].*")}
    assert exported["x0.nef"] == file
    assert difference(decode(exported["x1.jpg"]), PREVIEW) < 2
