"""The next run obeys each correction, and learns from them."""

import numpy as np
import pyarrow as pa
import pytest
from jobs import embeddings, keywords, read, settings, tagmine, write_parquet

from tagmine.api import InputError, Tagger, open_index, run, tag
from tagmine.store.corrections import add_verdicts
from tagmine.store.upkeep.garbage import collect_garbage


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Subjects 1 and 2 both show a kite. The taggers said so of subject 1, and also of subject 3, which shows none."""
    folder, reference = tmp_path_factory.mktemp("feedback"), embeddings(1200)
    tags = [
        own + ["kite"] * (number % 20 in (1, 3) and number < 500)
        for number, own in enumerate(reference["tags"].to_pylist())
    ]
    write_parquet(folder / "reference.parquet", reference.set_column(2, "tags", pa.array(tags)))
    write_parquet(folder / "targets.parquet", embeddings(800, first=2000).drop_columns("tags"))
    return folder


def job(inputs, out, **options):
    return run(inputs / "reference.parquet", targets=inputs / "targets.parquet", out=out, settings=settings(**options))


def hits(out, word):
    return {int(name[1:]) for name in open_index(out).search(word, top=10_000)["image_id"].to_pylist()}


def f1(found, true, marked):
    found, true = found - marked, true - marked
    return 2 * len(found & true) / (len(found) + len(true))


def test_twenty_corrections_mend_a_weak_word_on_other_images_and_in_the_model(inputs, tmp_path):
    job(inputs, out := tmp_path / "out")
    true, before, others = {n for n in range(2000, 2800) if n % 20 in (1, 2)}, hits(out, "kite"), hits(out, "subject5")
    added, removed = sorted(true - before)[:10], sorted(before - true)[:10]
    rows = [(f"e{number}", "Kites", "right" if number in true else "wrong") for number in added + removed]
    add_verdicts(out / "corrections.csv", rows)
    assert job(inputs, out).manifest["counts"]["corrections"] == {"obeyed": 20, "no_image": 0, "no_keyword": 0}
    after, marked = hits(out, "kite"), {*added, *removed}
    assert after & marked == set(added)
    assert f1(after, true, marked) > f1(before, true, marked) + 0.2
    assert hits(out, "subject5") == others
    assert "Kites" not in read(out, "keywords")["keyword"].to_pylist()

    tagged = Tagger.load(out / "model").tag_rows(embeddings(800, first=2000).drop_columns("tags").to_pylist())
    assert {row["id"]: row["keywords"] for row in tagged if row["keywords"]} == keywords(out)
    collect_garbage(out)
    add_verdicts(out / "corrections.csv", [(name, word, "undone") for name, word, _ in rows])
    job(inputs, out)
    assert hits(out, "kite") == before


@pytest.mark.parametrize("options", [{}, {"method": "vote"}, {"min_score": 0}, {"min_score": 0.9, "top_k": 1}])
def test_each_is_obeyed_whatever_the_method_and_the_cut(inputs, tmp_path, options):
    rows = [("e2004", "subject4", "wrong"), ("e2004", "even", "wrong"), ("e2005", "subject9", "right")]
    rows += [("e2006", "Hang glider", "right"), ("e2007", "subject7", "wrong"), ("e2007", "SUBJECT7", "right")]
    add_verdicts(tmp_path / "marks.csv", rows)
    job(inputs, out := tmp_path / "out", corrections=str(tmp_path / "marks.csv"), keep=("even",), **options)
    given, index = keywords(out), open_index(out)
    assert not {"subject4", "even"} & set(given.get("e2004", []))
    assert 2004 not in hits(out, "subject4") | hits(out, "even")
    for image, word in (("e2005", "subject9"), ("e2006", "Hang glider"), ("e2007", "subject7")):
        assert (index.score(image, word), word in given[image]) == (1, True)
    assert all(number % 20 == 6 for number in hits(out, "Hang glider"))
    assert np.isin(range(2024, 2800, 20), list(hits(out, "subject4"))).mean() > 0.5 or "min_score" in options


def test_tag_adds_its_own_and_the_summary_names_those_that_cannot_be_used(inputs, tmp_path):
    add_verdicts(tmp_path / "first.csv", [("e2004", "subject4", "wrong"), ("e2005", "subject5", "wrong")])
    job(inputs, tmp_path / "out", corrections=str(tmp_path / "first.csv"))
    tag(tmp_path / "out", inputs / "targets.parquet", out=(out := tmp_path / "tagged"))
    rows = [
        ("e2005", "subject5", "right"),
        ("e2006", "glider", "right"),
        ("e2006", "x", "wrong"),
        ("e9", "kite", "right"),
    ]
    add_verdicts(out / "corrections.csv", rows)
    done = tagmine("tag", tmp_path / "out", inputs / "targets.parquet", "--out", out)
    assert (
        "2 corrections obeyed; 1 name no readable target (e9); 1 name a word that cannot be a keyword (glider)"
        in done.stdout
    )
    assert (2004 in hits(out, "subject4"), 2005 in hits(out, "subject5")) == (False, True)


def test_a_missing_or_unreadable_file_is_refused_before_any_work(inputs, tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        job(inputs, tmp_path / "out", corrections=str(tmp_path / "none.csv"))
    (tmp_path / "corrections.csv").write_text("image_id,keyword,verdict\ne2000,kite,maybe\n")
    with pytest.raises(InputError, match="row 2"):
        job(inputs, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["corrections.csv"]
