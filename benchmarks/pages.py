"""Keyword search in scanned pages, and crops of photos. See docs/pages.md."""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import washington
from PIL import Image, ImageFilter
from rig.measure import TAGMINE
from rig.photos import DATA
from rig.printed_pages import DAMAGE, choose_keywords, words_in, write_pages
from scipy import sparse
from threadpoolctl import threadpool_limits

from tagmine.mining import reverse
from tagmine.mining.papers.reverse import WRITING_CUT
from tagmine.model.published import open_published
from tagmine.store.columns import images_of
from tagmine.store.images import Regions
from tagmine.store.shards import read_shard
from tagmine.store.snapshot import open_snapshot

SEED = 2027


def run(*command: object, **options: object) -> tuple[str, float]:
    """The output, and the processor seconds that it took."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def tagmine(out: Path, *arguments: object) -> tuple[list[dict], float]:
    _, seconds = run(TAGMINE, "run", *arguments, "--out", out, "--min-score", 0)
    return pq.read_table(out / "keyword_index").to_pylist(), seconds


def tesseract(page: Path, blur: float) -> tuple[str, float]:
    with tempfile.NamedTemporaryFile(suffix=".bmp") as file:
        Image.open(page).filter(ImageFilter.GaussianBlur(blur)).save(file.name)
        return run("tesseract", file.name, "-", "--dpi", 200, env={**os.environ, "OMP_THREAD_LIMIT": "1"})


def mean_precision(scores: np.ndarray, truth: np.ndarray) -> float:
    """Over the rows (keywords) that have a true page. Equal scores are ranked at random."""
    order = np.lexsort((np.random.default_rng(0).random(scores.shape), -scores))
    ranked = np.take_along_axis(truth, order, 1)[truth.any(1)]
    precisions = ranked.cumsum(1) / np.arange(1, truth.shape[1] + 1)
    return float(np.mean((precisions * ranked).sum(1) / ranked.sum(1)))


def counts(texts: list[str], keywords: list[str]) -> np.ndarray:
    return np.array([[words.count(keyword) for keyword in keywords] for words in map(words_in, texts)]).T


def score_table(index: list[dict], keywords: list[str], names: list[str]) -> np.ndarray:
    scores = np.zeros((len(keywords), len(names)))
    for row in index:
        scores[keywords.index(row["keyword"]), names.index(Path(row["uri"]).name)] = row["score"]
    return scores


def at_the_cut(scores: np.ndarray, truth: np.ndarray) -> str:
    kept = scores >= WRITING_CUT
    return f"precision {truth[kept].mean():.2f}, recall {kept[truth].mean():.2f}"


def printed(options: argparse.Namespace) -> None:
    for damage in options.damage:
        folder = options.work / f"{damage}-{options.pages}"
        texts = write_pages(folder, options.pages, DAMAGE[damage], SEED)
        names, keywords = list(texts), choose_keywords(list(texts.values()), 500, SEED)
        truth = counts(list(texts.values()), keywords) > 0
        (listed := folder.with_suffix(".txt")).write_text("\n".join(keywords))
        shutil.rmtree(out := folder.with_suffix(".out"), ignore_errors=True)
        index, seconds = tagmine(out, folder, "--encoder", "words", "--vocabulary", listed)
        scores = score_table(index, keywords, names)
        print(f"{damage} damage, {len(names)} pages, {len(keywords)} keywords")
        print(f"  tagmine: mAP {mean_precision(scores, truth):.3f}, {seconds / len(names):.2f} CPU s a page")
        print(f"  at the default cut: {at_the_cut(scores, truth)}")
        for low, high in pairwise([0.1, 0.3, 0.5, 0.7, 0.9, 1]):
            print(f"  scores from {low} to {high}: {truth[(scores > low) & (scores <= high)].mean():.2f} are true")
        short = keywords[::20]  # These have few rivals.
        (listed := folder.with_suffix(".short.txt")).write_text("\n".join(short))
        shutil.rmtree(apart := folder.with_suffix(".short"), ignore_errors=True)
        index, _ = tagmine(apart, folder, "--encoder", "words", "--vocabulary", listed)
        print(f"  a list of {len(short)}: {at_the_cut(score_table(index, short, names), truth[::20])}")
        if some := min(options.tesseract, len(names)):
            print(f"  first {some} pages, tagmine: mAP {mean_precision(scores[:, :some], truth[:, :some]):.3f}")
            for blur in 0, 1:  # A little blur helps it more on noisy pages than its other thresholding methods do.
                read = [tesseract(folder / name, blur) for name in names[:some]]
                quality = mean_precision(counts([text for text, _ in read], keywords), truth[:, :some])
                seconds = np.mean([seconds for _, seconds in read])
                print(f"  first {some} pages, Tesseract, blur {blur}: mAP {quality:.3f}, {seconds:.2f} CPU s a page")


def speed(options: argparse.Namespace) -> None:
    """Takes the word vectors and exemplars that `printed` left, and stops at the page that reaches --words."""
    for damage in options.damage:
        folder = options.work / f"{damage}-{options.pages}"
        job = open_published(open_snapshot(folder.with_suffix(".out")))
        words, table = job.context().words, read_shard(job.targets)
        table = table.slice(0, int(np.searchsorted(images_of(table, 1).regions.offsets, options.words)))
        pages, texts = images_of(table, 1), write_pages(folder, options.pages, DAMAGE[damage], SEED)
        truth = counts([texts[Path(uris[0]).name] for uris in table["uri"].to_pylist()], words.names) > 0
        regions, times = pages.regions, [time.process_time()]
        centres = reverse.train_centres(pages, len(pages))
        cluster, cosines = reverse.nearest_centres(regions.vectors, centres, reverse.NEAR_CENTRES)
        mass = np.bincount(cluster, (1 + cosines[:, 0]) / 2, len(centres))
        bars = reverse.bars(regions, cosines, mass)
        times.append(time.process_time())
        clusters = reverse.link_keywords(words, centres, mass)
        matches = reverse.verify(regions.vectors, cluster, words, clusters)
        ours = reverse.target_scores(reverse.against_rivals(matches, bars), regions, words)
        times.append(time.process_time())
        exhaustive = compare_all(words.exemplars, regions, bars)
        times.append(time.process_time())
        clustering, annotating, comparing = np.diff(times)
        print(f"{damage} damage, {len(regions.vectors):,} word images, {len(words.exemplars.vectors):,} exemplars")
        for name, scores, seconds in ("every pair", exhaustive, comparing), ("reverse", ours, annotating):
            print(f"  {name}: mAP {mean_precision(scores.toarray().T, truth):.3f}, {seconds:.2f} CPU s")
        print(f"  {comparing / annotating:.1f}x; making and filling {len(centres)} clusters took {clustering:.2f} s")
        print(f"  unverified: mAP {mean_precision(reverse.unverified_scores(pages, clusters).toarray().T, truth):.3f}")


def compare_all(exemplars: Regions, regions: Regions, bars: np.ndarray) -> sparse.csr_array:
    """One large matrix product a page, scored as reverse annotation scores."""
    pages = np.split(regions.vectors, regions.offsets[1:-1])
    shape = len(exemplars.offsets) - 1, exemplars.offsets[1], -1  # Every keyword has as many.
    chances = []
    for page, bar in zip(pages, np.split(bars, regions.offsets[1:-1]), strict=True):
        odds = reverse.WRITING.odds((exemplars.vectors @ page.T).reshape(shape).max(1))
        second, best = np.partition(odds, -2, axis=0)[-2:]
        rival = np.where(odds == best, second, best)
        chances.append((odds / (odds + reverse.WRITING.odds(bar) + rival)).max(1))
    return sparse.csr_array(np.array(chances))


def handwriting(options: argparse.Namespace) -> None:
    folder = options.work / ("washington-held-out" if options.held_out else "washington")
    keywords, searched = washington.write_task(DATA / "washington", folder, options.held_out)
    common = [folder / "words.csv", "--targets", folder / "pages.csv", "--vocabulary", folder / "keywords.txt"]
    for name, more, overlaps in ("given", ["--boxes", folder / "boxes.csv"], [0.99]), ("found", [], [0.5, 0.25]):
        shutil.rmtree(folder / name, ignore_errors=True)
        index, _ = tagmine(folder / name, *common, "--encoder", "words", *more)
        for overlap in overlaps:
            precisions = washington.word_precisions(index, keywords, searched, overlap)
            print(f"{name} boxes, overlap {overlap}: mAP {np.mean(precisions):.3f} over {len(precisions)} keywords")


def crops(options: argparse.Namespace) -> None:
    """A sample of Corel5k's reference, of which a third is held out."""
    header, *rows = (DATA / "corel5k/reference.csv").read_text().splitlines()
    rows = [row.replace("images/", f"{DATA}/corel5k/images/") for row in rows]
    rows = np.random.default_rng(SEED).permutation(rows)[: options.photos].tolist()
    (folder := options.work / "crops").mkdir(parents=True, exist_ok=True)
    (folder / "reference.csv").write_text("\n".join([header, *rows[len(rows) // 3 :]]))
    (folder / "truth.csv").write_text("\n".join([header, *rows[: len(rows) // 3]]))
    (folder / "targets.csv").write_text("\n".join(row.rpartition(",")[0] for row in [header, *rows[: len(rows) // 3]]))
    common = [folder / "reference.csv", "--targets", folder / "targets.csv"]
    for flag in "--no-crops", "--crops":
        for method in "reverse", "auto":
            out = folder / flag.strip("-")
            _, seconds = tagmine(
                out, *common, "--vocabulary", DATA / "corel5k/vocabulary.txt", "--method", method, flag
            )
            scores, _ = run(TAGMINE, "evaluate", out, "--truth", folder / "truth.csv", "--json")
            print(flag, method, f"{seconds:.0f} CPU s", " ".join(scores.split()))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (printed, speed, handwriting, crops)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts, help="speed needs printed to have run")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "tagmine-pages"))
    parser.add_argument("--pages", type=int, default=200)
    parser.add_argument("--damage", nargs="+", choices=DAMAGE, default=list(DAMAGE))
    parser.add_argument("--tesseract", type=int, default=10, metavar="PAGES", help="how many pages Tesseract reads")
    parser.add_argument("--words", type=int, default=100_000)
    parser.add_argument("--held-out", action="store_true", help="use Washington's training pages alone")
    parser.add_argument("--photos", type=int, default=600)
    chosen = parser.parse_args()
    with threadpool_limits(1):
        for name in chosen.parts:
            parts[name](chosen)
