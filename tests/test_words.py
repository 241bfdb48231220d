import numpy as np
import pytest
from PIL import Image, ImageFont, ImageOps

from scans import as_file, holds, scan
from tagmine.features.encoders.settings import EncoderSettings
from tagmine.model import encoders
from tagmine.scans.word_rendering import built_in, open_fonts, render, why_not_rendered


@pytest.fixture(scope="module")
def encoder():
    return encoders.load(EncoderSettings("words"))


def best_box(encoder, regions, keyword):
    cosines = encoder.describe(render(keyword, open_fonts([]))) @ regions.vectors.T
    return regions.boxes[cosines.max(0).argmax(), 1:]


@pytest.mark.parametrize(
    ("angle", "size", "negative"), [(0, 28, False), (-7, 28, False), (4, 18, False), (2, 70, False), (1, 28, True)]
)
def test_words_are_found_where_they_stand_in_any_case(encoder, angle, size, negative):
    page, centres = scan(["harbour", "Lantern,", "MEADOW", "harvest"], angle=angle, size=size)
    regions = encoder.encode([as_file(ImageOps.invert(page) if negative else page)]).regions
    for word, centre in centres.items():
        box = best_box(encoder, regions, word.lower().strip(","))
        assert holds(box, centre)
        assert box[2] - box[0] < 7 * size


def test_other_scripts(encoder):
    words = ["библиотека", "площадь", "дорога", "θάλασσα", "ουρανός"]
    page, centres = scan(words, font=ImageFont.truetype(built_in("DejaVuSerif-Bold"), 28))
    regions = encoder.encode([as_file(page)]).regions
    assert all(holds(best_box(encoder, regions, word), centres[word]) for word in words)


def test_blank_pages_have_no_words(encoder):
    grain = np.random.default_rng(0).normal(220, 10, (900, 700)).astype(np.uint8)
    blanks = [Image.new("L", (700, 900), 255), Image.new("L", (700, 900)), Image.fromarray(grain)]
    assert encoder.encode([as_file(page) for page in blanks]).regions.offsets.tolist() == [0, 0, 0, 0]


def test_any_picture_gives_finite_vectors_and_boxes_inside_it(encoder):
    rng = np.random.default_rng(0)
    for size in [(1, 1), (1, 900), (3000, 2), (9, 9), (8, 700), (900, 12), *rng.integers(1, 700, (12, 2)).tolist()]:
        blots = rng.integers(0, 256, rng.integers(1, 90, 2), np.uint8)
        encoded = encoder.encode([as_file(Image.fromarray(blots).resize(size))])
        assert np.isfinite(encoded.vectors).all() and np.isfinite(encoded.regions.vectors).all()
        assert (encoded.regions.boxes >= 0).all() and (encoded.regions.boxes[:, 3:] <= size).all()


def test_a_page_does_not_depend_on_its_batch(encoder):
    files = [as_file(scan([], seed)[0]) for seed in range(2)]
    together, alone = encoder.encode(files).regions.take(np.array([1])), encoder.encode(files[1:]).regions
    np.testing.assert_allclose(together.vectors, alone.vectors, atol=1e-6)
    assert encoder.encode([]).vectors.shape == (0, alone.vectors.shape[1])


def test_a_font_is_used_only_for_letters_that_it_has():
    fonts = open_fonts([])
    assert len(render("word", fonts)) == 3 * len(fonts)
    assert len(render("McCoy", fonts)) == 4 * len(fonts)
    assert len(render("café", fonts)) == 3 * (len(fonts) - 2)
    assert "--font" in why_not_rendered("図書館", fonts)


def test_crops_are_regions_beside_an_unchanged_vector():
    photo = Image.new("RGB", (100, 50), "blue")
    photo.paste("red", (0, 0, 15, 8))
    plain, cropping = (encoders.load(EncoderSettings("classic", crops=crops)) for crops in (False, True))
    encoded = cropping.encode([as_file(photo)])
    np.testing.assert_array_equal(encoded.vectors, plain.encode([as_file(photo)]).vectors)
    assert encoded.regions.boxes[:3].tolist() == [[0, 0, 0, 100, 50], [0, 0, 0, 60, 30], [0, 40, 0, 100, 30]]
    corner = plain.encode([as_file(photo.crop((0, 0, 60, 30)))]).vectors[0]
    np.testing.assert_array_equal(encoded.regions.vectors[1], corner)
