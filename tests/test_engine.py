"""A job is one Beam pipeline with counters, on this process's threads and as a cluster runs it."""

import itertools
from contextlib import ExitStack
from dataclasses import replace

import apache_beam as beam
import pytest
from faulty_site import Site
from jobs import assert_same_keywords, draw, embeddings, pictures, served, settings, write_csv, write_parquet

from tagmine.api import InputError, RunError, crawl, run, tag
from tagmine.pipelines import lifecycle
from tagmine.pipelines.engine.distributed import Mailbox, Steps
from tagmine.pipelines.stages.tag.annotate import AnnotateTargets
from tagmine.store.work import Work


@pytest.fixture
def results(monkeypatch):
    """The result of each Beam pipeline that is run."""
    found, real = [], beam.Pipeline.run

    def recorded(pipeline, *arguments, **options):
        result = real(pipeline, *arguments, **options)
        found.extend([] if result in found else [result])  # `run` calls itself
        return result

    monkeypatch.setattr(beam.Pipeline, "run", recorded)
    return found


def as_on_a_cluster(monkeypatch):
    """Makes Beam's own engine run the clusters' pipeline, in which the job is pickled at every step."""
    real = lifecycle.make_runner
    monkeypatch.setattr(lifecycle, "make_runner", lambda *given: replace(real(*given), one_process=False))


def counters(result):
    found = {}
    for counter in result.metrics().query()["counters"]:
        assert counter.key.metric.namespace == "tagmine"
        found[counter.key.metric.name] = found.get(counter.key.metric.name, 0) + counter.committed
    return found


@pytest.mark.parametrize("distributed", [False, True])
def test_one_pipeline_reports_its_counts_and_skips_finished_work(tmp_path, monkeypatch, results, distributed):
    if distributed:
        as_on_a_cluster(monkeypatch)
    rows = [*pictures(tmp_path, 12), {"id": "gone", "path": "gone.png", "tags": "red"}]
    listed, stages = write_csv(tmp_path / "list.csv", rows), []
    run(listed, out=tmp_path / "out", settings=settings(), progress=lambda *event: stages.append(event))
    counts = run(listed, out=tmp_path / "out", settings=settings()).manifest["counts"]
    first, second = map(counters, results)
    assert (first["encoded"], first["EncodeNewImages.items"], first["rows.reference.ok"]) == (12, 12, 12)
    assert first["pairs"] == first["RankKeywords.items"] == second["pairs"] == counts["pairs"] > 0
    assert "AnnotateTargets.tasks" in first.keys() - second.keys()
    assert stages.index(("Encoding", 0, 12)) < stages.index(("Encoding", 12, 12)) < stages.index(("Annotating", 0, 12))
    assert not list((tmp_path / "out/work").glob("scratch/**/*.pickle"))


@pytest.mark.slow
def test_every_command_gives_the_same_as_on_a_cluster(tmp_path, monkeypatch):
    draw(tmp_path / "exemplars/red/0.png", "red", seed=99)
    options = settings(allow_private_hosts=True, exemplars=str(tmp_path / "exemplars"), workers=4)
    with ExitStack() as stack:
        site, *others = (stack.enter_context(Site(f"127.0.0.{number}")) for number in range(1, 6))
        rows = served(site, tmp_path, pictures(tmp_path, 16))
        for row, other in itertools.product(rows[:8], others):  # over more hosts than there are steps to hand it on
            other.pages[f"/{row['id']}"] = (302, {"Location": row["path"]}, b"")
            row["path"] = other.url(f"/{row['id']}")
        listed = write_csv(tmp_path / "list.csv", rows)
        run(listed, out=tmp_path / "local", settings=options)
        as_on_a_cluster(monkeypatch)
        assert crawl(listed, out=tmp_path / "out", settings=options).manifest["counts"]["rows"]["reference"] == {
            "ok": 16
        }
        assert run(listed, out=tmp_path / "out", settings=options).manifest["counts"]["requested"] == 0
        tag(tmp_path / "out", listed, out=tmp_path / "tagged", settings=options)
    assert_same_keywords(tmp_path / "out", tmp_path / "local")
    assert_same_keywords(tmp_path / "tagged", tmp_path / "local")


def test_a_pipeline_that_starts_again_repeats_no_step_and_no_finished_task(tmp_path, monkeypatch):
    """Flink and Dask run all again that led to a result which a dead worker held."""
    as_on_a_cluster(monkeypatch)
    annotated, perform, plan = [], AnnotateTargets.perform, Steps._plan

    def replayed(self, earlier, step):
        for task in (planned := plan(self, earlier, step)):
            self._perform(*task)
        assert plan(self, "0" * 32, step) == planned
        return planned

    monkeypatch.setattr(Steps, "_plan", replayed)
    monkeypatch.setattr(AnnotateTargets, "perform", lambda *given: annotated.append(given[1]) or perform(*given))
    reference = write_parquet(tmp_path / "reference.parquet", embeddings(600))
    assert run(reference, out=tmp_path / "out", settings=settings(workers=2)).manifest["counts"]["annotated"] == 600
    assert len(annotated) == len(set(annotated)) == 2


def test_a_step_on_a_worker_refuses_bad_input_in_one_line(tmp_path, monkeypatch):
    as_on_a_cluster(monkeypatch)
    listed = write_csv(tmp_path / "list.csv", pictures(tmp_path, 4), leave_out=["tags"])
    with pytest.raises(InputError, match=r"^\S+ has no tags or captions.*need none$"):
        run(listed, out=tmp_path / "out", settings=settings())


def test_a_job_that_another_has_written_is_never_unpickled(tmp_path):
    work, name = Work(str(tmp_path)), "0" * 32
    Mailbox(work).put("jobs", name, "theirs")
    with pytest.raises(RunError, match="was changed during the run"):
        Mailbox(work).get("jobs", name)
