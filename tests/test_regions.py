"""The regions encoder, its L1 distance, and the tables that are computed from them."""

import io
import itertools
from dataclasses import replace

import numpy as np
import pytest
from mining_job import prepare
from PIL import Image
from shared_data import data

from tagmine.evaluation.original_blobs import original_cmrm
from tagmine.evaluation.reproduce import reproduce
from tagmine.evaluation.scenes import draw_scene, write_scenes
from tagmine.features.encoders.regions import RegionEncoder
from tagmine.mining.neighbours import InMemory
from tagmine.mining.papers.blobs import count_blobs
from tagmine.mining.papers.relations import relate
from tagmine.store.errors import InputError


def png(size, colour):
    Image.new("RGB", size, colour).save(stream := io.BytesIO(), "PNG")
    return stream.getvalue()


@pytest.mark.filterwarnings("error")
def test_every_image_has_one_to_ten_regions_of_36_values_that_depend_on_it_alone():
    files = [draw_scene(0).jpeg, png((1, 1), "black"), png((900, 3), "white"), draw_scene(1).jpeg]
    encoded, alone = RegionEncoder().encode(files), RegionEncoder().encode(files[3:])
    assert set(np.diff(encoded.regions.offsets)) <= set(range(1, 11))
    assert encoded.regions.vectors.shape[1] == 36 and np.isfinite(encoded.regions.vectors).all()
    np.testing.assert_array_equal(encoded.regions.take(np.array([3])).vectors, alone.regions.vectors)
    assert RegionEncoder().encode([]).vectors.shape == (0, encoded.vectors.shape[1])


def test_neighbours_and_blobs_go_by_the_regions():
    encoded = RegionEncoder().encode([draw_scene(seed).jpeg for seed in range(7)])
    images = replace(prepare(encoded.vectors, [["a"]] * 7)[0].reference.images, regions=encoded.regions)
    regions = [encoded.regions.vectors[start:end] for start, end in itertools.pairwise(encoded.regions.offsets)]
    matched = np.array([[np.abs(m[:, None] - n).sum(2).min(1).mean() for n in regions] for m in regions])
    near = relate(InMemory(images), images, 3)
    np.testing.assert_allclose(near.distances, np.sort(matched + 0.3 * matched.T)[:, 1:4], rtol=1e-5)
    centres = regions[0]
    nearest = [np.linalg.norm(own[:, None] - centres, axis=2).argmin(1) for own in regions]
    expected = [np.bincount(blobs, minlength=len(centres)) for blobs in nearest]
    np.testing.assert_array_equal(count_blobs(images, centres).toarray(), expected)


def test_cmrm_on_the_original_blobs_is_near_the_published_figures():
    quality = original_cmrm(*(str(data(f"corel5k/blobs/Corel5k-{part}-sparse.arff")) for part in ("train", "test")))
    assert quality.f1 == pytest.approx(0.09, abs=0.01) and quality.n_plus == pytest.approx(66, abs=10)


def test_reproduce_fills_six_tables(tmp_path):
    with pytest.raises(InputError, match=r"reference\.csv"):
        reproduce(str(tmp_path))
    write_scenes(tmp_path, 40, 10)
    (tmp_path / "vocabulary.txt").write_text("\n".join({word for seed in range(40) for word in draw_scene(seed).truth}))
    *tables, check = reproduce(str(tmp_path))
    assert [len(table.rows) for table in tables] == [5, 5, 5, 5, 6, 5]
    assert tables[5].rows[-1][5:] == ["23.2", "28.1", "25.4", "136"]
    assert all(float(row[3]) > 20 for table in tables for row in table.rows if "WNC" not in row[0])
    assert "does not exist" in check.note
