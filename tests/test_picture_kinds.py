"""The files of instruments, editors and phones give the picture that they hold."""

import io
import random
import subprocess
import sys
import zlib

import numpy as np
import pillow_heif
import pytest
from faulty_site import jpeg
from picture_files import difference, grey_jpeg, photo, png_chunk, saved, scene, tiff
from PIL import Image, ImageCms

from tagmine.features.pictures import limits
from tagmine.features.pictures.bad_image import BadImage
from tagmine.features.pictures.decode import decode, decode_pages, opened
from tagmine.features.pictures.examine import Copying, examine
from tagmine.features.pictures.extensions import is_image
from tagmine.features.pictures.settings import MAX_PIXELS

pytestmark = pytest.mark.filterwarnings("ignore:::PIL.*")
GREY = scene()[..., 1]
PHONE = (16_320, 12_240)


def status(file, max_pixels=MAX_PIXELS):
    try:
        examine(file, max_pixels)
    except BadImage as bad:
        return bad.status
    return "ok"


def assert_shows(file, wanted, within=2):
    """Checks each way in which a file is read."""
    wanted = np.broadcast_to(np.atleast_3d(wanted), (*np.shape(wanted)[:2], 3))
    found = examine(file, MAX_PIXELS, Copying(1000, 1))
    assert (found.height, found.width) == wanted.shape[:2]
    assert difference(decode(file), wanted) < within
    assert difference(next(decode_pages(file, MAX_PIXELS)), wanted) < within
    assert difference(decode(found.copy), wanted) < within + 2


@pytest.mark.parametrize(
    ("kind", "low", "high"),
    [
        *(("f2", 0, 1), ("f4", 0, 1), ("f4", 300, 2340), ("f4", -1, 1), ("f4", 0, 1e-6), ("f8", 0, 255)),
        *(("u2", 0, 4095), ("u2", 0, 65_535), ("u2", 29_000, 31_000), ("i2", -1000, 3000), ("u4", 0, 2**32 - 1)),
        *(("i4", 0, 255), ("i1", -128, 127)),
    ],
)
def test_any_samples_in_any_layout_fill_the_range_of_greys(kind, low, high):
    for picture in GREY, scene():
        samples = (low + picture * (high - low)).astype(kind)
        for layout in {}, {"order": ">", "deflate": True}, {"planes": True}:
            assert_shows(tiff(samples, **layout), picture * 255, within=3)


def test_missing_values_and_hot_pixels_do_not_set_the_range():
    for blank, tags in (np.nan, {}), (np.inf, {}), (-3.4e38, {}), (-9999, {42113: "-9999"}):
        samples, wanted = (300 + 2000 * GREY).astype("f4"), GREY * 255
        samples[20:40, 30:60], wanted[20:40, 30:60] = blank, 0
        samples[9, 9] = 1e9
        assert_shows(tiff(samples, tags), wanted, within=3)
    assert_shows(tiff(np.full((4, 4), np.nan, "f4")), np.zeros((4, 4)))


def test_a_range_that_shows_well_is_left_as_it_is():
    assert_shows(tiff((0.25 + GREY / 2).astype("f4")), 64 + GREY * 128)
    assert_shows(tiff(np.full((4, 4), 0x8000, "u2")), np.full((4, 4), 128))
    assert_shows(saved(Image.fromarray((GREY * 4095).astype("u2")), "PNG"), GREY * 255, within=3)


def test_a_deep_tiffs_orientation_alpha_inversion_and_bands():
    assert_shows(tiff(scene().astype("f4"), {274: 6}), np.rot90(scene(), -1) * 255)
    assert_shows(tiff((GREY * 65_535).astype("u2"), {262: 0}), 255 - GREY * 255)
    assert_shows(tiff(np.dstack([GREY, *[1 - GREY] * 4]).astype("f4")), GREY * 255)
    alpha = GREY[..., None]
    on_white = (scene() * alpha + 1 - alpha) * 255
    assert_shows(tiff(np.dstack([scene(), alpha]).astype("f4"), {338: 2}), on_white)
    assert_shows(tiff((np.dstack([scene() * alpha, alpha]) * 65_535).astype("u2"), {338: 1}), on_white)


def test_a_deep_tiffs_colour_profile_is_applied():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    renamed = srgb.replace("sRGB".encode("utf-16-be"), "sBGR".encode("utf-16-be"))
    swapped = renamed.replace(b"rXYZ", b"_XYZ").replace(b"bXYZ", b"rXYZ").replace(b"_XYZ", b"bXYZ")
    assert_shows(tiff((scene() * 65_535).astype("u2"), {34675: swapped}), scene()[..., ::-1] * 255)


def test_deep_scans_keep_their_pages():
    pages = [Image.fromarray((picture * 65_535).astype("u2")) for picture in (GREY, 1 - GREY)]
    _, second = decode_pages(saved(pages[0], "TIFF", save_all=True, append_images=pages[1:]))
    assert difference(second.getchannel(0), 255 - GREY * 255) < 1


def test_a_deep_tiff_that_claims_much_or_is_damaged_is_refused_quietly(capfd):
    samples = scene().astype("f4")
    for claim in {256: 20_000, 257: 20_000}, {277: 60_000}, {322: 65_520, 323: 65_520}:
        assert status(tiff(samples, claim)) == "too_many_pixels"
    rng, whole = random.Random(1), tiff(samples, deflate=True)
    assert status(tiff(samples, {273: 10**6})) == status(tiff(samples, {273: 30_000})) == "corrupt"
    for _ in range(200):
        damaged = bytearray(whole)
        damaged[-rng.randrange(1, 200)] = rng.randrange(256)
        if status(bytes(damaged), 100_000) == "ok":
            assert decode(bytes(damaged)).mode == "RGB"
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("at", [33, -12], ids=["before the pixels", "after them"])
def test_a_pngs_long_metadata_is_no_damage(at):
    png, long = saved(photo(), "PNG"), zlib.compress(b" " * 3_000_000)
    many = png_chunk(b"zTXt", b"Comment\0\0" + zlib.compress(b" " * 1_000_000)) * 100
    chunks = [(b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0"), (b"zTXt", b"Raw profile type exif\0\0"), (b"iCCP", b"a\0\0")]
    for extra in many, *(png_chunk(kind, start + long) for kind, start in chunks):
        assert_shows(png[:at] + extra + png[at:], photo())
    turned = png_chunk(b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + zlib.compress(b'<a tiff:Orientation="3"/>'))
    assert_shows(png[:at] + many + turned + png[at:], photo().rotate(180))


QUIRKS = {
    "none": lambda file: file,
    "zeros in the scan header": lambda file: file.replace(b"\x03\x11\0\x3f\0", b"\x03\x11\0\0\0"),
    "stray bytes": lambda file: file.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1),
    "unknown version": lambda file: file.replace(b"JFIF\0\1", b"JFIF\0\2"),
}
TRAILERS = [
    b"\0\0\x01\x0a\x0e\0\0\0Image_UTC_Data1600000000000SEFHj\0\0\0SEFT",
    b"\0\0\x30\x0aMotionPhoto_Data\0\0\0\x18ftypmp42" + random.Random(1).randbytes(60_000) + b"SEFT",
    b"\0\0\x01\0DualShot_1" + jpeg(2),
    b"\0\0\x30\x0aMotionPhoto_Data" + b"video" * 60 + b"\xff\xd9SEFT",
    b"",
]


@pytest.mark.parametrize("quirk", QUIRKS.values(), ids=QUIRKS)
@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}], ids=str)
def test_a_jpeg_is_judged_by_its_pixels_and_not_by_its_quirks_or_its_end(quirk, options):
    whole = jpeg(1, (160, 120))
    whole = saved(decode(whole), "JPEG", **options)
    file, middle = quirk(whole), len(whole) // 2
    assert status(file) == "ok"
    assert status(file[:middle] + b"\xff\xd9") == status(file[:middle] + file[middle + 2000 :]) == "corrupt"
    assert status(file[:middle]) == status(file[:middle] + bytes(50_000)) == "truncated"
    for trailer in TRAILERS:
        assert status(file[:-2] + trailer) == "ok"
        assert difference(decode(file[:-2] + trailer), decode(whole)) == 0
        assert status(file[:middle] + trailer) != "ok"


def test_a_phones_jpeg_without_an_end_is_still_turned_upright():
    (exif := Image.Exif())[274] = 6
    for picture in photo(), photo().convert("L"), Image.new("L", (96, 64), 128):
        file = saved(picture, "JPEG", exif=exif, quality=95)[:-2] + TRAILERS[1]
        assert_shows(file, picture.rotate(-90, expand=True))


def test_missing_scans_and_damage_behind_padding_are_found():
    file = saved(photo(), "JPEG", progressive=True)
    assert status(file[: file.rindex(b"\xff\xc4")]) == "truncated"
    padded = saved(photo(), "JPEG", restart_marker_rows=1).replace(b"\xff\xd0", bytes(20) + b"\xff\xd0")
    assert status(padded) == "ok"
    assert status(padded[: padded.index(b"\xff\xd2")] + b"\xff\xd9") == "corrupt"


def test_hif_is_heif():
    pillow_heif.register_heif_opener()
    assert is_image("DSC0001.HIF")
    assert_shows(saved(photo(), "HEIF", quality=90), photo(), within=3)


def test_a_phones_jpeg_may_be_larger_but_a_claim_may_not():
    file = grey_jpeg(*PHONE)
    assert status(file, 100_000_000) == status(file[:9000] + b"\xff\xd9") == "too_many_pixels"
    assert status(grey_jpeg(16_320, 16_320)) == "too_many_pixels"
    assert status(file[:2_000_000]) == "truncated"


def test_pillow_keeps_its_own_limit_for_other_callers():
    file = grey_jpeg(*PHONE)
    with opened(file) as image:
        assert image.size == PHONE
        with pytest.raises(Image.DecompressionBombError):
            Image.open(io.BytesIO(file))


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "HEIF", "AVIF"])
def test_a_large_picture_is_shrunk_in_bands_to_the_same_picture(kind, monkeypatch):
    pillow_heif.register_heif_opener()
    monkeypatch.setattr("tagmine.features.pictures.decode.LARGE", 1)
    monkeypatch.setattr("tagmine.features.pictures.shrinking._BAND_PIXELS", 2000)
    monkeypatch.setattr(limits, "LARGE", 1)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    (exif := Image.Exif())[274] = 6
    file = saved(photo((202, 100)), kind, exif=exif.tobytes())
    assert examine(file, MAX_PIXELS)[:2] == (100, 202)
    assert difference(decode(file, 50), photo((101, 50)).rotate(-90, expand=True)) < 3
    assert Image.MAX_IMAGE_PIXELS == 1000


_IN_THREADS = """
import re, sys
from concurrent.futures import ThreadPoolExecutor
from tagmine.features.pictures.examine import Copying, examine

def size(name):
    limit = 120_000_000 if name.endswith("jpg") else 200_000_000
    return examine(open(name, "rb").read(), limit, Copying(768, 768))[:2]

sizes = set(ThreadPoolExecutor(8).map(size, sys.argv[1:]))
print(*sizes, re.search("VmHWM:[^0-9]*([0-9]+)", open("/proc/self/status").read())[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_200_megapixels_take_little_memory_in_many_threads(tmp_path):
    (tmp_path / "a.jpg").write_bytes(grey_jpeg(*PHONE))
    header = png_chunk(b"IHDR", PHONE[0].to_bytes(4) + PHONE[1].to_bytes(4) + bytes([1, 0, 0, 0, 0]))
    pixels = png_chunk(b"IDAT", zlib.compress(bytes((PHONE[0] // 8 + 1) * PHONE[1])))
    (tmp_path / "a.png").write_bytes(png := b"\x89PNG\r\n\x1a\n" + header + pixels + png_chunk(b"IEND", b""))
    assert status(png) == "too_many_pixels"
    command = [sys.executable, "-c", _IN_THREADS, "a.jpg", *["a.png"] * 3]
    sizes, _, kilobytes = subprocess.check_output(command, cwd=tmp_path, text=True).rpartition(" ")
    assert sizes == str(PHONE)
    assert int(kilobytes) < 550_000
