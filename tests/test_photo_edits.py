"""Editing a photo's metadata changes its tags, and does not encode it again."""

import hashlib
import os

import pytest
from jobs import COLOURS, draw, read, settings
from photo_files import exiftool, photo
from PIL import Image, ImageCms

from tagmine.api import run
from tagmine.cli.summary import summary
from tagmine.features.pictures.loading import load_file
from tagmine.features.pictures.settings import PictureSettings
from tagmine.pipelines.crawl import crawl
from tagmine.store.errors import InputError


def fingerprints(paths):
    return [load_file(str(path), PictureSettings(), copies=True).fingerprint for path in paths]


def test_a_fingerprint_follows_what_is_shown_and_nothing_else(tmp_path):
    paths = [photo(tmp_path / f"a.{suffix}") for suffix in ("jpg", "png", "tif", "webp", "heic")]
    Image.open(paths[0]).resize((1600, 1200)).save(large := tmp_path / "large.jpg")
    paths, turned = [*paths, large], [*paths[:3], large]
    before = fingerprints(paths)
    exiftool(["-XMP:Subject=cat", "-Keywords=cat", "-EXIF:Artist=Zoë", "-Comment=Seen", *paths])
    assert all(before)
    assert fingerprints(paths) == before
    exiftool(["-Orientation#=3", *turned])
    assert not set(fingerprints(turned)) & set(before)
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.open(photo(tmp_path / "b.bmp")).save(tmp_path / "profile.jpg", icc_profile=profile)
    others = [tmp_path / "profile.jpg", photo(tmp_path / "b.jpg", 1), photo(tmp_path / "b.png", 1)]
    assert not set(fingerprints(others)) & set(before)


def test_edited_keywords_are_read_and_only_edited_pictures_are_encoded(tmp_path):
    folder, out = tmp_path / "photos", tmp_path / "out"
    paths = [folder / colour / f"{number}.jpg" for colour in COLOURS for number in range(4)]
    for seed, path in enumerate(paths):
        draw(path, path.parent.name, seed)
    (folder / "film.mov").touch()
    (folder / "red/0.json").touch()
    with pytest.raises(InputError, match="give --folder-tags"):
        run(folder, out=out, settings=settings())
    exiftool(["-XMP:Subject=old", *paths[:3]])
    first = run(folder, out=out, settings=(chosen := settings(folder_tags=True))).manifest
    assert (first["counts"]["encoded"], first["counts"]["passed_over"]) == (16, {"reference": {".mov": 1}})
    assert "Not read   .mov (1)\nMetadata   damaged for 1 of the images" in summary(first, "out")
    assert "Reading rows" not in run(folder, out=out, settings=chosen).manifest["timings"]

    status = paths[0].stat()
    exiftool(["-XMP:Subject=new", *paths[:3]])
    os.utime(paths[0], ns=(status.st_atime_ns, status.st_mtime_ns))
    assert paths[0].stat().st_size == status.st_size
    crawl(folder, out=out, settings=chosen)  # it sees a version that never gets a vector
    exiftool(["-XMP:Subject=newer", paths[1]], ["-Orientation#=6", paths[2]])
    assert run(folder, out=out, settings=chosen).manifest["counts"]["encoded"] == 1
    rows = {row["uri"]: row for row in read(out, "images").to_pylist()}
    assert [rows[str(path)]["tags"] for path in paths[:2]] == [["new", "red"], ["newer", "red"]]
    assert all(rows[str(path)]["sha256"] == hashlib.sha256(path.read_bytes()).hexdigest() for path in paths)

    run(folder, out=tmp_path / "fresh", settings=chosen)
    assert read(out, "annotations").to_pylist() == read(tmp_path / "fresh", "annotations").to_pylist()
