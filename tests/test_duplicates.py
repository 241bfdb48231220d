"""`images/` names each copy's original, and no other picture."""

import io
import shutil

import numpy as np
import pyarrow as pa
import pytest
from jobs import embeddings, read, settings, write_csv, write_parquet
from matplotlib.cbook import get_sample_data
from PIL import Image, ImageEnhance

from tagmine.api import export, run
from tagmine.index.duplicates import LONG, Signer, originals
from tagmine.store import shards


def originals_in(out):
    rows = read(out, "images").to_pylist()
    return {(row["collection"], row["image_id"]): row["duplicate_of"] for row in rows if row["duplicate_of"]}


def test_scaled_and_recompressed_photos_name_the_largest_copy(tmp_path):
    photo = Image.open(io.BytesIO(get_sample_data("grace_hopper.jpg").read()))
    files = {
        "z-original.png": photo,
        "small.jpg": photo.resize((150, 176)),
        "brighter.webp": ImageEnhance.Brightness(photo).enhance(1.2).resize((400, 469)),
        "face.jpg": photo.crop((150, 100, 380, 340)),
        "collar.jpg": photo.crop((100, 300, 400, 600)),
        "red.png": Image.new("RGB", (64, 64), "red"),
        "blue.png": Image.new("RGB", (64, 64), "blue"),
    }
    for name, picture in files.items():
        picture.save(tmp_path / name, quality=40)
    shutil.copy(tmp_path / "face.jpg", tmp_path / "face2.jpg")
    rows = [{"id": name.split(".")[0], "path": name, "tags": "a;b"} for name in (*files, "face2.jpg", "gone.jpg")]
    listed, out = write_csv(tmp_path / "list.csv", rows), tmp_path / "out"
    wanted = {"small": "z-original", "brighter": "z-original", "face2": "face"}
    for _ in range(2):  # the second run recalls them
        manifest = run(listed, out=out, settings=settings(min_score=0)).manifest
        assert (originals_in(out), manifest["counts"]["duplicates"]) == (
            {("reference", k): v for k, v in wanted.items()},
            3,
        )
    assert "Finding duplicates" not in manifest["timings"]
    export(out, to=tmp_path / "distinct", format="files", dedupe=True)
    assert sum(path.suffix in (".jpg", ".png", ".webp") for path in (tmp_path / "distinct").rglob("*")) == 5

    run(listed, targets=write_csv(tmp_path / "targets.csv", rows[1:4]), out=out, settings=settings())
    assert {name: to for (own, name), to in originals_in(out).items() if own == "targets"} == {"small": "brighter"}


@pytest.mark.parametrize("scale", [1, 1 / 512])
def test_embeddings(tmp_path, monkeypatch, scale):
    monkeypatch.setattr(shards, "SCALE", scale)
    table = embeddings(2000, dimensions=64)
    vectors = np.array(table["embedding"].to_pylist()[:100], np.float32)
    vectors = 3 * (vectors + np.random.default_rng(5).normal(0, 0.04, vectors.shape).astype(np.float32))
    copies = table.slice(0, 100).set_column(0, "id", [[f"z{number}" for number in range(100)]])
    copies = copies.set_column(1, "embedding", pa.FixedSizeListArray.from_arrays(vectors.ravel(), 64))
    listed = write_parquet(tmp_path / "list.parquet", pa.concat_tables([table, copies]))
    run(listed, out=tmp_path / "out", settings=settings(method="vote"))
    assert originals_in(tmp_path / "out") == {("reference", f"z{number}"): f"e{number}" for number in range(100)}


def test_a_chain_of_near_duplicates_does_not_join_its_ends():
    angles, signer = np.radians(np.arange(0, 90, 5)), Signer.within(np.cos(np.radians(12)), np.zeros(2))
    found = originals(signer.sign(np.column_stack([np.cos(angles), np.sin(angles)]), LONG), np.zeros(18), signer.share)
    assert np.array_equal(found[found], found)
    assert 0 < np.degrees(angles - angles[found]).max() <= 20
