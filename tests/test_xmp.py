"""XMP sidecars, as exiftool reads and writes them."""

import json
import subprocess

import pytest
from jobs import draw, pictures, program, settings, write_csv

from tagmine.api import export, run
from tagmine.export.xmp import BadSidecar, with_keywords

RDF = 'xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"'
DC = 'xmlns:dc="http://purl.org/dc/elements/1.1/"'
PHOTOS = {"a.png": "red", "trip/a.png": "green", "trip/b.png": "blue", "trip/b.bmp": "yellow"}


def exiftool(*arguments):
    return subprocess.run([program("exiftool"), *map(str, arguments)], capture_output=True, check=True).stdout


def tags(path):
    [found] = json.loads(exiftool("-json", "-xmp:all", "-warning", "-validate", path))
    assert "Warning" not in found
    return {name: value if isinstance(value, list) else [value] for name, value in found.items()}


def packet(content, attributes=""):
    description = f'<rdf:Description rdf:about="" {DC} {attributes}>{content}</rdf:Description>'
    return f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF {RDF}>{description}</rdf:RDF></x:xmpmeta>'.encode()


@pytest.fixture
def photos(tmp_path):
    for seed, (name, colour) in enumerate(PHOTOS.items()):
        draw(tmp_path / "photos" / name, colour, 100 + seed)
    reference = write_csv(tmp_path / "reference.csv", pictures(tmp_path, 24))
    run(reference, targets=tmp_path / "photos", out=tmp_path / "out", settings=settings(top_k=1))
    return tmp_path / "photos"


def everything(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_sidecars_go_beside_the_photos_or_into_a_mirror_of_their_folders(photos, tmp_path):
    before, out = everything(photos), tmp_path / "out"
    export(out, "green", to=tmp_path / "mirror", format="xmp")
    assert list(everything(tmp_path / "mirror")) == ["trip/a.png.xmp"]
    export(out, to=tmp_path / "short", format="xmp", short_names=True)
    assert set(everything(tmp_path / "short")) == {"a.xmp", "trip/a.xmp", "trip/b.png.xmp", "trip/b.bmp.xmp"}
    done = export(out, to=photos / "trip", format="xmp")
    assert (done.images, done.left_out.total()) == (3, 1)
    (tmp_path / "link").symlink_to(tmp_path)
    assert export(out, to=tmp_path / "link", format="xmp").images == 4
    after = everything(photos)
    assert before.items() < after.items() and set(after) - set(before) == {f"{name}.xmp" for name in PHOTOS}
    for name, colour in PHOTOS.items():
        found = tags(photos / f"{name}.xmp")
        assert found["Subject"] == found["HierarchicalSubject"] == [colour]


def test_the_users_sidecars_keep_all_that_they_hold(photos, tmp_path):
    out, own, shared = tmp_path / "out", photos / "a.xmp", photos / "trip/b.xmp"
    exiftool("-subject=Oma", "-rating=4", "-TagsList=People/Oma", own)
    exiftool("-subject=Blue", shared)
    own.chmod(0o640)
    (photos / "trip/a.png.xmp").write_text("<my notes")
    before = everything(photos)
    done = export(out, to=photos, format="xmp")
    assert (done.images, done.left_out) == (3, {"the sidecar is not well-formed XML": 1})
    found = tags(own)
    assert (found["Subject"], found["TagsList"], found["Rating"]) == (["Oma", "red"], ["People/Oma", "red"], [4])
    assert "HierarchicalSubject" not in found and own.stat().st_mode & 0o777 == 0o640
    assert [tags(photos / f"trip/b.{kind}.xmp")["Subject"] for kind in ("png", "bmp")] == [["Blue"], ["Blue", "yellow"]]
    after = everything(photos)
    assert {name for name in after if after[name] != before.get(name)} == {"a.xmp", "trip/b.png.xmp", "trip/b.bmp.xmp"}
    export(out, to=photos, format="xmp")
    assert everything(photos) == after

    exiftool("-overwrite_original", "-subject+=later", own)  # which writes the whole file anew
    export(out, to=photos, format="xmp", min_score=1)
    assert (tags(own)["Subject"], tags(own)["TagsList"]) == (["Oma", "later"], ["People/Oma"])
    assert tags(photos / "trip/b.png.xmp")["Subject"] == ["Blue"]


def test_a_link_or_a_read_only_sidecar_is_left_alone(photos, tmp_path):
    (photos / "a.png.xmp").symlink_to("a.png")
    (photos / "trip/a.xmp").write_bytes(packet(""))
    (photos / "trip/a.xmp").chmod(0o444)
    before = everything(photos)
    done = export(tmp_path / "out", to=photos, format="xmp")
    assert (done.images, len(done.left_out)) == (2, 2) and before.items() < everything(photos).items()


@pytest.mark.parametrize(
    "old",
    [
        packet("<!-- é -->", 'xmlns:my="urn:my/" my:note="a&#xA;b/>"'),
        packet("<dc:subject><rdf:Bag/></dc:subject>"),
        packet("<dc:subject><rdf:Seq ></rdf:Seq ></dc:subject>").replace(b"dc:", b"d:").replace(b":dc=", b":d="),
        b'\xef\xbb\xbf<?xpacket begin="" id="W5M0MpCehiHzreSzNTczkc9d"?>\r\n' + packet("") + b'  <?xpacket end="w"?>\0',
        f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF {RDF}/></x:xmpmeta>'.encode(),
    ],
)
def test_any_keyword_goes_into_any_packet_and_no_byte_is_lost(tmp_path, old):
    words = ["<b>&amp;", "犬", "a|b", "dog"]
    new = with_keywords(with_keywords(old, ["cat", "dog\x01"]), words)
    (tmp_path / "a.xmp").write_bytes(new)
    assert json.loads(exiftool("-json", "-subject", tmp_path / "a.xmp"))[0]["Subject"] == words
    rest = iter(new)
    assert all(byte in rest for byte in old) and b"cat" not in new
    assert with_keywords(new, words) == new


def test_a_keyword_that_the_user_has_filed_becomes_theirs(tmp_path):
    (path := tmp_path / "a.xmp").write_bytes(with_keywords(b"", ["dog", "cat"]))
    exiftool("-HierarchicalSubject-=dog", "-HierarchicalSubject+=Pets|dog", path)
    path.write_bytes(with_keywords(path.read_bytes(), []))
    assert (tags(path)["Subject"], tags(path)["HierarchicalSubject"]) == (["dog"], ["Pets|dog"])


@pytest.mark.parametrize(
    ("old", "cause"),
    [
        (b"<html/>", "not XMP"),
        (packet("").decode().encode("utf-16"), "not in UTF-8"),
        (b'<?xml version="1.0" encoding="latin1"?>' + packet(""), "not in UTF-8"),
        (b"<!DOCTYPE a>" + packet(""), "DOCTYPE"),
        (packet("<dc:subject>dog</dc:subject>"), "not one list"),
        (packet("", 'dc:subject="dog"'), "not one list"),
    ],
)
def test_a_packet_that_could_come_to_harm_is_refused(old, cause):
    with pytest.raises(BadSidecar, match=cause):
        with_keywords(old, ["dog"])
