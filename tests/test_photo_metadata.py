"""Keywords and captions inside photos' files."""

import io
import random
import struct

import pytest
from input_rows import pick, read, write
from photo_files import exiftool, packet, photo
from PIL import Image, PngImagePlugin
from pyarrow.fs import LocalFileSystem, SubTreeFileSystem

from tagmine.export.xmp import with_keywords
from tagmine.sources.photos.blocks import Blocks, find_blocks
from tagmine.sources.photos.boilerplate import written
from tagmine.sources.photos.xmp import read_xmp
from tagmine.store import files

CAPTION, LONG = "Un été à Zürich", "a keyword that goes on for longer than the sixty-four bytes which are allowed"
KINDS = {
    "xmp": ["-XMP:Subject=polar bear", "-XMP:Subject=café", f"-XMP-dc:Description={CAPTION}", "-XMP:Creator=Zoë"],
    "iptc": ["-IPTC:Keywords=polar bear", "-IPTC:Keywords=café", f"-Caption-Abstract={CAPTION}", "-By-line=Zoë"],
    "exif": ["-XPKeywords=polar bear;café", f"-EXIF:ImageDescription={CAPTION}", "-EXIF:Artist=Zoë"],
}
FORMATS = [
    (kind, suffix)
    for kind in KINDS
    for suffix in ("jpg", "png", "tif", "webp", "heic", "avif", "jp2")
    if (suffix != "jp2" or kind == "xmp") and (kind != "iptc" or suffix in ("jpg", "png", "tif"))
]
UTF8 = ["-CodedCharacterSet=UTF8", "-charset", "iptc=UTF8"]
# What exiftool is given, and the tags and the caption that must be read.
CASES = {
    "lightroom": (
        ["-Keywords=beach", "-XMP:Subject=beach", "-HierarchicalSubject=Places|Sea|beach", "-XMP:Title=Sunday"],
        (["beach", "places", "sea"], "Sunday"),
    ),
    "iptc in utf-8": ([*UTF8, "-Keywords=猫", "-Caption-Abstract=草地上的猫"], (["猫"], "草地上的猫")),
    "iptc declared": (
        ["-CodedCharacterSet=ESC - B", "-charset", "iptc=Latin2", "-Keywords=łódka"],
        (["łódka"], None),
    ),
    "spoilt copies": (
        [f"-{name}={tag}" for name in ("Keywords", "XMP:Subject") for tag in (LONG, "猫")],
        ([LONG, "猫"], None),
    ),
    "wrong code page": (["-charset", "iptc=Cyrillic", "-Keywords=кот", "-XMP:Subject=кот"], (["кот"], None)),
    "no copy": (["-XMP:Subject=猫", "-XPKeywords=狗"], (["猫", "狗"], None)),
    "pooled": (["-XMP:Subject=cat", "-Keywords=dog", "-XPKeywords=fox"], (["cat", "dog", "fox"], None)),
    "typed as one": (["-Keywords=beach, polar bear"], (["beach", "polar bear"], None)),
    "strongest": (["-XMP:Description=Newest", "-Caption-Abstract=Older", "-EXIF:UserComment=Oldest"], ([], "Newest")),
    "languages": (["-XMP:Description-de=Ein Hund", "-XMP:Description=A dog"], ([], "A dog")),
    "comment": (["-EXIF:ImageDescription=SONY DSC", f"-EXIF:UserComment={CAPTION}"], ([], CAPTION)),
    "little-endian": (["-ExifByteOrder=II", "-EXIF:UserComment=草地上的猫 a cat"], ([], "草地上的猫 a cat")),
    "windows": (["-XPComment=A dog", "-XPTitle=Rex"], ([], "A dog")),
    "boilerplate": (
        ["-XMP:Description=OLYMPUS DIGITAL CAMERA  ", "-EXIF:ImageDescription=Acme Zoom", "-Model=Acme Zoom"],
        ([], None),
    ),
    "large": (["-XMP:Subject=cat", "-Keywords=dog", f"-EXIF:Software={'x' * 40_000}"], (["cat", "dog"], None)),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bucket")
    exiftool(
        *([*KINDS[kind], photo(folder / f"{kind}.{suffix}")] for kind, suffix in FORMATS),
        *([*arguments, photo(folder / f"{name}.jpg")] for name, (arguments, _) in CASES.items()),
        ["-XMP-cc:License=https://example.org/by/4.0", "-XMP:Rights=Mine", photo(folder / "licence.jpg")],
    )
    return folder


@pytest.mark.parametrize(("kind", "suffix"), FORMATS)
def test_each_kind_of_metadata_in_each_format(folder, kind, suffix):
    rows = read(folder / f"{kind}.{suffix}")
    assert pick(rows, "tags", "caption", "owner") == [(["polar bear", "café"], CAPTION, "Zoë")]


@pytest.mark.parametrize("name", CASES)
def test_what_programs_write(folder, name):
    assert pick(read(folder / f"{name}.jpg"), "tags", "caption") == [CASES[name][1]]


def test_a_licence_comes_before_a_copyright_notice(folder):
    assert pick(read(folder / "licence.jpg"), "licence") == ["https://example.org/by/4.0"]


def test_an_object_store_gives_the_same_rows(folder, monkeypatch):
    monkeypatch.setattr(files, "_object_store", lambda _: SubTreeFileSystem(str(folder.parent), LocalFileSystem()))
    assert pick(read(f"s3://{folder.name}"), "tags", "caption") == pick(read(folder), "tags", "caption")


def test_the_encoding_option_names_the_code_page_of_old_iptc(folder, tmp_path):
    old = (folder / "iptc.jpg").read_bytes().replace("café".encode("cp1252"), "кафе".encode("cp1251"))
    assert pick(read(write(tmp_path / "a.jpg", old), encoding="cp1251"), "tags") == [["polar bear", "кафе"]]


def test_raw_files(folder, tmp_path):
    tiff, xmp = (folder / "xmp.tif").read_bytes(), packet(dc_subject=["polar bear", "café"])
    write(tmp_path / "a.NEF", tiff)
    write(tmp_path / "b.orf", b"IIRO" + tiff[4:])
    write(tmp_path / "c.raf", b"FUJIFILMCCD-RAW ".ljust(84) + struct.pack(">I", 88) + (folder / "xmp.jpg").read_bytes())
    box = struct.pack(">I4s", 24 + len(xmp), b"uuid") + bytes.fromhex("be7acfcb97a942e89c71999491e3afac") + xmp
    write(tmp_path / "d.cr3", struct.pack(">I12s", 16, b"ftypcrx ") + box)
    Image.new("L", (8, 8)).save(tmp_path / "e.tif", big_tiff=True, tiffinfo={700: xmp})
    assert pick(read(tmp_path), "tags") == [["polar bear", "café"]] * 5


def test_compressed_png_text_after_the_pixels(tmp_path):
    Image.new("L", (8, 8)).save(file := io.BytesIO(), "PNG", pnginfo=(info := PngImagePlugin.PngInfo()))
    info.add_itxt("XML:com.adobe.xmp", packet(dc_subject=["cat"]).decode(), zip=True)
    info.add_text("Description", CAPTION, zip=True)
    file.seek(-12, io.SEEK_END)
    for kind, data, *_ in [*info.chunks, (b"IEND", b"")]:
        PngImagePlugin.putchunk(file, kind, data)
    assert pick(read(write(tmp_path / "a.png", file.getvalue())), "tags", "caption") == [(["cat"], CAPTION)]


def test_damaged_xmp_is_named_and_the_rest_is_read(folder, tmp_path):
    write(tmp_path / "a.jpg", (folder / "pooled.jpg").read_bytes().replace(b"</rdf:Bag>", b"</rdf:Bug>"))
    expected = (["dog", "fox"], None, "the XMP in the file is not well-formed XML")
    assert pick(read(tmp_path), "tags", "status", "metadata_error") == [expected]


def test_no_damage_raises_or_affects_another_row(folder, tmp_path):
    rng = random.Random(1)
    for kind, suffix in FORMATS:
        for number in range(25):
            data = bytearray((folder / f"{kind}.{suffix}").read_bytes())
            for _ in range(rng.randint(1, 12)):
                place = rng.randrange(min(len(data), rng.choice([60, 300, 5000])))
                data[place] = rng.choice([0, 255, rng.getrandbits(8)])
            write(tmp_path / f"{kind}{number}.{suffix}", data[: rng.choice([None, None, rng.randrange(len(data))])])
    write(tmp_path / "0.jpg", (folder / "pooled.jpg").read_bytes())
    rows = read(tmp_path)
    assert (len(rows), rows[0]["tags"]) == (25 * len(FORMATS) + 1, ["cat", "dog", "fox"])
    assert find_blocks(str(tmp_path / "gone.jpg")) == Blocks()


@pytest.mark.parametrize(
    ("lists", "tags"),
    [
        (
            {
                "dc_subject": ["changed", "darktable", "format", "nef", "wren"],
                "lr_hierarchicalSubject": ["darktable|changed", "darktable|format|nef", "birds|wren"],
            },
            {"birds", "wren"},
        ),
        ({"dc_subject": ["exported"], "lr_hierarchicalSubject": ["darktable|exported"]}, set()),
        ({"dc_subject": ["darktable|format|jpg", "fox"]}, {"fox"}),
        ({"digiKam_TagsList": ["Animals/fox", "_Digikam_Internal_Tags_/Pick Label None"]}, {"Animals", "fox"}),
        ({"dc_subject": ["Animals/fox"], "MicrosoftPhoto_LastKeywordXMP": ["Animals/fox"]}, {"Animals", "fox"}),
        ({"dc_subject": ["AC/DC"], "lr_hierarchicalSubject": ["AC/DC"], "digiKam_TagsList": ["AC/DC"]}, {"AC/DC"}),
        ({"dc_subject": ["Paris, France", "R&amp;B"]}, {"Paris, France", "R&B"}),
    ],
)
def test_hierarchies_and_programs_own_tags(lists, tags):
    assert set(read_xmp(packet(**lists))[0].tags) == tags


def test_exported_keywords_do_not_come_back(folder, tmp_path):
    write(tmp_path / "a.jpg", (folder / "pooled.jpg").read_bytes())
    write(tmp_path / "a.jpg.xmp", with_keywords(b"", ["cat", "sofa"]))
    write(photo(tmp_path / "b.jpg").with_suffix(".xmp"), with_keywords(packet(dc_subject=["sea, sky"]), ["wave"]))
    assert pick(read(tmp_path), "tags") == [["cat", "dog", "fox"], ["sea", "sky"]]


@pytest.mark.parametrize(
    "text",
    [
        *("OLYMPUS DIGITAL CAMERA         ", "KODAK Digital Still Camera", "<SAMSUNG DIGITAL CAMERA>", "default"),
        *(r"DCIM\100GOPRO\G001.JPG", "Exif_JPEG_420", "IMG_0012", "my dog.jpg", "oznor", "Created with GIMP", "1/250"),
        *("filter: 0; touch: (-1.0, -1.0); ", '{"mode": 1}', "AEMode=1 ISO=100", "Processed with VSCO with a6 preset"),
    ],
)
def test_boilerplate_is_no_caption(text):
    assert written(text) is None


@pytest.mark.parametrize("text", ["cat", "My old digital camera", "Route 66", "Made with love", "猫", "Rex: wet; sad"])
def test_a_caption_is_no_boilerplate(text):
    assert written(text) == text
