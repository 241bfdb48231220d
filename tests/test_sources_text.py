import bz2
import csv
import gzip
import io
import json
import random

import pytest
from input_rows import pick, read, write
from shared_data import data

from tagmine.sources import text_files
from tagmine.sources.formats import json_files
from tagmine.sources.inputs import read_word_list
from tagmine.store.errors import InputError
from tagmine.store.text.spelling import lowered

A, B, C = (f"http://photos.test/{name}.jpg" for name in "abc")
CLEAN = f'id,url,tags,caption\n007,{A},Cat;polar bear,"A café, a cat"\n8,{B},,\n'
EXPECTED = [("007", A, ["cat", "polar bear"], "A café, a cat"), ("8", B, [], None)]
RECORDS = [{"id": "007", "url": A, "tags": ["Cat", "polar bear"], "caption": "A café, a cat"}, {"id": 8, "url": B}]
SAVED = {
    "clean.csv": CLEAN,
    "no-extension": CLEAN,
    "excel.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old-mac.csv": CLEAN.replace("\n", "\r"),
    "title.csv": "Photo,,,\nFrom https://photos.test\n,,,\n".replace("Photo,", "Our photos,") + CLEAN + ",,,\n \n",
    "known-word-as-title.csv": "Photo\n\n" + CLEAN,
    "semicolons.csv": f'sep=;\nID;Image URL;Labels;TEXT\n007;{A};"Cat;polar bear";A café, a cat\n;;;\n8;{B};;',
    "ragged.csv": f'id,url,tags,caption\n007,{A},Cat|polar bear,"A café, a cat",,\n8,{B}\n',
    "typed.csv": f'id, url, keywords, caption\n007, {A}, "Cat, polar bear" , "A café, a cat"\n8, {B}, ,\n',
    "pandas.csv": CLEAN.replace("Cat;polar bear", "\"['Cat', 'polar bear']\""),
    "numpy.csv": CLEAN.replace("Cat;polar bear", "['Cat' 'polar bear']"),
    "joined.csv": CLEAN.replace("\n8", "\nid,url,tags,caption\n8"),
    "tabs.tsv": f'id\tURL\ttags\tcaption\n007\t{A}\tCat,polar bear\t"A café, a cat"\n8\t{B}\t\t\n',
    "list.csv.gz": gzip.compress(CLEAN.encode(), mtime=0),
    "list.csv.bz2": bz2.compress(CLEAN[:30].encode()) + bz2.compress(CLEAN[30:].encode()),
    "list.json": json.dumps(RECORDS, indent=1),
    "wrapped.json": json.dumps({"count": 2, "images": RECORDS}),
    "lines.jsonl": "\n\n".join(map(json.dumps, RECORDS)),
    "lines.json": "\n".join(map(json.dumps, RECORDS)),
    "pandas.json": json.dumps({name: {n: row.get(name) for n, row in enumerate(RECORDS)} for name in RECORDS[0]}),
    "columns.json": json.dumps({name: [row.get(name) for row in RECORDS] for name in RECORDS[0]}),
    "list.jsonl": json.dumps(RECORDS),
}


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(text_files, "BLOCK", 200)
    monkeypatch.setattr(json_files, "BLOCK", 200)


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_rows(tmp_path, name):
    assert pick(read(write(tmp_path / name, SAVED[name])), "id", "uri", "tags", "caption") == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_must_be_named(tmp_path, encoding):
    path = write(tmp_path / "list.csv", CLEAN.encode(encoding))
    with pytest.raises(InputError, match="--encoding"):
        read(path)
    assert pick(read(path, encoding=encoding), "id", "uri", "tags", "caption") == EXPECTED


@pytest.mark.parametrize("header", ["", "url\n", "# my list\n"])
def test_a_plain_list_keeps_commas_and_spaces_in_urls(tmp_path, header):
    urls = [A, "http://photos.test/w_1,h_2/a b.jpg", "https://photos.test/?id=3"]
    assert pick(read(write(tmp_path / "urls.txt", header + "\r\n\r\n".join(urls))), "uri") == urls


@pytest.mark.parametrize(
    ("cells", "tags"),
    [
        (["a b", "c\xa0d"], [["a", "b"], ["c", "d"]]),
        (["a b", "c;d"], [["a b"], ["c", "d"]]),
        (["paris, france; tower", "a|b", "c, D,d,"], [["paris, france", "tower"], ["a", "b"], ["c", "d"]]),
        (["a b"] * 30 + ["c d,e"], [["a", "b"]] * 30 + [["c", "d", "e"]]),
        (['["a, b", "c"]', "[]", "[\"it's\", 'd']"], [["a, b", "c"], [], ["it's", "d"]]),
    ],
)
def test_the_file_decides_what_separates_tags(tmp_path, cells, tags):
    path = write(tmp_path / "list.tsv", "url\ttags\n" + "".join(f"{A}\t{cell}\n" for cell in cells))
    assert pick(read(path), "tags") == tags


def test_tags_match_normalising_them_one_by_one(tmp_path):
    rng = random.Random(0)
    letters = "aAbß \tÉe\u0301Ａ猫"
    lists = [["".join(rng.choices(letters, k=rng.randrange(4))) for _ in range(rng.randrange(6))] for _ in range(500)]
    path = write(tmp_path / "list.json", json.dumps([{"url": A, "tags": tags} for tags in lists]))
    assert pick(read(path), "tags") == [list(dict.fromkeys(filter(None, map(lowered, tags)))) for tags in lists]


@pytest.mark.parametrize("delimiter", ",;\t")
def test_whatever_a_csv_writer_writes_comes_back(tmp_path, small_blocks, delimiter):
    rng = random.Random(1)
    notes = ["".join(rng.choices('ab ",;\né', k=rng.randrange(25))) for _ in range(400)]
    text = io.StringIO()
    rows = [[n, A, note, ""][: rng.choice([3, 4])] for n, note in enumerate(notes)]
    csv.writer(text, delimiter=delimiter).writerows([["id", "url", "note", "tags"], *rows])
    found = read(write(tmp_path / "list.csv", text.getvalue()))
    assert pick(found, "id", "note", "status") == [(str(n), note, None) for n, note in enumerate(notes)]


@pytest.mark.parametrize(("header", "delimiter"), [("", "\t"), ("caption\turl\n", "\t"), ("caption,url\n", ",")])
def test_a_lone_quote_swallows_no_row(tmp_path, small_blocks, header, delimiter):
    captions = ['"a lone quote', "plain", '"Hamlet" on stage', 'a 12" record', *["plain"] * 20, '"last'] * 3
    if delimiter == "\t":
        captions += ['"opens', 'closes"']
    path = write(tmp_path / "list.txt", header + "".join(f"{caption}{delimiter}{A}\n" for caption in captions))
    assert pick(read(path), "caption", "uri") == [(caption, A) for caption in captions]


def test_rows_that_give_no_image_stay_in_place_with_a_status(tmp_path):
    rows = read(write(tmp_path / "list.csv", f"id,url,tags\n1,,cat\n2,{A},cat,dog\n\n3,{B},dog\n"))
    assert pick(rows, "id", "status") == [("1", "no_url"), (None, "malformed_row"), ("3", None)]
    assert f"2,{A},cat,dog" in rows[1]["error"]
    rows = read(write(tmp_path / "list.jsonl", f'{{"url": "{A}"}}\n{{"url": \n{{"id": 1}}\nnull\n{{}}\n'))
    assert pick(rows, "status") == [None, "malformed_row", "no_url"]


def test_paths_start_from_the_manifest(tmp_path):
    paths = ["a b.jpg", "./x/../b.jpg", "..\\c.jpg", "/abs/d.jpg", "s3://bucket/e.jpg", "//photos.test/f.jpg", ""]
    path = write(tmp_path / "in/list.csv", "path,url\n" + "".join(f"{path},{A}\n" for path in paths))
    local = [str(tmp_path / name) for name in ("in/a b.jpg", "in/b.jpg", "c.jpg", "/abs/d.jpg")]
    assert pick(read(path), "uri") == [*local, "s3://bucket/e.jpg", "https://photos.test/f.jpg", A]


def test_other_columns_are_carried_as_typed_under_free_names(tmp_path):
    text = f"url,Width,status,input_status,zip,author,License,page_url,tags,title\n{A},5,x,y,01234,Ann,CC0,{B},a,T\n"
    (row,) = read(write(tmp_path / "list.csv", text))
    assert (row["owner"], row["licence"], row["page_url"], row["status"], row["caption"]) == (
        "Ann",
        "CC0",
        B,
        None,
        None,
    )
    carried = {"input_Width": "5", "input_status": "x", "input_input_status": "y", "zip": "01234", "author": "Ann"}
    assert dict(list(row.items())[9:]) == carried | {"License": "CC0", "title": "T"}


def test_options_name_columns_that_only_the_main_input_must_have(tmp_path):
    path = write(tmp_path / "list.csv", f"where,what\n{A},a b/c\n")
    assert pick(read(path, url_column="Where", tags_column="what", tag_separator="/"), "uri", "tags") == [
        (A, ["a b", "c"])
    ]
    with pytest.raises(InputError, match="no column 'wat' for --tags-column"):
        read(path, url_column="where", tags_column="wat")
    assert pick(read(path, url_column="where", tags_column="wat", format="parquet", main=False), "uri") == [A]


def test_embeddings_typed_as_text(tmp_path):
    path = write(tmp_path / "list.csv", 'id,embedding\n1,"[0.5, -1e1]"\n2,[ 1.  2.]\n3,3;4\n4,\n')
    assert pick(read(path), "embedding", "status") == [
        ([0.5, -10], None),
        ([1, 2], None),
        ([3, 4], None),
        (None, "no_url"),
    ]


@pytest.mark.parametrize("name", ["list.json", "list.jsonl"])
def test_json_keys_and_types_may_change_late(tmp_path, small_blocks, name):
    records = [{"id": n, "url": A, "when": "2020-01-02", "size": 1} for n in range(30)]
    records += [{"id": 2**64 + 1, "url": B, "tags": ["a b"], "size": 1.5}, {"id": "x", "url": C, "caption": "\ud83d"}]
    text = json.dumps(records) if name == "list.json" else "\n".join(map(json.dumps, records))
    rows = read(write(tmp_path / name, text))
    assert pick(rows, "id") == [str(record["id"]) for record in records]
    assert pick(rows, "when", "size", "tags")[29:31] == [("2020-01-02", 1, []), (None, 1.5, ["a b"])]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("list.csv", f"where,what\n{A},cat\n", "no url, path or embedding column.*'where', 'what'"),
        ("list.csv", "id,tags\n1,cat\n", "no url, path or embedding column"),
        ("list.csv", f"{A},cat\n{B},dog\n", "no header"),
        ("list.csv", "a.jpg,cat\nb.jpg,photo\nc.jpg,dog\n", "no header"),
        ("list.json", json.dumps({"count": 2, "urls": [A, B]}), "give each image a row"),
        ("list.csv", f"url,tags,Tags\n{A},a,b\n", "two columns called 'tags'"),
        ("list.csv", 'id,embedding\n1,"[0.1, ...]"\n', "not a list of numbers"),
        ("list.csv", 'id,embedding\n1,"0,5;1,5"\n', "not a list of numbers"),
        ("list.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-20], "cannot read"),
        ("list.parquet", "not Parquet at all", "cannot read"),
        ("list.xlsx", b"PK\3\4....", "save it as CSV"),
        ("list.json", json.dumps(RECORDS)[:-5], "not valid JSON"),
        ("list.json", json.dumps({"licenses": [{"url": A}], "images": RECORDS}), "several lists"),
    ],
)
def test_bad_input_names_its_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message) as raised:
        read(write(tmp_path / name, content))
    assert name in str(raised.value)
    assert "\n" not in str(raised.value)


def test_a_json_list_may_start_with_null(tmp_path):
    path = write(tmp_path / "list.jsonl", '{"url": "a", "tags": [null, "x"]}\n{"url": "b", "tags": ["y"]}')
    assert pick(read(path), "tags") == [["x"], ["y"]]


def test_an_endless_line_is_refused(tmp_path, small_blocks):
    with pytest.raises(InputError, match="a line of over 200"):
        read(write(tmp_path / "list.csv", "url\n" + "x" * 1000))


def test_truth_needs_only_ids(tmp_path):
    rows = read(write(tmp_path / "truth.csv", "id,tags\n01,cat\n02,\n,dog\n"), need_images=False)
    assert pick(rows, "id", "tags", "status") == [("01", ["cat"], None), ("02", [], None), (None, ["dog"], "no_url")]


@pytest.mark.parametrize("shape", ["{}\t{}", "{1}\t{0}", '"{}"\t"{}"', "{}\t{}\t"])
def test_cc3m(tmp_path, shape):
    rows = [("photo", A), ("a dog , running", B), ("url", C)]
    path = write(tmp_path / "cc.tsv", "Validation set\n" + "\n".join(shape.format(*row) for row in rows))
    assert pick(read(path), "caption", "uri") == rows


def test_real_lists():
    path = data("url-lists/cc3m-validation.tsv")
    lines = path.read_text().rstrip("\n").split("\n")
    assert pick(read(path), "caption", "uri") == [tuple(cell.strip() for cell in line.split("\t")) for line in lines]
    assert sum(bool(row["uri"] and row["caption"]) for row in read(data("url-lists/laion-style.parquet"))) == 2000


@pytest.mark.parametrize(("width", "places"), [(23, (0, 8, 14, 15, 22)), (25, (1, 10, 16, 17, 24))])
def test_yfcc100m(tmp_path, width, places):
    def line(*values):
        return "\t".join(dict(zip(places, values, strict=True)).get(place, "x") for place in range(width)) + "\n"

    text = line("01", "polar+bear,caf%C3%A9,a%2Cb,c%2B%2B", A, "Attribution License", "0") + line("2", "", B, "", "1")
    rows = read(write(tmp_path / "yfcc100m_dataset-0.bz2", bz2.compress((text + "\n").encode())))
    assert pick(rows, "id", "tags", "uri", "licence", "status") == [
        ("01", ["polar bear", "café", "a,b", "c++"], A, "Attribution License", None),
        ("2", [], B, None, "video"),
    ]


def test_nuswide_urls_take_their_tags_from_beside_them(tmp_path):
    write(tmp_path / "NUS_WID_Tags/All_Tags.txt", b"22      sky \xd7\xff sea\r\n21      Cat\r\n23\r\n")
    lines = [
        "Photo_file  Photo_id  url_Large  url_Middle  url_Small  url_Original",
        rf"C:\Image Data\actor\0001_21.jpg   21  {A}  {B}  {C}  null",
        rf"C:\ImageData\actor\0002_22.jpg 22 null null {C} null",
        r"C:\ImageData\actor\0003_23.jpg 23 null null null null",
        r"C:\ImageData\actor\0004_24.jpg",
    ]
    path = write(tmp_path / "NUS-WIDE-urls.txt", "\r\n".join(lines))
    assert read(tmp_path) == read(path)
    assert pick(read(path), "id", "uri", "tags", "status") == [
        ("21", B, ["cat"], None),
        ("22", C, ["sky", "sea"], None),
        ("23", None, [], "no_url"),
        (None, None, [], "malformed_row"),
    ]


def test_real_nuswide_tags():
    path = data("nuswide/original-format/train_text_tags.txt")
    rows = read(path)
    assert len(rows) == len(path.read_bytes().strip().split(b"\n"))
    assert (rows[0]["id"], rows[0]["tags"][:3]) == ("464793955", ["cameraphone", "home", "cat"])


def test_nuswide_labels_are_truth(tmp_path):
    write(tmp_path / "ImageList/Imagelist.txt", "actor\\0001_21.jpg\r\nactor\\0002_22.jpg\r\nzoo\\0001_23.jpg\r\n")
    write(tmp_path / "Groundtruth/AllLabels/Labels_sky.txt", "1\n0\n-1130179\n")
    write(tmp_path / "Groundtruth/AllLabels/Labels_cat.txt", "1\r\n1\r\n0\r\n")
    for location in (tmp_path, tmp_path / "Groundtruth/AllLabels", tmp_path / "Groundtruth/*/Labels_*.txt"):
        rows = read(location, need_images=False)
        assert pick(rows, "id", "tags") == [("21", ["cat", "sky"]), ("22", ["cat"]), ("23", [])]
    write(tmp_path / "Groundtruth/AllLabels/Labels_dog.txt", "1\n")
    with pytest.raises(InputError, match="1 lines for the 3 photos"):
        read(tmp_path, need_images=False)


def test_word_lists_keep_their_spelling(tmp_path):
    path = write(tmp_path / "Concepts81.txt", "\ufeffSky\r\n\r\n polar bear \r\nsky\r\nCafé")
    assert read_word_list(str(path)) == ["Sky", "polar bear", "Café"]
    with pytest.raises(InputError, match="does not exist"):
        read_word_list(str(tmp_path / "missing.txt"))
