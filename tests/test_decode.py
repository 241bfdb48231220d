import random

import numpy as np
import pillow_heif
import pytest
from faulty_site import jpeg, png_claiming
from picture_files import difference, saved
from PIL import Image, ImageCms
from shared_data import data

from tagmine.features.pictures.bad_image import BadImage
from tagmine.features.pictures.decode import decode, decode_pages
from tagmine.features.pictures.examine import Copying, examine
from tagmine.features.pictures.settings import PictureSettings

SETTINGS = PictureSettings()
pytestmark = pytest.mark.filterwarnings("ignore:::PIL.*")  # pytest undoes the filter that decode.py sets

WHITE, RED, BLUE = (255, 255, 255), (255, 0, 0), (0, 0, 255)


def status(file, settings=SETTINGS):
    try:
        examine(file, settings.max_pixels)
    except BadImage as error:
        return error.status
    return "ok"


def size_of(file):
    return examine(file, SETTINGS.max_pixels)[:2]


def copy_of(file, side, above=1):
    return examine(file, SETTINGS.max_pixels, Copying(side, above)).copy


def flag(size=(64, 32)):
    """Red on the left, blue on the right."""
    image = Image.new("RGB", size, RED)
    image.paste(BLUE, (size[0] // 2, 0, *size))
    return image


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return exif


def sample(name):
    return decode((data("image-formats") / name).read_bytes())


def test_every_sample_file_decodes_at_its_examined_size():
    paths = [path for path in data("image-formats").glob("*/*") if path.suffix not in ("", ".README")]
    assert len(paths) > 150
    for path in paths:
        picture = decode(path.read_bytes())
        assert (picture.mode, picture.size) == ("RGB", size_of(path.read_bytes())), path


def test_every_exif_orientation_gives_the_same_picture():
    pictures = [sample(f"exif-orientation/Landscape_{number}.jpg").resize((60, 40)) for number in range(9)]
    assert max(difference(picture, pictures[1]) for picture in pictures) < 3


@pytest.mark.parametrize("name", ["tbbn0g04", "tbbn2c16", "tbgn2c16", "tbrn2c08", "tbwn0g16", "tbbn3p08", "tp1n3p08"])
def test_a_transparent_colour_is_white_at_any_depth(name):
    picture = sample(f"pngsuite/{name}.png")
    assert picture.getpixel((0, 0)) == WHITE
    assert picture.getpixel((16, 16)) != WHITE


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_rotation_is_applied_once(kind):
    pillow_heif.register_heif_opener()
    file = saved(flag(), kind, exif=turned().tobytes())
    assert size_of(file) == (32, 64)
    assert difference(decode(file), flag().rotate(-90, expand=True)) < 8


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "PPM"])
def test_sixteen_bits_are_scaled_not_clipped(kind):
    ramp = Image.fromarray(np.array([[0, 0x4000, 0x8000, 0xFFFF]], np.uint16))
    assert np.asarray(decode(saved(ramp, kind)))[0, :, 0].tolist() == [0, 64, 128, 255]


def test_alpha_lies_on_white():
    assert decode(saved(Image.new("RGBA", (2, 2), (0, 0, 0, 0)), "PNG")).getpixel((0, 0)) == WHITE
    assert decode(saved(Image.new("LA", (2, 2), (0, 128)), "PNG")).getpixel((0, 0)) == (127, 127, 127)


def test_cmyk_and_palette_keep_their_colours():
    for file in saved(flag().convert("CMYK"), "JPEG"), saved(flag().quantize(), "PNG"):
        assert status(file) == "ok"
        assert difference(decode(file), flag()) < 3


def test_a_colour_profile_is_applied_and_a_broken_one_ignored():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    renamed = srgb.replace("sRGB".encode("utf-16-be"), "sBGR".encode("utf-16-be"))
    swapped = renamed.replace(b"rXYZ", b"_XYZ").replace(b"bXYZ", b"rXYZ").replace(b"_XYZ", b"bXYZ")
    assert difference(decode(saved(flag(), "PNG", icc_profile=swapped)), flag().rotate(180)) < 2
    assert difference(decode(saved(flag(), "PNG", icc_profile=b"nonsense")), flag()) == 0


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP"])
def test_an_animation_is_its_first_frame(kind):
    file = saved(flag(), kind, save_all=True, append_images=[flag().rotate(180)], lossless=True)
    assert [difference(page, flag()) for page in decode_pages(file)] == [0]


def test_a_tiffs_later_pages_are_checked_only_on_request_and_never_copied():
    file = saved(flag(), "TIFF", save_all=True, append_images=[flag().rotate(180), flag((400, 200))])
    first, second, third = decode_pages(file)
    assert (first.getpixel((0, 0)), second.getpixel((0, 0)), third.size) == (RED, BLUE, (400, 200))
    assert status(file, PictureSettings(max_pixels=5000)) == "ok"
    with pytest.raises(BadImage, match="400 x 200 is over"):
        examine(file, 5000, all_pages=True)
    assert [page.size for page in decode_pages(copy_of(file, 1000, above=1000))] == [(64, 32)]


def test_min_side_shrinks_but_never_below_it():
    assert decode(saved(flag((1600, 800)), "JPEG"), 150).size == (400, 200)


def test_each_bad_file_has_its_reason():
    photo = jpeg(1, (200, 200))
    third = len(photo) // 3
    png = saved(decode(photo), "PNG")
    assert status(b"") == "empty"
    assert status(b"<!doctype html>") == "not_an_image"
    assert status(b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n") == "not_an_image"
    assert status(photo[:-third]) == status(png[:-third]) == "truncated"
    assert status(photo[:-third] + b"\xff\xd9") == "corrupt"
    assert status(photo[:third] + photo[-third:]) == "corrupt"
    assert status(photo[:third] + bytes(third) + photo[-third:]) == "corrupt"
    assert status(png[:third] + b"?" + png[third + 1 :]) == "corrupt"


@pytest.mark.parametrize("side", [11_000, 60_000])
def test_a_huge_claim_is_refused_from_the_header(side):
    assert status(png_claiming(side, side)) == "too_many_pixels"


def test_a_jpeg_of_endless_scans_is_refused():
    file = saved(flag(), "JPEG", progressive=True)
    assert status(file) == "ok"
    assert status(file[:-2] + file[file.rindex(b"\xff\xda") : -2] * 600 + file[-2:]) == "corrupt"


def test_quirks_that_viewers_accept_pass():
    photo = jpeg(1)
    assert status(photo + b"a phone's trailer") == "ok"
    assert status(photo[:-2] + bytes(2000) + photo[-2:]) == "ok"
    assert status(photo.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1)) == "ok"
    assert status(saved(flag(), "JPEG", exif=b"Exif\0\0nonsense")) == "ok"


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "WEBP", "TIFF", "BMP", "AVIF", "HEIF", "JPEG2000"])
def test_whatever_passes_decodes_and_nothing_is_printed(kind, capfd):
    pillow_heif.register_heif_opener()
    rng = random.Random(kind)
    whole = saved(decode(jpeg(2, (32, 24))), kind, **({"compression": "tiff_lzw"} if kind == "TIFF" else {}))
    assert status(whole[: len(whole) // 2]) != "ok"
    for _ in range(60):
        damaged = bytearray(whole)
        for _ in range(rng.randint(1, 4)):
            damaged[rng.randrange(len(damaged))] = rng.randrange(256)
        if status(bytes(damaged), PictureSettings(max_pixels=100_000)) == "ok":
            assert decode(bytes(damaged)).size == size_of(bytes(damaged))
    assert capfd.readouterr() == ("", "")


def test_small_files_need_no_copy_and_others_get_one_within_the_bound():
    small = jpeg(1, (500, 375))
    assert copy_of(small, 768, 768) is None
    assert len(copy_of(small + bytes(5_000_000), 768, 768)) < 768 * 768
    stored = decode(copy_of(saved(flag((3000, 1500)), "JPEG", exif=turned()), 768, 768))
    assert difference(stored, flag((768, 384)).rotate(-90, expand=True)) < 3


def test_the_copy_of_every_sample_file_shows_what_the_file_does():
    files = [path.read_bytes() for path in data("image-formats").glob("*/*") if path.suffix not in ("", ".README")]
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace("sRGB".encode("utf-16-be"), "sBGR".encode("utf-16-be"))
    swapped = swapped.replace(b"rXYZ", b"_XYZ").replace(b"bXYZ", b"rXYZ").replace(b"_XYZ", b"bXYZ")
    files += [saved(flag((900, 500)).convert(mode), "JPEG") for mode in ("L", "CMYK")]
    files += [saved(flag((900, 500)), "JPEG", icc_profile=swapped), jpeg(1).replace(b"\xff\xdb", b"\0\0\xff\xdb", 1)]
    for file in files:
        whole, copy = decode(file), decode(copy_of(file, 100))
        assert max(copy.size) == min(100, max(whole.size))
        if min(whole.size) >= 32:  # in a smaller picture, JPEG's coarser colours show
            assert difference(*(picture.resize((4, 4), Image.Resampling.BOX) for picture in (whole, copy))) < 12
