import io
import json
import os
import pickle
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from input_rows import LOOPBACK, pick, read, write
from pyarrow.fs import LocalFileSystem, SubTreeFileSystem

from tagmine.sources.formats import image_folders, parquet
from tagmine.sources.inputs import find_parts, read_part
from tagmine.sources.inspection import inspect
from tagmine.sources.settings import ReadSettings
from tagmine.store import files
from tagmine.store.errors import InputError

A, B, C = (f"http://photos.test/{name}.jpg" for name in "abc")


def parts(location):
    return find_parts(str(location), ReadSettings())


def write_parquet(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)
    return path


def test_a_folder_of_images_has_only_the_words_of_its_sidecars(tmp_path):
    for name in (
        "cats/a.JPG",
        "cats/b\\.png",
        "c.heic",
        ".d.jpg",
        ".cache/e.jpg",
        "notes.txt",
        "list.csv",
        "Thumbs.db",
    ):
        write(tmp_path / name, "x")
    write(tmp_path / "cats/a.txt", "\ufeffA cat\r\n")
    write(tmp_path / "c.json", json.dumps({"tags": ["Sky"], "path": "elsewhere.jpg", "url": A}))
    assert pick(read(tmp_path), "uri", "tags", "caption") == [
        (f"{tmp_path}/c.heic", ["sky"], None),
        (f"{tmp_path}/cats/a.JPG", [], "A cat"),
        (f"{tmp_path}/cats/b\\.png", [], None),
    ]
    assert pick(read(tmp_path / "**/*.JPG"), "uri") == pick(read(tmp_path / "cats/a.JPG"), "uri")


def test_output_among_the_input_is_skipped(tmp_path):
    write(tmp_path / "outside.csv", f"url\n{A}")
    for name in ("work/tagmine.json", "report/a.jpg", "work/rows.csv"):
        write(tmp_path / "out" / name, f"url\n{B}")
    assert pick(read(tmp_path), "uri") == pick(read(tmp_path / "**/*.csv"), "uri") == [A]


def test_a_new_image_leaves_other_parts_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(image_folders, "_IMAGES_A_PART", 8)
    for number in range(200):
        write(tmp_path / f"{number}.jpg", "x")
    before = parts(tmp_path)
    assert pickle.loads(pickle.dumps(before)) == before == parts(tmp_path)
    write(tmp_path / "100a.jpg", "x")
    assert len(set(before) - set(parts(tmp_path))) <= 1 < len(before)
    assert len(read(tmp_path)) == 201


@pytest.mark.parametrize(("location", "changed"), [("list.csv", "list.csv"), ("photos", "photos/a.txt")])
def test_a_stamp_follows_the_content(tmp_path, location, changed):
    write(tmp_path / "photos/a.jpg", "x")
    write(tmp_path / changed, f"url\n{A}")
    (before,) = parts(tmp_path / location)
    os.utime(write(tmp_path / changed, f"url\n{B}"), (1, 1))
    assert parts(tmp_path / location)[0].stamp != before.stamp


def test_shards_in_a_folder_or_a_glob_agree_on_their_tags(tmp_path):
    folder = tmp_path / "lists [2020]"
    write(folder / "license_plates.csv", f"url,tags\n{A},cat;dog\n")
    write(folder / "more/part-1.csv", f"tags,url\npolar bear,{B}\n")
    write(folder / "more/part-2.csv", "")
    for name in ("_SUCCESS", "README.txt", ".part-0.csv.crc"):
        write(folder / name, "notes")
    for location in (folder, folder / "**/*.csv", folder / "*"):
        assert pick(read(location), "uri", "tags") == [(A, ["cat", "dog"]), (B, ["polar bear"])]
    assert pick(read(folder / "*.csv"), "uri") == [A]


@pytest.mark.parametrize(("name", "message"), [("x.csv", "does not exist"), ("*.csv", "matches no"), ("", "holds no")])
def test_nothing_to_read(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)


def test_parquet_types(tmp_path):
    columns = {
        "ID": [49514337848123.0, None],
        "URL": pa.array([A, B]).dictionary_encode(),
        "labels": pa.array([["Cat", None], None], pa.large_list(pa.large_string())),
        "captions": [["one", "two"], []],
        "embedding": pa.array([[1, 2], [3, 4]], pa.list_(pa.float64())),
        "height": [1, 2],
        "note": pa.array(["a", None], pa.string_view()),
    }
    rows = read(write_parquet(tmp_path / "rows", columns))
    assert pick(rows, "id", "uri", "tags", "caption", "embedding", "input_height") == [
        ("49514337848123", A, ["cat"], "one\ntwo", [1, 2], 1),
        (None, B, [], None, [3, 4], 2),
    ]


def test_a_big_parquet_file_is_shared_out_in_bounded_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "PART_BYTES", 100_000)
    monkeypatch.setattr(parquet, "BATCH_BYTES", 10_000)
    vectors = pa.FixedSizeListArray.from_arrays(np.zeros(64_000, np.float32), 64)
    path = write_parquet(tmp_path / "rows.parquet", {"id": range(1000), "embedding": vectors}, row_group_size=200)
    assert len(parts(path)) == 3
    assert max(batch.nbytes for batch in read_part(parts(path)[0], ReadSettings(), LOOPBACK)) < 20_000
    assert pick(read(path), "id") == list(map(str, range(1000)))


@pytest.mark.parametrize("layout", ["parquet", "webdataset", "files", "tar alone"])
def test_img2dataset(tmp_path, layout):
    table = {"key": ["000", "001", "002"], "url": [A, B, C], "caption": ["a cat", "a dog", "a fox"]}
    table["status"] = ["success", "failed_to_download", "success"]
    members = {}
    for row in pa.table(table).take([2, 0]).to_pylist():
        key = row["key"]
        members |= {f"{key}.jpg": key, f"{key}.txt": row["caption"], f"{key}.json": json.dumps(row)}
    if layout != "tar alone":
        write_parquet(
            tmp_path / "00000.parquet", table | ({"jpg": [b"000", None, b"002"]} if layout == "parquet" else {})
        )
    write(tmp_path / "00000_stats.json", '{"count": 3}')
    if layout == "files":
        for name, content in members.items():
            write(tmp_path / "00000" / name, content)
    elif layout != "parquet":
        with tarfile.open(tmp_path / "00000.tar", "w") as tar:
            for name, content in members.items():
                member = tarfile.TarInfo(name)
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content.encode()))
    expected = [("000", A, "a cat", b"000", None, "success"), ("002", C, "a fox", b"002", None, "success")]
    expected += [] if layout == "tar alone" else [("001", B, "a dog", None, None, "failed_to_download")]
    assert sorted(pick(read(tmp_path), "id", "uri", "caption", "data", "status", "input_status")) == sorted(expected)


def test_clip_retrieval_pairs_files_by_number(tmp_path):
    (tmp_path / "img_emb").mkdir()
    for number in (2, 10):
        np.save(tmp_path / f"img_emb/img_emb_{number}.npy", np.full((2, 3), number, np.float16))
        columns = {"image_path": [f"{number}a.jpg", f"{number}b.jpg"], "caption": [str(number)] * 2}
        write_parquet(tmp_path / f"metadata/metadata_{number:02}.parquet", columns)
    assert pick(read(tmp_path), "uri", "caption", "embedding") == [
        (f"{tmp_path}/{number}{letter}.jpg", str(number), [number] * 3) for number in (2, 10) for letter in "ab"
    ]
    np.save(tmp_path / "img_emb/img_emb_2.npy", np.zeros((1, 3), np.float16))
    with pytest.raises(InputError, match="one vector for each"):
        read(tmp_path)
    (tmp_path / "img_emb/img_emb_2.npy").unlink()
    with pytest.raises(InputError, match=r"metadata_02\.parquet has no partner"):
        read(tmp_path)


def test_locations_on_an_object_store(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_object_store", lambda _: SubTreeFileSystem(str(tmp_path), LocalFileSystem()))
    write(tmp_path / "bucket/lists/a.csv", "path\n../photos/a b.jpg\n")
    write(tmp_path / "bucket/pages/a.html", "<img src='../photos/a%20b.jpg'>")
    write(tmp_path / "bucket/photos/a b.jpg", "x")
    for location in ("lists/a.csv", "lists/", "*/*.csv", "photos", "pages"):
        assert pick(read("s3://bucket/" + location), "uri") == ["s3://bucket/photos/a b.jpg"]


def test_inspection(tmp_path):
    path = write(tmp_path / "list.csv", f"URL,labels,width\n{A},cat;dog,1\n{B},cat,2\n,,3\n")
    found = inspect(str(path), ReadSettings())
    assert (found.format, found.columns, found.other_columns) == (
        "csv",
        {"uri": "URL", "tags": "labels"},
        ["input_width"],
    )
    assert (found.rows, found.tagged, found.statuses) == (3, 2, {"no_url": 1})
    assert found.commonest_tags == [("cat", 2), ("dog", 1)]
    assert pick(found.samples, "uri") == [A, B, None]


def test_links_to_folders_are_followed_but_never_in_a_circle(tmp_path):
    for name in ("photos/2020/a.jpg", "photos/2021/b.jpg", "elsewhere/c.jpg"):
        write(tmp_path / name, "x")
    links = {"2020/again": "photos", "2021/again": "photos/2021", "up": ".", "more": "elsewhere", "broken": "gone"}
    for link, target in links.items():
        (tmp_path / "photos" / link).symlink_to(tmp_path / target)
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "photos")
    found = [uri.removeprefix(f"{tmp_path}/photos/") for uri in pick(read(tmp_path / "photos"), "uri")]
    assert found == ["2020/a.jpg", "2021/b.jpg", "more/c.jpg"]


def test_inspect_tells_of_a_path_that_leads_nowhere(tmp_path):
    write(tmp_path / "a.jpg", "x")
    samples = inspect(str(write(tmp_path / "list.csv", f"path,tags\na.jpg,x\nb.jpg,x\n{A},x")), ReadSettings()).samples
    assert pick(samples, "status") == [None, "not_found", None]
