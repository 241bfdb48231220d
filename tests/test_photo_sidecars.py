"""The files beside photos, the folders above them, and the files that are passed over."""

import json
import os

import pytest
from input_rows import pick, read, write
from photo_files import packet
from pyarrow.fs import LocalFileSystem, SubTreeFileSystem

from tagmine.cli.main import execute
from tagmine.sources.inputs import find_parts
from tagmine.sources.photos.sidecar_names import pair_sidecars
from tagmine.sources.settings import ReadSettings
from tagmine.store import files
from tagmine.store.errors import InputError

LONG = "Screenshot_20220207_102421_com.example.android"  # 46 characters


def library(folder, contents):
    for name, content in contents.items():
        write(folder / name, content if isinstance(content, str | bytes) else json.dumps(content))
    return folder


@pytest.mark.parametrize(
    ("image", "sidecar", "is_paired"),
    [
        *(("IMG.JPG", name, True) for name in ("img.xmp", "IMG.XMP", "IMG.jpg.Xmp", "IMG.TXT", "IMG.JPG.json")),
        ("cafe\u0301.jpg", "caf\xe9.xmp", True),
        ("a.jpg", "a.png.xmp", False),
        ("a.jpg", "a.jpg.supplemental-metadata.json", True),
        ("a.jpg", "a.jpg.suppl.json", True),
        ("a.jpg", "a.jpg..json", True),
        ("a.jpg", "a.jpg.settings.json", False),
        ("a.jpg", "a.supplemental-metadata.json", True),
        ("a(1).jpg", "a.jpg(1).json", True),
        ("a(1).jpg", "a.jpg.supplemental-metadata(1).json", True),
        ("a (1).jpg", "a (1).jpg.supplemental-metadata.json", True),
        ("a(1).jpg", "a.jpg.supplemental-metadata.json", False),
        ("a.jpg", "a.jpg(1).json", False),
        ("a-edited.jpg", "a.jpg.supplemental-metadata.json", True),
        ("a-bearbeitet(2).jpg", "a.jpg.supplemental-me(2).json", True),
        ("a(2)-edited.jpg", "a.jpg(2).json", True),
        ("a-other.jpg", "a.jpg.json", False),
        (f"{LONG}x.jpg", f"{LONG}.json", True),
        (f"{LONG}x(1).jpg", f"{LONG}(1).json", True),
        (f"{LONG[:43]}.JPG", f"{LONG[:43]}.JP.json", True),
        (f"{LONG[:43]}-edi.JPG", f"{LONG[:43]}.JP.json", True),
        (f"{LONG[:44]}.s.jpg", f"{LONG[:44]}.s.json", True),
    ],
)
def test_names(image, sidecar, is_paired):
    assert pair_sidecars([f"/x/{image}"], [f"/x/{sidecar}", f"/y/{sidecar}"]) == (
        {f"/x/{image}": [f"/x/{sidecar}"]} if is_paired else {}
    )


def test_case_counts_where_it_tells_images_apart():
    assert pair_sidecars(["/a.jpg", "/A.jpg", "/a.nef"], ["/a.XMP"]) == {"/a.jpg": ["/a.XMP"], "/a.nef": ["/a.XMP"]}


def test_a_glob_and_a_lone_image_have_their_sidecars(tmp_path):
    xmp = packet(dc_subject=["beach"], dc_description=["Low tide"])
    library(tmp_path, {"a.jpg": "x", "a.jpg.xmp": xmp, "b.png": "x", "b.xmp": xmp.decode().encode("utf-16")})
    for location, count in ((tmp_path, 2), (tmp_path / "*.jpg", 1), (tmp_path / "b.png", 1)):
        assert pick(read(location), "tags", "caption") == [(["beach"], "Low tide")] * count


def test_takeout(tmp_path):
    record = {"title": "Holiday", "url": "https://example.org/x", "photoTakenTime": {"timestamp": "1"}}
    described = record | {"description": "A dog on the beach"}
    library(tmp_path, {"a.jpg": "x", "a-edited.jpg": "x", "a.jpg.supplemental-metadata.json": described})
    library(tmp_path, {"b.jpg": "x", "b.json": record | {"description": ""}, "metadata.json": {"title": "Album"}})
    assert pick(read(tmp_path), "uri", "caption", "url") == [
        (f"{tmp_path}/{name}.jpg", caption, record["url"])
        for name, caption in (("a-edited", "A dog on the beach"), ("a", "A dog on the beach"), ("b", None))
    ]


def test_gallery_dl(tmp_path):
    post = {"id": 7, "tags": ["blue sky", "cloud"], "description": "<p>Sky &amp; sea</p>", "author": {"name": "Zoë"}}
    library(tmp_path, {"0.jpg": "x", "0.jpg.json": post, "0.jpg.txt": "blue sky\ncloud\nno humans\n"})
    library(tmp_path, {"1.jpg": "x", "1.jpg.json": post | {"tags": "long_hair smile", "author": "Kim", "extra": {}}})
    assert pick(read(tmp_path), "id", "input_id", "tags", "caption", "owner") == [
        (None, 7, ["blue sky", "cloud", "no humans"], "Sky & sea", "Zoë"),
        (None, 7, ["long hair", "smile"], "Sky & sea", "Kim"),
    ]


def test_a_json_file_of_the_same_name_is_a_row(tmp_path):
    library(tmp_path, {"a.jpg": "x", "a.json": {"ID": "007", "Labels": "cat; dog", "size": [1, 2], "notes": ["fox"]}})
    library(tmp_path, {"b.jpg": "x", "b.json": {"keywords": ["owl"], "Text": "An owl"}})
    expected = [("007", ["cat", "dog"], None, [1, 2]), (None, ["owl"], "An owl", None)]
    assert pick(read(tmp_path), "id", "tags", "caption", "size") == expected
    assert pick(read(tmp_path, tags_column="notes"), "tags") == [["fox"], ["owl"]]
    with pytest.raises(InputError, match="no column 'typo'"):
        read(tmp_path, tags_column="typo")


@pytest.mark.parametrize(
    ("text", "tags"),
    [
        ("no_humans, blue_sky, from below, 2boys", ["no humans", "blue sky", "from below", "2boys"]),
        ("no humans, outside, one eye closed", ["no humans", "outside", "one eye closed"]),
        ("\ufeff1girl,long_hair, ^_^, miku_\\(cosplay\\),\r\n", ["1girl", "long hair", "^_^", "miku (cosplay)"]),
        ("1girl long_hair smile", ["1girl", "long hair", "smile"]),
        ("猫，狗，草地", ["猫", "狗", "草地"]),
        ("A dog, a cat, a fox, and a bird", []),
        ("two dogs run along the beach, chasing a red ball", []),
        ("Dogs, cats and birds play.", []),
        ("dog runs on grass .\nbrown dog plays .\nblack dog jumps .\nwet dog swims .", []),
        ("一只猫坐在草地上，旁边有一条狗。", []),
        ("dog on beach", []),
    ],
)
def test_a_text_holds_tags_or_a_caption(tmp_path, text, tags):
    rows = read(library(tmp_path, {"a.jpg": "x", "a.txt": text}))
    assert pick(rows, "tags", "caption") == [(tags, None if tags else text)]


def test_a_doubtful_text_follows_its_folder_or_the_option(tmp_path):
    for folder, clear in (("prose", "A bear walks on the ice."), ("tags", "no_humans, ice")):
        library(tmp_path / folder, {"a.jpg": "x", "a.txt": clear, "b.jpg": "x", "b.txt": "polar bear"})
    library(tmp_path / "prose", {"c.jpg": "x", "c.txt": "Svalbard, Norway"})
    assert pick(read(tmp_path), "tags") == [[], [], [], ["no humans", "ice"], ["polar bear"]]
    assert pick(read(tmp_path / "tags", text_sidecars="captions"), "caption") == ["no_humans, ice", "polar bear"]


@pytest.mark.parametrize(
    ("name", "content", "error"),
    [
        ("b.json", "", "b.json is empty"),
        ("b.json", '{"tags": ["do', "b.json is not valid JSON"),
        ("b.jpg.json", "[" * 100_000, "b.jpg.json is not valid JSON"),
        ("b.json", "3", "b.json is not a JSON object"),
        ("b.json", {"tags": [{"x": 1.5, "y": 2.5}]}, "b.json has tags in a form"),
        ("b.txt", "café".encode("cp1252"), "b.txt is not utf-8 text"),
        ("b.txt", "dog".encode("utf-16-le"), "b.txt is not utf-8 text"),
        ("b.xmp", packet(dc_subject=["dog"])[:-9], "b.xmp is not well-formed XML"),
        ("b.xmp", "<html/>", "b.xmp is not XMP"),
    ],
    ids=range(9),
)
def test_a_bad_sidecar_affects_its_row_alone(tmp_path, name, content, error):
    library(tmp_path, {"a.jpg": "x", "a.json": {"tags": ["cat"]}, "b.jpg": "x", "b.caption": "A dog", name: content})
    good, bad = read(tmp_path)
    assert pick([good, bad], "tags", "caption", "status") == [(["cat"], None, None), ([], "A dog", None)]
    assert (good["metadata_error"], bad["metadata_error"][: len(error)]) == (None, error)


def test_a_name_that_is_not_text_affects_its_row_alone(tmp_path):
    for name in (b"a.jpg", b"caf\xe9.jpg", b"caf\xe9.txt", b"d\xe9/b.jpg", b"notes.\xe9"):
        write(tmp_path / os.fsdecode(name), "x")
    assert pick(read(tmp_path, folder_tags=True), "uri", "status") == [
        (f"{tmp_path}/a.jpg", None),
        (f"{tmp_path}/caf\\xe9.jpg", "unreadable"),
        (f"{tmp_path}/d\\xe9/b.jpg", "unreadable"),
    ]
    with pytest.raises(InputError, match="is not UTF-8: rename it"):
        read(write(tmp_path / "lists" / os.fsdecode(b"caf\xe9.csv"), "url\n").parent)


def test_folder_names_are_tags_only_when_asked(tmp_path, capsys):
    library(tmp_path, dict.fromkeys(["2019-07 Beach/a.jpg", "Animals/polar_bear/b.jpg", "c.jpg"], "x"))
    execute(["inspect", str(tmp_path)])
    assert "none; --folder-tags" in capsys.readouterr().out
    assert pick(read(tmp_path, folder_tags=True), "tags") == [["beach"], ["animals", "polar bear"], []]
    assert pick(read(tmp_path / "Animals/*/*.jpg", folder_tags=True), "tags") == [["polar bear"]]


def test_all_that_is_passed_over_is_counted(tmp_path, monkeypatch, capsys):
    bins = ["#recycle", "trip/@Recycle", "$RECYCLE.BIN", "#snapshot", "trip/@eaDir", "Previews.lrdata", ".git"]
    others = ["a.jpg", "a.xmp", "Recycled/b.jpg", "orphan.xmp", "c.MOV", "d.mov", "NOTES", ".DS_Store"]
    names = [*others, *(f"{folder}/{name}.jpg" for folder in bins for name in "ab"), "out/work/tagmine.json"]
    folder = library(tmp_path / "bucket", dict.fromkeys(names, "x"))
    expected = {"recycle bins": 3, ".mov": 2, "thumbnail folders": 2}
    expected |= dict.fromkeys([".xmp", "hidden files", "hidden folders", "other files", "snapshot folders"], 1)
    monkeypatch.setattr(files, "_object_store", lambda _: SubTreeFileSystem(str(tmp_path), LocalFileSystem()))
    for location in (str(folder), "s3://bucket"):
        assert pick(read(location), "uri") == [f"{location}/Recycled/b.jpg", f"{location}/a.jpg"]
        assert find_parts(location, ReadSettings())[0].passed_over == expected | {"output folders": 1}
    assert len(read(folder / "#recycle")) == 2
    (folder / "gone.jpg").symlink_to("nowhere")
    execute(["inspect", str(folder)])
    shown = capsys.readouterr().out
    assert "recycle bins (3), .mov (2)" in shown
    assert "broken links (1)" in shown
    assert "a.xmp is not well-formed XML" in shown
