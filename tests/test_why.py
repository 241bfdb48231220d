"""Search by example, and the reference images behind a keyword."""

import json
import subprocess
import sys

import pytest
from jobs import draw, embeddings, keywords, pictures, settings, write_csv, write_parquet
from PIL import Image

from tagmine.cli.main import execute
from tagmine.index.keywords import open_index
from tagmine.pipelines.job import run
from tagmine.pipelines.similar import search_image
from tagmine.pipelines.why import why
from tagmine.store.errors import InputError


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Picture n is red, green, blue or yellow as n % 4 says. Those from 100 are the targets."""
    folder = tmp_path_factory.mktemp("colours")
    targets = [*pictures(folder, 12, first=100), {"id": "again", "path": "100.png"}]
    reference = write_csv(folder / "reference.csv", pictures(folder, 60))
    targets = write_csv(folder / "targets.csv", targets, leave_out=["tags"])
    run(reference, targets=targets, out=folder / "out", settings=settings())
    return folder


def test_a_target_is_most_like_itself_and_has_its_published_keywords(folder):
    found = search_image(folder / "out", folder / "100.png", top=4)
    assert found.images["image_id"].to_pylist()[:2] == ["100", "again"]
    assert set(found.images["image_id"].to_pylist()[2:]) == {"104", "108"}
    assert found.images["score"][0].as_py() == pytest.approx(1, abs=1e-3)
    assert found.keywords["keyword"].to_pylist() == keywords(folder / "out")["100"]


def test_a_new_file_is_treated_as_the_job_treated_its_targets(folder):
    Image.open(folder / "102.png").save(folder / "same pixels.bmp")
    new, known = (search_image(folder / "out", folder / name) for name in ("same pixels.bmp", "102.png"))
    assert new.keywords["keyword"][0].as_py() == "blue"
    assert new.keywords["score"].to_pylist() == pytest.approx(known.keywords["score"].to_pylist(), abs=0.01)
    assert new.images["score"].to_pylist() == pytest.approx(known.images["score"].to_pylist(), abs=0.01)


def test_words_choose_among_the_similar_images(folder, capsys):
    draw(folder / "new.png", "blue", 999)
    out, image = str(folder / "out"), str(folder / "new.png")
    green = set(open_index(out).search("green")["image_id"].to_pylist())
    assert set(search_image(out, image, "greens").images["image_id"].to_pylist()) == green
    execute(["query", out, "--image", image, "--not", "green", "--json"])
    printed = capsys.readouterr()
    ids = [json.loads(line)["image_id"] for line in printed.out.splitlines()]
    assert set(ids[:3]) == {"102", "106", "110"} and len(ids) == 13 - len(green) and not green & set(ids)
    assert printed.err.startswith("Keywords: blue")


def test_why_names_reference_images_that_carry_the_keyword(folder, capsys):
    execute(["why", str(folder / "out"), "101", "Greens", "--top", "5", "--json"])
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [int(row["image_id"]) % 4 for row in rows] == [1] * 5
    assert [row["uri"] for row in rows] == [f"{folder}/{int(row['image_id'])}.png" for row in rows]
    weights = [row["weight"] for row in rows]
    assert weights == sorted(weights, reverse=True) and weights[-1] > 0
    assert why(folder / "out", "again", "red").equals(why(folder / "out", "100", "red"))
    index = open_index(folder / "out")
    assert all(index.score(hit["image_id"], "red") == hit["score"] for hit in index.search("red").to_pylist())
    execute(["why", str(folder / "out"), "101", "red"])
    assert "was not given" in capsys.readouterr().out


def test_bad_questions_name_their_cause(folder, tmp_path):
    out = folder / "out"
    for name, cause in {"missing.png": "no such file", "targets.csv": "no known image format"}.items():
        with pytest.raises(InputError, match=cause):
            search_image(out, folder / name)
    with pytest.raises(InputError, match="'001' is not a target"):
        why(out, "001", "green")
    with pytest.raises(InputError, match="did you mean 'green'"):
        why(out, "101", "gren")

    run(write_parquet(tmp_path / "vectors.parquet", embeddings(80, subjects=4)), out=tmp_path / "out")
    with pytest.raises(InputError, match="embedding column"):
        search_image(tmp_path / "out", folder / "100.png")
    sources = why(tmp_path / "out", "e1", "subject1")["image_id"].to_pylist()
    assert sources and "e1" not in sources  # an image is not its own neighbour


def test_none_of_this_loads_beam():
    script = "import sys, tagmine.web.report, tagmine.pipelines.similar; sys.exit('apache_beam' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_an_image_may_be_named_by_its_path(folder, monkeypatch):
    monkeypatch.chdir(folder)
    assert why("out", "101.png", "green").equals(why("out", "101", "green"))


def test_the_keywords_are_listed_and_a_dropped_tag_is_explained(tmp_path, capsys):
    table = embeddings(400, subjects=4)
    tags = [[own[0], f"camera{row // 4 % 2}"] for row, own in enumerate(table["tags"].to_pylist())]
    reference = write_parquet(tmp_path / "a.parquet", table.set_column(2, "tags", [tags]))
    execute(["run", str(reference), "--out", str(tmp_path / "out")])
    assert "camera0 (not predicted by the pictures), camera1" in capsys.readouterr().out
    execute(["keywords", str(tmp_path / "out")])
    assert sorted(capsys.readouterr().out.split()[1::2]) == [f"subject{number}" for number in range(4)]
    with pytest.raises(InputError, match=r"left out.*--keep"):
        open_index(tmp_path / "out").search("Camera1")
