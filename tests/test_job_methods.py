"""Every method, and each source of exemplars, in the real job."""

import pyarrow.compute as pc
import pytest
from faulty_site import Site
from jobs import draw, embeddings, keywords, pictures, read, settings, write_csv, write_parquet
from test_sources_flickr import photo, server  # noqa: F401

from tagmine.mining.registry import METHODS
from tagmine.pipelines.job import run


@pytest.fixture(scope="module")
def vectors(tmp_path_factory):
    """The methods share one output folder, so only the last stages run for each."""
    folder = tmp_path_factory.mktemp("methods")
    write_parquet(folder / "reference.parquet", embeddings(150, subjects=5))
    write_parquet(folder / "targets.parquet", embeddings(20, first=150, subjects=5).drop_columns("tags"))
    (folder / "words.txt").write_text("\n".join(f"subject{number}" for number in range(5)))
    return folder


@pytest.mark.parametrize("method", METHODS)
def test_each_method_finds_the_subjects(vectors, method):
    chosen, out = settings(method=method, vocabulary=str(vectors / "words.txt"), min_score=0), vectors / "out"
    run(vectors / "reference.parquet", targets=vectors / "targets.parquet", out=out, settings=chosen)
    assert {id: words[0] for id, words in keywords(out).items()} == {
        f"e{n}": f"subject{n % 5}" for n in range(150, 170)
    }
    assert ("outlier" in read(out, "annotations").column_names) == (method == "compact-graph")


def best_for_sky(folder, **options):
    """No reference image is tagged "sky", so only exemplars from outside can say that it is blue."""
    (folder / "words.txt").write_text("red\nSky\n")
    chosen = settings(method="reverse", vocabulary=str(folder / "words.txt"), **options)
    run(write_csv(folder / "list.csv", pictures(folder, 16)), out=folder / "out", settings=chosen)
    hits = read(folder / "out", "keyword_index").filter(pc.field("keyword") == "Sky")
    return sorted(hits["image_id"].to_pylist()[:4])


def test_exemplars_from_a_folder_for_each_word(tmp_path):
    for number in range(3):
        draw(tmp_path / f"exemplars/skies/{number}.png", "blue", seed=100 + number)
    (tmp_path / "exemplars/skies/notes.txt").write_text("not a picture")
    assert best_for_sky(tmp_path, exemplars=str(tmp_path / "exemplars")) == ["002", "006", "010", "014"]


def test_exemplars_from_a_flickr_search(tmp_path, server):  # noqa: F811
    draw(tmp_path / "sky.png", "blue", seed=100)
    with Site() as site:
        site.pages["/sky.png"] = (200, {}, (tmp_path / "sky.png").read_bytes())
        server.photos = [photo(n, 0, "Sky") | {"url_m": site.url(path)} for n, path in enumerate(["/none", "/sky.png"])]
        assert best_for_sky(tmp_path, exemplars="flickr", allow_private_hosts=True) == ["002", "006", "010", "014"]
