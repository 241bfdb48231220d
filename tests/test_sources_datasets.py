import io
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from input_rows import pick, read, write
from jobs import read as read_table
from PIL import Image

from tagmine.pipelines.crawl import crawl
from tagmine.pipelines.lifecycle import find_inputs
from tagmine.pipelines.settings import Settings
from tagmine.sources import text_files
from tagmine.sources.datasets.joins import WordsById
from tagmine.sources.formats.json_stream import JsonStream
from tagmine.sources.inputs import find_parts, read_part
from tagmine.sources.settings import ReadSettings
from tagmine.store.errors import InputError

A, B, C = (f"http://photos.test/{name}.jpg" for name in "abc")


def rows_of(location, root, *names, **options):
    """Each row's URI, from the root if it is a file, and the named columns."""
    return [
        (row["uri"] and row["uri"].removeprefix(f"{root}/"), *map(row.get, names)) for row in read(location, **options)
    ]


def lay_out(root, contents):
    for name, content in contents.items():
        write(root / name, content if isinstance(content, str | bytes) else json.dumps(content))


def write_parquet(path, columns, features=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    metadata = features and {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.table(columns, metadata=metadata), path)
    return path


def coco(annotations, **more):
    images = [{"id": n, "license": 4, "file_name": f"{n}.jpg", "coco_url": url} for n, url in ((1, A), (2, B))]
    head = {"info": {"url": "http://cocodataset.org"}, "licenses": [{"id": 4, "name": "CC BY", "url": C}]}
    return head | {"images": images, "annotations": annotations} | more


CAPTIONS = coco([{"image_id": n, "caption": text} for n, text in ((1, "A dog."), (2, "A sea."), (1, "It runs."))])
INSTANCES = coco(
    [{"image_id": 1, "category_id": n, "segmentation": [[0.5, 1e-3] * 20]} for n in (18, 88, 18)],
    categories=[{"id": 18, "name": "dog", "supercategory": "animal"}, {"id": 88, "name": "teddy bear"}],
)


@pytest.mark.parametrize("pictures", ["val2017", "images/val2017", "val2017/val2017", "images", "annotations"])
def test_coco(tmp_path, pictures):
    annotations = {"captions": CAPTIONS, "instances": INSTANCES, "person_keypoints": coco([], categories=[])}
    lay_out(tmp_path, {f"annotations/{task}_val2017.json": content for task, content in annotations.items()})
    lay_out(tmp_path, {f"{pictures}/1.jpg": "x", f"{pictures}/7.jpg": "x", "test2017/9.jpg": "x"})
    first, names = f"{pictures}/1.jpg", ("id", "tags", "caption", "licence")
    named = [(first, "1", ["dog", "teddy bear"], "A dog.\nIt runs.", "CC BY"), (B, "2", [], "A sea.", "CC BY")]
    others = [(name, None, [], None, None) for name in (f"{pictures}/7.jpg", "test2017/9.jpg")]
    assert rows_of(tmp_path, tmp_path, *names) == named + others
    assert rows_of(tmp_path / "annotations/*.json", tmp_path, *names) == named
    assert rows_of(tmp_path / "annotations/captions_val2017.json", tmp_path, "tags", "caption") == [
        (first, [], "A dog.\nIt runs."),
        (B, [], "A sea."),
    ]


def test_a_coco_split_that_was_not_unpacked_is_not_fetched(tmp_path):
    train = CAPTIONS | {"images": [{"id": 5, "file_name": "5.jpg", "coco_url": A}], "annotations": []}
    lay_out(tmp_path, {"annotations/captions_val2017.json": CAPTIONS, "annotations/captions_train2017.json": train})
    assert pick(read(tmp_path), "id") == ["5", "1", "2"]
    lay_out(tmp_path, {"val2017/1.jpg": "x"})
    assert pick(read(tmp_path), "id") == ["1", "2"]
    assert find_parts(str(tmp_path), ReadSettings())[0].passed_over == {".json": 1}


def test_coco_is_streamed_in_any_order_of_its_lists(tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "BLOCK", 1500)
    monkeypatch.setattr("tagmine.sources.formats.json_files.LARGEST_OBJECT", 2000)
    backwards = dict(reversed((INSTANCES | {"annotations": INSTANCES["annotations"] * 50}).items()))
    path = write(tmp_path / "any name.json", json.dumps(backwards, indent=1))
    assert pick(read(path), "uri", "tags", "licence") == [(A, ["dog", "teddy bear"], "CC BY"), (B, [], "CC BY")]
    with pytest.raises(InputError, match="not valid JSON"):
        read(write(path, json.dumps(backwards)[:-30]))


def test_a_json_stream_gives_the_same_at_any_size_of_block():
    document = {"n": 12345.5e-7, "a": [1234567, {"b": "}]"}, -1e-5, None], "info": {"c": [1]}, "d": [], "e": ["x"] * 9}
    text = json.dumps(document)
    for block in range(12, len(text)):
        found = {}
        for key, items in JsonStream("", io.StringIO(text), block).lists_of_object():
            found.setdefault(key, []).extend(items)
        assert found == {key: document[key] for key in "ade"}


def test_a_picture_that_arrives_later_changes_the_stamp(tmp_path):
    path = write(tmp_path / "annotations/captions_val2017.json", json.dumps(CAPTIONS))
    write(tmp_path / "val2017/1.jpg", "x")
    before = find_parts(str(path), ReadSettings())
    write(tmp_path / "val2017/2.jpg", "x")
    assert find_parts(str(path), ReadSettings())[0].stamp != before[0].stamp


def test_a_data_set_from_the_web_opens_only_its_own_pictures(tmp_path):
    for name in ("set/val2017/1.jpg", "set/private/2.jpg"):
        Image.new("RGB", (40, 40)).save(write(tmp_path / name, ""))
    images = [{"id": 1, "file_name": "1.jpg"}, {"id": 2, "file_name": "../private/2.jpg"}]
    images.append({"id": 3, "file_name": "../private/2.jpg", "coco_url": "http://127.0.0.1:9/3.jpg"})
    path = write(tmp_path / "set/annotations/captions_val2017.json", json.dumps(CAPTIONS | {"images": images}))
    crawl(path, out=tmp_path / "out")
    statuses = {row["image_id"]: row["status"] for row in read_table(tmp_path / "out", "images").to_pylist()}
    assert (statuses["1"], statuses["2"], statuses["3"] == "ok") == ("ok", "outside_folder", False)


def test_splits_that_each_count_from_zero_keep_their_ids_apart(tmp_path):
    for split in ("train", "valid"):
        lists = {"categories": [{"id": 1, "name": split}], "images": [{"id": 0, "file_name": "a.jpg"}]}
        lists["annotations"] = [{"image_id": 0, "category_id": 1}]
        lay_out(tmp_path / split, {"_annotations.coco.json": lists, "a.jpg": "x"})
    expected = [(f"{split}/a.jpg", f"{split}/0", [split]) for split in ("train", "valid")]
    assert rows_of(tmp_path, tmp_path, "id", "tags") == expected
    assert ids_of(tmp_path / "train", tmp_path / "valid") == {"reference": ["reference/0"], "targets": ["0"]}


def test_karpathys_splits(tmp_path):
    sentences = [{"raw": "A dog.", "tokens": ["a", "dog"]}, {"raw": "It runs.", "tokens": []}]
    images = [
        {
            "filepath": "val2014",
            "sentids": [0],
            "filename": f"{n}.jpg",
            "sentences": sentences,
            "cocoid": n,
            "split": "test",
        }
        for n in (5, 6)
    ]
    lay_out(tmp_path, {"karpathy/dataset_coco.json": {"images": images, "dataset": "coco"}, "val2014/5.jpg": "x"})
    assert rows_of(tmp_path, tmp_path, "id", "caption", "split") == [
        ("val2014/5.jpg", "5", "A dog.\nIt runs.", "test"),
        ("http://images.cocodataset.org/val2014/6.jpg", "6", "A dog.\nIt runs.", "test"),
    ]


TOKENS = '1_ab.jpg#0\tA dog , "Rex" .\n2.jpg#0\tA sea .\n1_ab.jpg#1\tIt runs .\n'


@pytest.mark.parametrize(
    ("name", "text", "pictures"),
    [
        ("token.txt", TOKENS, ""),
        ("Flickr8k_text/Flickr8k.token.txt", TOKENS.replace("2.jpg", "2.jpg.1"), "Flickr8k_Dataset/Flicker8k_Dataset/"),
        ("flickr30k/results_20130124.token", TOKENS, "flickr30k-images/"),
        ("captions.txt", 'image,caption\n1_ab.jpg,"A dog , ""Rex"" ."\n1_ab.jpg,It runs .\n2.jpg,A sea .\n', "Images/"),
        (
            "flickr30k_images/results.csv",
            "image_name| comment_number| comment\n"
            '1_ab.jpg| 0| A dog , "Rex" .\n1_ab.jpg| 1   It runs .\n2.jpg| 0| A sea .',
            "flickr30k_images/flickr30k_images/",
        ),
    ],
)
def test_flickr8k_and_flickr30k(tmp_path, name, text, pictures):
    lay_out(tmp_path, {name: text, f"{pictures}1_ab.jpg": "x", f"{pictures}2.jpg": "x", "readme.txt": "Photos"})
    if "8k" in name:
        lay_out(
            tmp_path / "Flickr8k_text",
            {"Flickr8k.lemma.token.txt": "2.jpg#0\tlemma", "Flickr_8k.testImages.txt": "2.jpg"},
        )
    expected = [(f"{pictures}1_ab.jpg", "1_ab", 'A dog , "Rex" .\nIt runs .'), (f"{pictures}2.jpg", "2", "A sea .")]
    for location in (tmp_path, tmp_path / name):
        assert rows_of(location, tmp_path, "id", "caption") == expected


def test_a_broken_line_of_captions_is_a_row_of_its_own(tmp_path):
    rows = read(write(tmp_path / "token.txt", TOKENS + "no name\n"))
    assert pick(rows, "id", "status") == [(None, "malformed_row"), ("1_ab", None), ("2", None)]


OPEN_IMAGES = (
    "ImageID,Subset,OriginalURL,OriginalLandingURL,License,Author,Title,Thumbnail300KURL\n"
    f"0a,validation,{C},{C},CC BY,Ann,IMG_1,{A}\n0b,validation,{B},{C},CC BY,Bo,,\n0c,validation,{C},{C},CC BY,Cy,,\n"
)
LABELS = (
    "ImageID,Source,LabelName,Confidence\n0b,verification,/m/02,1.0\n0a,verification,/m/01,1\n"
    "0a,verification,/m/02,0\n0b,machine,/m/01,0.7\n0b,machine,/m/09,1\n0c,verification,/m/01,0.0\n"
)


@pytest.mark.parametrize(
    "names",
    [
        (
            "validation-images-with-rotation.csv",
            "oidv7-val-annotations-human-imagelabels.csv",
            "oidv7-class-descriptions.csv",
            "validation",
        ),
        ("validation/images.csv", "validation/annotations-human.csv", "class-descriptions.csv", "validation"),
        (
            "validation/metadata/image_ids.csv",
            "validation/labels/classifications.csv",
            "validation/metadata/classes.csv",
            "validation/data",
        ),
    ],
)
def test_open_images(tmp_path, names):
    classes = "LabelName,DisplayName\n" * ("v7" in names[2]) + '/m/01,Polar bear\n/m/02,"Sea, open"\n'
    lay_out(tmp_path, dict(zip(names, [OPEN_IMAGES, LABELS, classes], strict=False)) | {f"{names[3]}/0c.jpg": "x"})
    for location in (tmp_path, tmp_path / names[0], tmp_path / names[1]):
        assert rows_of(location, tmp_path, "id", "tags", "owner", "licence", "caption") == [
            (A, "0a", ["polar bear"], "Ann", "CC BY", None),
            (B, "0b", ["sea, open", "polar bear"], "Bo", "CC BY", None),
            (f"{names[3]}/0c.jpg", "0c", [], "Cy", "CC BY", None),
        ]


def test_open_images_with_files_missing_or_to_spare(tmp_path):
    labels = write(tmp_path / "test-annotations-bbox.csv", LABELS)
    with pytest.raises(InputError, match=r"need class-descriptions\.csv"):
        read(labels)
    lay_out(
        tmp_path, {"class-descriptions-boxable.csv": "/m/01,Cat\n", "train-images.csv": OPEN_IMAGES.replace("0a", "1a")}
    )
    assert pick(read(labels, need_images=False), "id", "tags") == [("0b", ["cat"]), ("0a", ["cat"]), ("0c", [])]
    assert pick(read(tmp_path / "train-images.csv"), "id", "tags") == [("1a", []), ("0b", []), ("0c", [])]
    write(tmp_path / "train-images-boxable.csv", OPEN_IMAGES)
    assert sorted(pick(read(tmp_path), "id")) == ["0a", "0b", "0c", "1a"]


@pytest.mark.parametrize("suffix", ["tsv000", "csv000"])
def test_unsplash(tmp_path, suffix):
    photos = "photo_id\tphoto_url\tphoto_image_url\tphoto_description\tphotographer_username\tai_description\n"
    photos += f'a\t{C}\t{A}\t"My ""best""\nshot"\tann\ta bear\nb\t{C}\t{B}\t\tbo\t\n'
    keywords = "photo_id\tkeyword\tai_service_1_confidence\tai_service_2_confidence\tsuggested_by_user\n"
    keywords += "a\tpolar bear\t97.5\t\tf\nb\tsea\t\t\tt\na\tcow\t22.1\t30\tf\na\tice\t22.1\t\tt\n"
    others = {"conversions": "keyword\tphoto_id\ncat\ta\n", "colors": "photo_id\tkeyword\na\tred\n"}
    lay_out(
        tmp_path,
        {f"{name}.{suffix}": text for name, text in (others | {"photos": photos, "keywords": keywords}).items()},
    )
    for location in (tmp_path, tmp_path / f"photos.{suffix}", tmp_path / f"keywords.{suffix}"):
        assert pick(read(location), "id", "uri", "tags", "caption", "owner", "page_url") == [
            ("a", A, ["polar bear", "ice"], 'My "best"\nshot\na bear', "ann", C),
            ("b", B, ["sea"], None, "bo", C),
        ]


@pytest.mark.parametrize("shared", [0, 100])
def test_words_are_joined_to_their_ids_across_blocks(monkeypatch, shared):
    monkeypatch.setattr("tagmine.sources.datasets.joins._MOST_SHARED", shared)
    rng = random.Random(0)
    pairs = [(str(rng.randrange(60)), rng.choice([*"abcdefgh", None])) for _ in range(400)]
    joined = WordsById()
    for start in range(0, 450, 50):
        joined.add(*(pa.array([pair[side] for pair in pairs[start : start + 50]], pa.string()) for side in (0, 1)))
    ids = [None, *map(str, range(70))]
    expected = [list(dict.fromkeys(word for own, word in pairs if own == id and word)) for id in ids]
    assert joined.look_up(pa.array(ids)).to_pylist() == expected


CLASSES = {"_type": "ClassLabel", "names": ["cat", "polar_bear", "tench, Tinca tinca"]}
PICTURES = [{"bytes": b"x", "path": "0.jpg"}, {"bytes": b"y", "path": None}, {"bytes": None, "path": "in/2.jpg"}]
ONE_EACH = [["cat"], ["tench", "tinca tinca"], []]
SEVERAL = [["polar bear", "cat"], [], ["cat"]]


@pytest.mark.parametrize(
    ("name", "values", "feature", "tags"),
    [
        ("label", [0, 2, -1], CLASSES, ONE_EACH),
        ("fine_label", [0, 2, None], CLASSES, ONE_EACH),
        ("label", [0, 1, -1], {"_type": "Value", "dtype": "int64"}, [["0"], ["1"], []]),
        ("labels", [[1, 0], None, [0, -1]], {"_type": "List", "feature": CLASSES}, SEVERAL),
        ("labels", [[1, 0], [], [0]], [CLASSES], SEVERAL),
        (
            "objects",
            [{"category": [1, 0], "area": [5, 5]}, None, {"category": [0], "area": [1]}],
            {"_type": "Sequence", "feature": {"category": CLASSES, "area": {"_type": "Value"}}},
            SEVERAL,
        ),
        ("objects", [[{"category": 1}, {"category": 0}], [], [{"category": 0}]], [{"category": CLASSES}], SEVERAL),
    ],
)
def test_hugging_face_parquet(tmp_path, name, values, feature, tags):
    path = write_parquet(tmp_path / "a.parquet", {"pixel_values": PICTURES, name: values}, {name: feature})
    assert rows_of(path, tmp_path, "data", "tags", "status") == list(
        zip([None, None, "in/2.jpg"], [b"x", b"y", None], tags, [None] * 3, strict=True)
    )


@pytest.mark.parametrize(
    "captions",
    [
        {"caption": [["one", None, "two"]]},
        {"sentences": [[{"raw": "one", "tokens": ["x"]}, {"raw": "two", "tokens": ["y"]}]]},
        {"sentences": [{"raw": ["one", "two"], "sentid": [1, 2]}]},
        {"caption_0": ["one"], "caption_1": ["two"]},
    ],
)
def test_a_hugging_face_repository(tmp_path, captions):
    for split in ("test", "train"):
        write_parquet(tmp_path / f"data/{split}-00000-of-00001.parquet", {"img": PICTURES[:1], **captions})
    lay_out(tmp_path, {"README.md": "Photos", "dataset_infos.json": {"default": {}}, "banner.png": "x"})
    assert pick(read(tmp_path), "data", "caption") == [(b"x", "one\ntwo")] * 2


def test_an_option_chooses_among_columns_of_images(tmp_path):
    path = write_parquet(tmp_path / "a.parquet", {"mask": PICTURES[:1], "image": PICTURES[1:2]})
    assert pick(read(path), "data") + pick(read(path, url_column="mask"), "data") == [b"y", b"x"]


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
@pytest.mark.parametrize("splits", [[""], ["test/", "train/"]])
def test_hugging_face_image_folders(tmp_path, suffix, splits):
    columns = {
        "file_name": ["0.jpg", "in/1.jpg"],
        "text": ["a dog", "a sea"],
        "label": ["polar bear", "sea"],
        "url": [A, B],
    }
    expected = []
    for split in splits:
        lay_out(tmp_path / split, dict.fromkeys(["0.jpg", "in/1.jpg", "2.jpg"], "x"))
        path, records = tmp_path / f"{split}metadata.{suffix}", pa.table(columns).to_pylist()
        if suffix == "parquet":
            write_parquet(path, columns)
        else:
            lines = (
                map(json.dumps, records) if suffix == "jsonl" else map(",".join, [columns, *map(dict.values, records)])
            )
            write(path, "\n".join(lines))
        named = [(f"{split}0.jpg", "a dog", ["polar bear"]), (f"{split}in/1.jpg", "a sea", ["sea"])]
        assert rows_of(path, tmp_path, "caption", "tags") == named
        expected += [*named, (f"{split}2.jpg", None, [])]
    assert rows_of(tmp_path, tmp_path, "caption", "tags") == expected


@pytest.mark.parametrize(
    "text", ["file_name,width\na.jpg,5\n", "SourceFile,FileName,Title\n./a.jpg,a.jpg,T\n", "x\0" * 9]
)
def test_other_metadata_leaves_a_folder_of_photos_as_it_is(tmp_path, text):
    lay_out(tmp_path, {"a.jpg": "x", "a.txt": "A cat on a mat", "metadata.csv": text, "results.txt": text})
    assert pick(read(tmp_path), "caption") == ["A cat on a mat"]


@pytest.mark.parametrize(
    ("text", "tags", "caption"),
    [
        ('SourceFile,Keywords\nin/a.jpg,"beach, polar bear"\n', ["beach", "polar bear"], None),
        ("SourceFile,FileName,Subject,ImageDescription\n./in/a.jpg,a.jpg,polar bear,SONY DSC\n", ["polar bear"], None),
        (
            "SourceFile,IPTC:Keywords,XMP:HierarchicalSubject,XMP:TagsList,EXIF:XPKeywords,XMP:Description,Title\n"
            'in/a.jpg,-,"Places|Beach, Fox",People/Ann Lee,sun;sea,A day out,IMG_1\n',
            ["places", "beach", "fox", "people", "ann lee", "sun", "sea"],
            "A day out",
        ),
        (
            '[{"SourceFile": "in/a.jpg", "Keywords": ["a, b", 2020], "Caption-Abstract": "Out"}]',
            ["a, b", "2020"],
            "Out",
        ),
    ],
)
def test_exiftool(tmp_path, text, tags, caption):
    assert rows_of(write(tmp_path / "out.txt", text), tmp_path, "tags", "caption") == [("in/a.jpg", tags, caption)]


def ids_of(reference, targets):
    inputs = find_inputs({"reference": reference, "targets": targets}, settings := Settings())
    return {
        collection: [
            id
            for part in parts
            for rows in read_part(part, settings.reading, settings.fetching)
            for id in rows["id"].to_pylist()
        ]
        for collection, (_, parts) in inputs.items()
    }


def test_img2dataset_outputs_that_share_their_keys(tmp_path):
    for name, url in (("a/00000", A), ("b/00000", B), ("c/00001", C)):
        write_parquet(tmp_path / f"{name}.parquet", {"key": [name[2:] + "0"], "url": [url], "status": ["success"]})
    a, b, c = (tmp_path / name for name in "abc")
    assert ids_of(a, b) == {"reference": ["reference/000000"], "targets": ["000000"]}
    assert ids_of(a, a) == {"reference": ["000000"], "targets": ["000000"]}
    assert ids_of(a, c) == {"reference": ["000000"], "targets": ["000010"]}
    assert pick(read(tmp_path), "id") == ["a/000000", "b/000000", "c/000010"]


@pytest.mark.parametrize(
    "layout", ["data/{}-00000-of-00001.parquet", "{}/0000.parquet", "{}.parquet", "{}/metadata.jsonl"]
)
@pytest.mark.parametrize(("test_ids", "clash"), [([1, 0], True), ([1, 3], False)])
def test_hugging_face_splits_get_a_prefix_only_if_their_ids_clash(tmp_path, layout, test_ids, clash):
    train, test = (tmp_path / layout.format(split) for split in ("train", "test"))
    for path, ids in ((train, [0, 2]), (test, test_ids)):
        if path.suffix == ".parquet":
            write_parquet(path, {"image_id": ids, "image": [{"bytes": b"x", "path": "a.jpg"}] * 2})
        else:
            lay_out(path.parent, {f"{id}.jpg": "x" for id in ids})
            write(path, "\n".join(json.dumps({"id": id, "file_name": f"{id}.jpg", "text": "a dog"}) for id in ids))
    in_one = [f"{'test/' * clash}{id}" for id in test_ids] + [f"{'train/' * clash}{id}" for id in (0, 2)]
    assert pick(read(tmp_path), "id") == in_one
    reference = [f"{'reference/' * clash}{id}" for id in (0, 2)]
    assert ids_of(train, test) == {"reference": reference, "targets": list(map(str, test_ids))}


def test_the_shards_of_one_split_may_share_an_id(tmp_path):
    for number in range(2):
        columns = {"id": [0], "url": [A], "caption": [f"caption {number}"]}
        write_parquet(tmp_path / f"train-0000{number}-of-00002.parquet", columns, {"id": {"_type": "Value"}})
    assert pick(read(tmp_path), "id") == ["0", "0"]
