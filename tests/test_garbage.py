"""A run keeps every picture and vector, and will not publish a much smaller index unasked. `gc` deletes."""

import hashlib

import pyarrow as pa
import pytest
from faulty_site import Site
from jobs import (
    assert_whole,
    keywords,
    pictures,
    served,
    settings,
    stored_anywhere,
    tagmine,
    write_csv,
    write_parquet,
)
from PIL import Image

from tagmine.cli.summary import summary
from tagmine.pipelines.crawl import crawl
from tagmine.pipelines.job import run
from tagmine.pipelines.why import why
from tagmine.store.errors import InputError, RunError
from tagmine.store.upkeep.garbage import Garbage, collect_garbage
from tagmine.store.upkeep.lease import lease
from tagmine.store.work import Work
from tagmine.web.report import write_report

WEB = settings(allow_private_hosts=True)


def new_work(snapshot):
    return snapshot.manifest["counts"]["requested"], snapshot.manifest["counts"]["encoded"]


def test_a_run_on_a_few_keeps_the_rest_until_gc(tmp_path):
    out = tmp_path / "out"
    with Site() as site:
        rows = served(site, tmp_path, pictures(tmp_path, 40))
        whole, few = write_csv(tmp_path / "all.csv", rows), write_csv(tmp_path / "few.csv", rows[:5])
        crawl(whole, out=out, settings=WEB)
        assert "35 pictures are stored" in summary(run(few, out=out, settings=WEB).manifest, "out")
        snapshot = run(whole, out=out, settings=WEB)
        assert new_work(snapshot) == (0, 35)
        assert "gc" not in summary(snapshot.manifest, "out")
        assert "35 pictures and 35 vectors" in summary(run(few, out=out, settings=WEB).manifest, "out")
        assert "Would delete 35 pictures, 35 vectors" in tagmine("gc", out, "--dry-run").stdout
        assert new_work(run(whole, out=out, settings=WEB)) == (0, 0)

        run(few, out=out, settings=WEB)
        garbage = collect_garbage(out)
        assert (garbage.pictures, garbage.vectors, garbage.records, len(garbage.snapshots)) == (35, 35, 35, 1)
        assert collect_garbage(out) == Garbage()
        assert why(out, "000", "red")["image_id"].to_pylist() == ["004"]
        again = run(few, out=out, settings=WEB)
        assert (new_work(again), again.manifest["counts"]["unused"]) == ((0, 0), {"pictures": 0, "vectors": 0})
        assert collect_garbage(out).snapshots == []  # it lists nothing that the current one lacks
        assert new_work(run(whole, out=out, settings=WEB)) == (35, 35)


def test_gc_serves_for_a_takedown(tmp_path):
    out, manifest = tmp_path / "out", tmp_path / "list.csv"
    with Site() as site:
        rows = served(site, tmp_path, pictures(tmp_path, 12))
        rows[0]["caption"] = "Unwelcome"
        for encoder in ("regions", "classic"):
            run(write_csv(manifest, rows), out=out, settings=settings(allow_private_hosts=True, encoder=encoder))
        write_report(out)
        run(write_csv(manifest, rows[1:]), out=out, settings=WEB)
    picture = (tmp_path / "0.png").read_bytes()
    traces = [picture, hashlib.sha256(picture).hexdigest().encode(), b"Unwelcome"]
    assert all(stored_anywhere(out, trace) for trace in traces[:2])
    garbage = collect_garbage(out)
    assert (garbage.pictures, garbage.vectors, garbage.report) == (1, 2, True)
    assert not any(stored_anywhere(out, trace) for trace in traces)
    for path in out.rglob("*.parquet"):
        assert site.url("/0.png") not in str(pa.parquet.read_table(path).to_pylist())
    assert len(keywords(out)) == 11


def test_pictures_inside_a_manifest_are_stored_once_and_collected_too(tmp_path):
    rows = [{"tags": row["tags"], "jpg": (tmp_path / row["path"]).read_bytes()} for row in pictures(tmp_path, 12)]
    for count, deadline in ((12, 1), (12, 2), (10, 2)):  # another option makes the job read the rows again
        manifest = write_parquet(tmp_path / "rows.parquet", pa.Table.from_pylist(rows[:count]))
        unused = run(manifest, out=tmp_path / "out", settings=settings(deadline=deadline)).manifest["counts"]["unused"]
        assert unused["vectors"] == 12 - count
    assert collect_garbage(tmp_path / "out").pictures == 12
    assert [stored_anywhere(tmp_path / "out", row["jpg"]) for row in rows] == [True] * 10 + [False] * 2


def test_gc_refuses_what_it_cannot_judge(tmp_path):
    with pytest.raises(InputError, match="not an output folder"):
        collect_garbage(tmp_path)
    with pytest.raises(RunError):
        crawl(write_csv(tmp_path / "a.csv", [{"path": "gone.png"}]), out=tmp_path / "out")
    with pytest.raises(InputError, match="nothing is published"):
        collect_garbage(tmp_path / "out")
    with lease(Work(str(tmp_path / "out"))), pytest.raises(RunError, match="another run"):
        collect_garbage(tmp_path / "out")


def test_a_much_smaller_index_is_not_published_unasked(tmp_path):
    rows = pictures(tmp_path, 4) + [{**r, "path": f"disk/{r['path']}"} for r in pictures(tmp_path / "disk", 16, 4)]
    out, manifest, targets = tmp_path / "out", write_csv(tmp_path / "list.csv", rows), tmp_path / "targets"
    pictures(targets, 90, first=100)  # their number must not hide a loss in the reference
    good = run(manifest, targets=targets, out=out, settings=settings()).name

    (tmp_path / "disk").rename(tmp_path / "away")
    failed = tagmine("run", "list.csv", "--out", out, "--encoder", "classic", cwd=tmp_path, status=1)
    assert "gives 4 readable images, where the last snapshot has 20: 16 more rows are not_found" in failed.stderr
    assert "--allow-shrink" in failed.stderr
    with pytest.raises(RunError, match="not_found"):
        crawl(manifest, out=out, settings=settings())
    assert assert_whole(out) == good
    (tmp_path / "away").rename(tmp_path / "disk")

    crawl(write_csv(manifest, rows[:15]), out=out, settings=settings())  # which must not become the yardstick
    with pytest.raises(RunError, match="it has 15 rows, down from 20"):
        run(manifest, targets=targets, out=out, settings=settings())
    assert new_work(run(write_csv(manifest, rows[:16]), targets=targets, out=out, settings=settings())) == (0, 0)
    run(write_csv(manifest, rows[:4]), out=out, settings=settings(allow_shrink=True))
    assert len(keywords(out)) <= 4


@pytest.mark.parametrize("source", ["web", "disk"])
def test_vectors_of_small_copies_give_way_to_better_ones(tmp_path, source):
    rows = pictures(tmp_path, 8)
    for row in rows:
        Image.open(tmp_path / row["path"]).resize((128, 96)).save(tmp_path / row["path"])
    with Site() as site:
        manifest = write_csv(tmp_path / "a.csv", served(site, tmp_path, rows) if source == "web" else rows)

        def encoded(out, **more):
            return new_work(run(manifest, out=tmp_path / out, settings=settings(allow_private_hosts=True, **more)))[1]

        assert [encoded("out", stored_side=32), encoded("out"), encoded("out", stored_side=32)] == [8, 8, 0]
        assert (encoded("out"), encoded("fresh")) == (0, 8)
    ours, fresh = (pa.parquet.read_table(tmp_path / name / "work/vectors") for name in ("out", "fresh"))
    assert ours.sort_by("key")["vector"].equals(fresh.sort_by("key")["vector"])
