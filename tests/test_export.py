"""Exports as files, WebDataset and CSV."""

import csv
import hashlib
import io
import json
import os
import shutil
import tarfile
import unicodedata
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from faulty_site import Site
from jobs import embeddings, keywords, pictures, read, served, settings, write_csv, write_parquet
from PIL import Image

from tagmine.api import InputError, RunError, export, open_index, run
from tagmine.cli.main import execute
from tagmine.export.folder import locked
from tagmine.export.names import file_stem
from tagmine.store import files
from tagmine.store.text.spreadsheets import from_cell

ODD_IDS = ["../up", "/root", "Photo", "photo", "PHOTO", "a.b", "a_b", "con", "é", "e\u0301", "x" * 400, "=1+1", "."]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Picture n is red, green, blue or yellow as n % 4 says. Those from 100 are the targets."""
    folder = tmp_path_factory.mktemp("export")
    credit = {"owner": '=HYPERLINK("x")', "licence": "CC BY 4.0", "page_url": "https://example.org/p", "caption": "@me"}
    targets = [row | credit | {"id": name} for row, name in zip(pictures(folder, 13, first=100), ODD_IDS, strict=True)]
    shutil.copy(folder / "100.png", folder / "copy.png")
    targets += [{"id": "copy", "path": "copy.png"}] * 2 + [{"id": "broken", "path": "nothing.png"}]
    reference = write_csv(folder / "reference.csv", pictures(folder, 40))
    run(reference, targets=write_csv(folder / "t.csv", targets, ["tags"]), out=folder / "out", settings=settings())
    return folder


def table(folder):
    with open(folder / "images.csv", encoding="utf-8-sig", newline="") as stream:
        return {from_cell(row["image_id"]): row for row in csv.DictReader(stream)}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if not path.name.startswith(".")}


def samples(folder):
    """Each sample's record and picture. As WebDataset asks, its two members are adjacent and share a key."""
    found = {}
    for shard in sorted(folder.glob("*.tar")):
        with tarfile.open(shard) as archive:
            members = archive.getmembers()
            for picture, record in zip(members[::2], members[1::2], strict=True):
                assert record.name == picture.name.split(".")[0] + ".json"
                row = json.load(archive.extractfile(record))
                found[row["image_id"]] = row | {"data": archive.extractfile(picture).read()}
    return found


def test_no_two_ids_share_a_name_on_any_disk():
    names = [
        file_stem(name) for name in [*ODD_IDS, *map(file_stem, ["Photo", "a.b"]), "x" * 401, "犬" * 99, "-rf", "a\n"]
    ]
    assert len({unicodedata.normalize("NFD", name).casefold() for name in names}) == len(names)
    assert all(len(name.encode()) < 200 and name[0].isalnum() and not set(name) & set("./\\:\n") for name in names)
    assert "photo" in names and "con" not in names


def test_files_are_the_originals_with_credit_and_keywords(made, tmp_path):
    done = export(made / "out", to=tmp_path, format="files")
    rows, given = table(tmp_path), keywords(made / "out")
    assert (done.images, done.copies, done.left_out) == (14, 0, {})
    assert set(rows) == {*ODD_IDS, "copy"}
    assert set(contents(tmp_path)) == {"images.csv", *(row["file"] for row in rows.values())}
    for name, row in rows.items():
        assert (tmp_path / row["file"]).read_bytes() == Path(row["source"]).read_bytes()
        assert (row["picture"], row["keywords"].split(";")) == ("original", given[name])
        assert not any(cell.startswith(tuple("=+-@")) for cell in row.values())
    row = rows["Photo"]
    assert [from_cell(row[name]) for name in ("owner", "licence", "page_url")] == [
        '=HYPERLINK("x")',
        "CC BY 4.0",
        "https://example.org/p",
    ]
    assert float(row["scores"].split(";")[0]) == pytest.approx(
        open_index(made / "out").score("Photo", "blue"), abs=1e-4
    )


def test_words_select_as_a_query_does(made, tmp_path, capsys):
    hits = open_index(made / "out").search("red").sort_by([("score", "descending"), ("image_id", "ascending")])
    execute(["export", str(made / "out"), "--to", str(tmp_path), "--format", "csv", "Reds"])
    assert list(table(tmp_path)) == hits["image_id"].to_pylist() and len(hits) == 5
    assert capsys.readouterr().out == f"Exported 5 images to {tmp_path}\n"
    least = hits["score"][1].as_py()
    export(made / "out", "Reds", to=tmp_path, format="csv", min_score=least)
    assert list(table(tmp_path)) == [hit["image_id"] for hit in hits.to_pylist() if hit["score"] >= least]
    assert export(made / "out", ["red", "blue"], to=tmp_path / "none", format="files").images == 0
    assert export(made / "out", to=tmp_path / "all", format="csv", min_score=1).images == 14
    assert {row["keywords"] for row in table(tmp_path / "all").values()} == {""}


def test_dedupe_keeps_one_of_each_group_among_the_selected(made, tmp_path):
    out = shutil.copytree(made / "out", tmp_path / "out", symlinks=True)

    def kept(stands_for, words=()):
        for path in (out / "images").iterdir():
            rows = pq.read_table(path)
            rows = rows.select([name for name in rows.column_names if name != "duplicate_of"])
            column = pa.array(map((stands_for or {}).get, rows["image_id"].to_pylist()), pa.string())
            pq.write_table(rows.append_column("duplicate_of", column) if stands_for else rows, path)
        export(out, words, to=(to := tmp_path / f"to {words}"), format="csv", dedupe=True)
        return set(table(to))

    assert kept(None) == set(ODD_IDS)
    groups = {"../up": "copy", "PHOTO": "/root", "é": "/root"}  # "/root" is green, and the others are red
    assert kept(groups) == {*ODD_IDS, "copy"} - set(groups)
    reds = kept(groups, "red")
    assert len(reds & {"PHOTO", "é"}) == 1 and reds - {"PHOTO", "é"} == {"copy", "."}


def test_fetched_pictures_come_from_the_packs_which_are_opened_once(tmp_path, monkeypatch):
    rows = pictures(tmp_path, 12)
    Image.open(tmp_path / "0.png").resize((900, 600)).save(tmp_path / "0.png")
    with Site() as site:
        for count in (6, 12):  # two runs, for two packs at least
            source = write_csv(tmp_path / "list.csv", urls := served(site, tmp_path, rows[:count]))
            run(source, out=tmp_path / "out", settings=settings(allow_private_hosts=True))
    opened, open_input = Counter(), files.open_input
    monkeypatch.setattr(files, "open_input", lambda location: opened.update([location]) or open_input(location))
    monkeypatch.setattr("tagmine.export.datasets.SHARD_IMAGES", 5)
    done = export(tmp_path / "out", to=tmp_path / "to", format="webdataset")
    packs = [count for location, count in opened.items() if "/pictures/" in location]
    assert len(packs) > 1 and set(packs) == {1}
    assert (done.images, done.copies) == (12, 1)
    assert sorted(contents(tmp_path / "to")) == ["00000.tar", "00001.tar", "00002.tar"]
    found = samples(tmp_path / "to")
    large, small = found["000"], found["001"]
    assert (large["picture"], large["file"], large["width"]) == ("scaled copy", "000.jpg", 900)
    assert Image.open(io.BytesIO(large["data"])).size == (768, 512)
    assert (small["picture"], small["file"], small["source"]) == ("original", "001.png", urls[1]["path"])
    assert small["data"] == (tmp_path / "1.png").read_bytes()
    assert (small["keywords"][0], len(small["scores"])) == ("green", len(small["keywords"]))

    monkeypatch.undo()
    export(tmp_path / "out", to=tmp_path / "to", format="webdataset")
    assert list(contents(tmp_path / "to")) == ["00000.tar"] and samples(tmp_path / "to") == found


def test_pictures_from_inside_a_table_and_from_format_1_are_found(tmp_path):
    rows = [
        {"id": r["id"], "jpg": (tmp_path / r["path"]).read_bytes(), "tags": r["tags"]} for r in pictures(tmp_path, 8)
    ]
    run(write_parquet(tmp_path / "a.parquet", pa.Table.from_pylist(rows)), out=tmp_path / "new", settings=settings())
    export(tmp_path / "new", to=tmp_path / "inline", format="webdataset")
    assert {name: row["data"] for name, row in samples(tmp_path / "inline").items()} == {
        r["id"]: r["jpg"] for r in rows
    }

    with tarfile.open(Path(__file__).with_name("data") / "format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    assert export(tmp_path / "small", to=tmp_path / "copies", format="files", dedupe=True).copies == 4
    export(tmp_path / "out", "blue", to=tmp_path / "old", format="files")
    assert (
        hashlib.sha256(contents(tmp_path / "old")["018.png"]).hexdigest()
        in read(tmp_path / "out", "images")["sha256"].to_pylist()
    )


def test_a_later_export_follows_the_run_and_touches_only_its_own_files(tmp_path):
    rows, out, to = pictures(tmp_path, 12), tmp_path / "out", tmp_path / "to"
    Image.open(tmp_path / "4.png").resize((2000, 1500)).save(tmp_path / "4.png")
    run(write_csv(tmp_path / "list.csv", rows), out=out, settings=settings())
    to.mkdir()
    shutil.copy(tmp_path / "0.png", to / "000.png")  # the user's, though it equals ours
    export(out, to=to, format="files")
    (to / "001.png").write_bytes(b"retouched")
    run(write_csv(tmp_path / "list.csv", rows[3:]), out=out, settings=settings(allow_shrink=True))
    (tmp_path / "3.png").write_bytes((tmp_path / "5.png").read_bytes())
    (to / "003.png").unlink()
    (tmp_path / "4.png").unlink()  # the export now has its only original, and the run a scaled copy
    before = contents(to)
    done = export(out, to=to, format="files")
    assert (done.images, done.copies) == (8, 0) and list(done.examples.values()) == ["003"]
    assert {name for name, data in before.items() if contents(to).get(name) != data} == {"002.png", "images.csv"}
    assert table(to)["003"]["file"] == ""

    for name in ("005.png", "images.csv"):
        (to / name).write_bytes(b"mine")
        with pytest.raises(InputError, match=f"{name} was not written by tagmine, or has been changed"):
            export(out, to=to, format="files")
        assert (to / name).read_bytes() == b"mine"
    with pytest.raises(InputError, match="holds another export"):
        export(out, "red", to=to, format="files")


@pytest.mark.parametrize("format", ["files", "webdataset"])
@pytest.mark.parametrize("renames", [0, 1, 2])
def test_an_interrupted_export_can_be_run_again(made, tmp_path, monkeypatch, format, renames):
    export(made / "out", to=tmp_path / "whole", format=format)
    allowed, replace = [None] * renames, os.replace
    with monkeypatch.context() as patch, pytest.raises(IndexError):
        patch.setattr(os, "replace", lambda *names: allowed.pop() or replace(*names))
        export(made / "out", to=tmp_path / "to", format=format)
    export(made / "out", to=tmp_path / "to", format=format)
    assert contents(tmp_path / "to") == contents(tmp_path / "whole")
    assert not list((tmp_path / "to").glob("*.partial"))


def test_bad_requests_name_their_cause_and_write_nothing(made, tmp_path):
    out, good = made / "out", {"to": tmp_path / "to", "format": "files"}
    for bad, cause in [
        ({"format": "zip"}, "unknown format"),
        ({"to": "s3://bucket/key"}, "local folder"),
        ({"to": made / "0.png"}, "is a file"),
        ({"to": out / "images/more"}, "a run replaces"),
        ({"min_score": 1.5}, "--min-score"),
        ({"words": "gren"}, "did you mean 'green'"),
        ({"words": " "}, "give a word"),
    ]:
        with pytest.raises(InputError, match=cause):
            export(out, **good | bad)
    assert not list(tmp_path.iterdir())
    with locked(tmp_path / "to"), pytest.raises(InputError, match="another export is writing"):
        export(out, **good)
    with pytest.raises(RunError, match="cannot finish the export"):
        export(out, to=made / "0.png/below", format="csv")

    run(write_parquet(tmp_path / "vectors.parquet", embeddings(80, subjects=4)), out=tmp_path / "vectors")
    with pytest.raises(InputError, match="no picture to export: the run had only a vector"):
        export(tmp_path / "vectors", **good)
    assert export(tmp_path / "vectors", "subject1", to=tmp_path / "to", format="csv").images == 20
