"""A rerun does only new work, and publishes what a first run would."""

import hashlib
import random
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from faulty_site import Site
from jobs import (
    assert_same_keywords,
    assert_whole,
    draw,
    embeddings,
    keywords,
    pictures,
    read,
    served,
    settings,
    stored_anywhere,
    write_csv,
    write_parquet,
)
from PIL import Image

from tagmine.features.pictures.decode import decode
from tagmine.pipelines.crawl import crawl
from tagmine.pipelines.job import run
from tagmine.pipelines.why import why
from tagmine.store.errors import RunError
from tagmine.store.upkeep.garbage import collect_garbage
from tagmine.store.upkeep.lease import lease
from tagmine.store.work import Work

WEB = settings(allow_private_hosts=True, keep_snapshots=1)


def test_a_changed_input(tmp_path):
    out, manifest = tmp_path / "out", tmp_path / "list.csv"
    with Site() as site:
        web, local = served(site, tmp_path, pictures(tmp_path, 16)), pictures(tmp_path, 16, first=16)
        flaky, site.pages["/1.png"] = site.pages["/1.png"], (500, {}, b"")
        first = run(write_csv(manifest, web + local), out=out, settings=WEB).manifest["counts"]
        assert first["rows"]["reference"]["ok"] == first["encoded"] == 31
        removed = (tmp_path / "0.png").read_bytes()
        assert stored_anywhere(out, removed)

        site.pages["/1.png"] = flaky
        draw(tmp_path / "17.png", "green", seed=999)
        local[2]["tags"] += ";navy"
        rows = web[1:] + local[1:] + served(site, tmp_path, pictures(tmp_path, 2, first=40))
        random.Random(0).shuffle(rows)
        second = run(write_csv(manifest, rows), out=out, settings=WEB).manifest
        assert (second["counts"]["requested"], second["counts"]["encoded"]) == (3, 4)
        assert "navy" in read(out, "word_correlations")["word"].to_pylist() + keywords(out)["018"]
        for table in ("images", "annotations", "keyword_index"):
            assert not {"000", "016"} & set(read(out, table)["image_id"].to_pylist())
        assert stored_anywhere(out, removed)
        collect_garbage(out)
        assert not stored_anywhere(out, removed)
        assert not stored_anywhere(out, hashlib.sha256(removed).hexdigest().encode())
        assert [path.name for path in (out / "snapshots").iterdir()] == [assert_whole(out)]

        third = run(manifest, out=out, settings=WEB).manifest
        assert set(third["timings"]) <= {"Checking images", "Listing outcomes", "total"}
        run(manifest, out=tmp_path / "fresh", settings=WEB)
    assert_same_keywords(out, tmp_path / "fresh")


def test_a_run_reuses_a_crawl_and_a_crawl_keeps_the_index(tmp_path):
    out = tmp_path / "out"
    with Site() as site:
        rows = served(site, tmp_path, pictures(tmp_path, 12))
        crawl(write_csv(tmp_path / "a.csv", rows[:8]), out=out, settings=WEB)
        crawl(write_csv(tmp_path / "b.csv", rows[8:], leave_out=["tags"]), out=out, settings=WEB)
        counts = run(tmp_path / "a.csv", targets=tmp_path / "b.csv", out=out, settings=WEB).manifest["counts"]
        assert (counts["requested"], counts["encoded"]) == (0, 12)
        given = keywords(out)
        crawl(tmp_path / "b.csv", out=out, settings=WEB)
    assert keywords(out) == given != {}
    assert len(read(out, "images")) == 4
    assert why(out, "008", "red")["image_id"][0].as_py() in ("000", "004")


def test_each_encoder_keeps_its_own_vectors(tmp_path):
    rows, out = pictures(tmp_path, 8), tmp_path / "out"
    run(write_csv(tmp_path / "a.csv", rows), out=out, settings=settings())
    write_csv(tmp_path / "b.csv", rows[2:])
    assert run(tmp_path / "b.csv", out=out, settings=settings(encoder="regions")).manifest["counts"]["encoded"] == 6
    shutil.copytree(out, tmp_path / "moved")  # links become folders
    assert run(tmp_path / "a.csv", out=tmp_path / "moved", settings=settings()).manifest["counts"]["encoded"] == 0
    assert_whole(tmp_path / "moved")
    assert len(list((tmp_path / "moved/snapshots").iterdir())) == 2


def test_an_approximate_index_gives_a_rerun_the_keywords_of_a_first_run(tmp_path):
    reference, options = tmp_path / "reference.parquet", settings(exact_up_to=500)
    run(write_parquet(reference, embeddings(1500)), out=tmp_path / "out", settings=options)
    write_parquet(reference, pa.concat_tables([embeddings(1500), embeddings(100, first=1500)]))
    for out in ("out", "fresh"):
        assert "IVF" in run(reference, out=tmp_path / out, settings=options).manifest["index"]["factory"]
    for table in ("annotations", "keyword_index", "tag_audit"):
        assert read(tmp_path / "out", table).equals(read(tmp_path / "fresh", table))


def test_a_second_run_on_a_local_folder_is_refused(tmp_path):
    manifest = write_csv(tmp_path / "a.csv", pictures(tmp_path, 4))
    (tmp_path / "out/work").mkdir(parents=True)
    (tmp_path / "out/work/tagmine.json").write_text("{}")
    with lease(Work(str(tmp_path / "out"))), pytest.raises(RunError, match="another run"):
        run(manifest, out=tmp_path / "out", settings=settings())


def test_a_large_file_is_decoded_once_and_its_copy_goes_with_it(tmp_path):
    rows, out = pictures(tmp_path, 8), tmp_path / "out"
    for row in rows[:2]:
        Image.open(tmp_path / row["path"]).resize((1600, 1200)).save(tmp_path / row["path"])

    def copies():
        packs = [pq.read_table(path)["data"].to_pylist() for path in (out / "work/pictures").iterdir()]
        return [decode(data).size for pack in packs for data in pack]

    run(write_csv(tmp_path / "a.csv", rows), out=out, settings=settings())
    assert copies() == [(768, 576)] * 2
    assert (keywords(out)["000"][0], max(read(out, "images")["width"].to_pylist())) == ("red", 1600)

    shutil.rmtree(out / "work/pictures")
    run(write_csv(tmp_path / "a.csv", rows), out=out, settings=settings(encoder="regions"))
    run(write_csv(tmp_path / "a.csv", rows[1:]), out=out, settings=settings())
    collect_garbage(out)
    assert copies() == [(768, 576)]

    run(tmp_path / "a.csv", out=out, settings=settings(crops=True, min_score=0))
    collect_garbage(out)
    assert copies() == []
    assert max(box["right"] for own in read(out, "keyword_index")["boxes"].to_pylist() for box in own) > 768
