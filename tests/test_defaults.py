"""What a user gets with no options, from the real default encoder."""

import platform
from pathlib import Path

import numpy as np
import pytest
from jobs import keywords, pictures, read, settings, write_csv

from tagmine.api import Tagger
from tagmine.cli.summary import summary
from tagmine.features.encoders import siglip_text
from tagmine.features.encoders.settings import EncoderSettings
from tagmine.index.keywords import open_index
from tagmine.mining.vocabulary import everyday
from tagmine.model import encoders
from tagmine.pipelines.job import run
from tagmine.store.errors import InputError


def test_a_folder_without_tags_gets_everyday_words_and_their_aliases(tmp_path):
    rows = pictures(tmp_path / "photos", 4)
    snapshot = run(tmp_path / "photos", out=tmp_path / "out")
    assert snapshot.manifest["encoder"].startswith("siglip")
    index = open_index(tmp_path / "out")
    for row in rows:
        assert index.search(row["tags"])["uri"][0].as_py().endswith(row["path"])
    assert index.search("rojo").equals(index.search("red"))


def test_a_stray_keyword_in_a_folder_is_not_the_whole_vocabulary(tmp_path):
    pictures(tmp_path / "2020", 12)
    (tmp_path / "2020/0.txt").write_text("people, dog")
    shown = summary(run(tmp_path, out=tmp_path / "out").manifest, "out")
    assert "everyday vocabulary, since the input has tags or captions for only 1 of its images; --folder-tags" in shown
    assert open_index(tmp_path / "out").search("blue")["uri"][0].as_py().endswith(("/2.png", "/6.png", "/10.png"))


def test_a_word_that_several_of_a_folders_few_tagged_photos_share_is_learnt(tmp_path):
    for number, row in enumerate(pictures(tmp_path / "photos", 60)[:24]):
        (tmp_path / f"photos/{number}.txt").write_text(
            f"{row['tags']}, holidaysnap" + ", ketchup soup" * (number % 4 == 0)
        )
    run(tmp_path / "photos", out=tmp_path / "out")
    index = open_index(tmp_path / "out")
    assert {int(Path(uri).stem) for uri in index.search("ketchup soup", top=99)["uri"].to_pylist()} == {
        *range(0, 60, 4)
    }
    assert index.find("holidaysnap") is None


def test_a_model_outlives_changes_to_the_everyday_list(tmp_path, monkeypatch):
    rows = pictures(tmp_path / "photos", 2)
    run(tmp_path / "photos", out=tmp_path / "out")
    monkeypatch.setattr(everyday, "entries", None)
    monkeypatch.setattr(everyday, "find", None)
    found = Tagger.load(tmp_path / "out").tag(tmp_path / "photos" / row["path"] for row in rows)
    assert sorted(found["keyword"].to_pylist()) == sorted(read(tmp_path / "out", "annotations")["keyword"].to_pylist())
    assert len(found) >= 2


def test_an_output_folder_keeps_its_encoder(tmp_path):
    listed = write_csv(tmp_path / "list.csv", pictures(tmp_path, 8))
    first = run(listed, out=tmp_path / "out", settings=settings()).manifest
    again = run(listed, out=tmp_path / "out").manifest
    assert (again["encoder"], again["counts"]["encoded"]) == (first["encoder"], 0)


def test_a_wrong_tag_is_overruled_and_audited(tmp_path):
    rows = pictures(tmp_path, 80)
    rows[0]["tags"] = "Blue;nikon"
    run(write_csv(tmp_path / "list.csv", rows), out=tmp_path / "out", settings=settings())
    assert keywords(tmp_path / "out")["000"] == ["red"]
    audit = read(tmp_path / "out", "tag_audit").to_pylist()
    verdicts = {row["tag"].lower(): row["verdict"] for row in audit if row["image_id"] == "000"}
    assert verdicts == {"blue": "wrong", "nikon": "unjudged", "red": "missing"}


def test_siglip_is_refused_at_a_size_where_it_breaks():
    with pytest.raises(InputError, match="128 to 512"):
        encoders.resolve(EncoderSettings("siglip", 112))
    assert encoders.resolve(EncoderSettings(image_size=112)).encoder == "dinov2"


def test_the_shipped_vectors_are_the_text_towers(monkeypatch):
    default, words = encoders.resolve(EncoderSettings()), ["dog", "hot air balloon"]
    shipped = encoders.encode_text(default, words)
    monkeypatch.setattr(siglip_text, "_ready_words", lambda _: {})
    assert np.sum(shipped * encoders.encode_text(default, words), axis=1).min() > 0.99


@pytest.mark.parametrize("machines", [("x86_64", "arm64"), ("arm64", "x86_64")])
def test_an_index_is_extended_on_another_kind_of_processor(tmp_path, monkeypatch, machines):
    rows, manifests = pictures(tmp_path, 8), []
    for machine, count in zip(machines, (6, 8), strict=True):
        monkeypatch.setattr(platform, "machine", lambda machine=machine: machine)
        listed = write_csv(tmp_path / "list.csv", rows[:count])
        manifests.append(run(listed, out=tmp_path / "out", settings=settings(encoder="dinov2")).manifest)
    assert [manifest["counts"]["encoded"] for manifest in manifests] == [6, 2]
    assert (" int8 " in manifests[1]["encoder"]) == (machines[0] == "x86_64")
