import shutil

import pytest
from jobs import pictures, read, settings, tagmine, write_csv
from PIL import Image

from scans import holds, scan, word_image
from tagmine.pipelines.job import run
from tagmine.scans.word_rendering import built_in
from tagmine.store.errors import InputError

SIDES = ("left", "top", "right", "bottom")


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """A folder with one page, a two-page TIFF and a blank page; a word list; and where the words are."""
    folder = tmp_path_factory.mktemp("scans") / "pages"
    folder.mkdir()
    (one, first), (two, second), (three, third) = (
        scan(words, seed, angle=2) for seed, words in enumerate([["harbour"], ["Lantern"], ["MEADOW"]])
    )
    one.save(folder / "one.png")
    two.save(folder / "book.tif", save_all=True, append_images=[three])
    Image.new("L", (700, 900), 255).save(folder / "blank.png")
    (listed := folder.with_name("keywords.txt")).write_text("harbour\nlantern\nMeadow\nabsent\n")
    return folder, str(listed), first | second | third


def hits(out):
    return {
        (row["keyword"], row["uri"].rpartition("/")[2]): row["boxes"] for row in read(out, "keyword_index").to_pylist()
    }


def test_the_command_finds_each_keyword_and_its_box(pages, tmp_path):
    folder, listed, centres = pages
    tagmine("run", folder, "--encoder", "words", "--vocabulary", listed, "--out", tmp_path)
    found = hits(tmp_path)
    expected = {("harbour", "one.png"): 1, ("lantern", "book.tif"): 1, ("Meadow", "book.tif"): 2}
    assert {pair: [box["page"] for box in boxes] for pair, boxes in found.items()} == {
        p: [n] for p, n in expected.items()
    }
    for pair, centre in zip(expected, centres.values(), strict=True):
        assert holds([found[pair][0][side] for side in SIDES], centre)
    assert str(found["Meadow", "book.tif"][0]["left"]) in tagmine("query", tmp_path, "meadow").stdout


@pytest.mark.parametrize("also", [[], ["morning", "distant", "seven", "light"]])
def test_look_alikes_stay_out_whether_or_not_the_true_word_is_listed(pages, tmp_path, also):
    (listed := tmp_path / "keywords.txt").write_text(
        "\n".join(["harbour", "warning", "instant", "sever", "night", *also])
    )
    run(pages[0], out=tmp_path / "out", settings=settings(encoder="words", vocabulary=str(listed)))
    assert {keyword for keyword, _ in hits(tmp_path / "out")} == {"harbour", *also}


def test_tagged_word_images_serve_as_exemplars(pages, tmp_path):
    word_image("harbour").save(tmp_path / "word.png")
    reference = write_csv(tmp_path / "words.csv", [{"path": "word.png", "tags": "港"}])
    run(reference, targets=pages[0], out=tmp_path / "out", settings=settings(encoder="words"))
    assert list(hits(tmp_path / "out")) == [("港", "one.png")]


def test_given_boxes_replace_the_found_ones_and_a_change_is_noticed(pages, tmp_path):
    folder, listed, centres = pages
    x, y = map(round, centres["MEADOW"])
    for margin in 70, 74:
        box = dict(zip(SIDES, (x - margin, y - 20, x + margin, y + 20), strict=True))
        boxes = write_csv(tmp_path / "boxes.csv", [{"path": folder / "book.tif", "page": 2, **box}])
        run(folder, out=tmp_path / "out", settings=settings(encoder="words", vocabulary=listed, boxes=str(boxes)))
        found = hits(tmp_path / "out")
        assert set(found) == {("harbour", "one.png"), ("Meadow", "book.tif")}
        assert box.items() <= found["Meadow", "book.tif"][0].items()


def test_a_font_of_the_users_adds_its_letters(pages, tmp_path):
    (listed := tmp_path / "keywords.txt").write_text("harbour\n\ue000\n")
    with pytest.raises(InputError, match="name one with --font"):
        run(pages[0], out=tmp_path / "out", settings=settings(encoder="words", vocabulary=str(listed)))
    font = str(shutil.copy(built_in("STIXNonUni"), tmp_path))
    run(pages[0], out=tmp_path / "out", settings=settings(encoder="words", vocabulary=str(listed), font=(font,)))
    assert ("harbour", "one.png") in hits(tmp_path / "out")


@pytest.mark.parametrize(
    ("options", "files", "message"),
    [
        ({"vocabulary": None}, {}, "needs --vocabulary"),
        ({"method": "vote"}, {}, "reverse only"),
        ({"encoder": "words+classic"}, {}, "cannot be joined"),
        ({"font": ("missing.ttf",)}, {}, "not a font"),
        ({}, {"vocabulary": "new york\n"}, "list its words apart"),
        ({}, {"boxes": "path,left,top\n{}/one.png,1,2\n"}, "no column right"),
        ({}, {"boxes": "path,left,top,right,bottom\n{}/one.png,90,2,40,20\n"}, "left < right"),
        ({}, {"boxes": "path,left,top,right,bottom\nother.png,1,2,40,20\n"}, "no row"),
    ],
)
def test_bad_input_is_named(pages, tmp_path, options, files, message):
    folder, listed, _ = pages
    values = {"encoder": "words", "vocabulary": listed, **options}
    for name, text in files.items():
        (path := tmp_path / f"{name}.{'csv' if name == 'boxes' else 'txt'}").write_text(text.format(folder))
        values[name] = str(path)
    with pytest.raises(InputError, match=message):
        run(folder, out=tmp_path / "out", settings=settings(**values))


def test_crops_give_photos_boxes(tmp_path):
    reference = write_csv(tmp_path / "photos.csv", pictures(tmp_path, 12))
    run(reference, out=tmp_path / "out", settings=settings(crops=True, method="reverse"))
    best = [row for row in read(tmp_path / "out", "keyword_index").to_pylist() if row["keyword"] == "red"][:3]
    assert {row["image_id"] for row in best} == {"000", "004", "008"}
    assert all(row["boxes"] for row in best)
