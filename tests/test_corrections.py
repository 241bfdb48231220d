"""The file of corrections, as people save it and as the page extends it."""

import csv
import re
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tagmine.store.corrections import Correction, add_verdicts, read_corrections
from tagmine.store.errors import InputError
from tagmine.store.text.spreadsheets import from_cell, to_cell

SAVED = {
    "plain": "image_id,keyword,verdict\n1,sky,right\n2,café,wrong\n",
    "excel": "\ufeffimage_id;keyword;verdict;;\r\n1;sky;Right;;\r\n;;;;\r\n2;café;WRONG;;\r\n",
    "numbers": 'Table 1,,\r"Image ID","Keyword","Verdict"\r"# a, b",,\r"1","sky","right"\r"2","café","wrong"',
    "typed": '# mine\nimage_id, keyword, verdict\n\n1, "sky" , right \n# 3,"sea,right\n2, café, wrong  ',
    "more columns": 'note\tverdict\timage_id\tkeyword\n"two\n# lines"\tright\t1\tsky\n\twrong\t2\tcafé\nonly a note\n',
    "changed minds": "image_id,keyword,verdict\n1,Sky,wrong\n3,sea,right\n1,sky,right\n"
    "\ufeffimage_id,keyword,verdict\n2,café,wrong\n3,SEA,undone\n",
}


@pytest.mark.parametrize("text", SAVED.values(), ids=list(SAVED))
def test_a_file_is_read_and_extended_however_it_was_saved(tmp_path, text):
    file = tmp_path / "corrections.csv"
    file.write_bytes(text.encode())
    assert read_corrections(file) == [Correction("1", "sky", True), Correction("2", "café", False)]
    add_verdicts(file, [("4", 'a;b,"c"', "right"), ("1", "sky", "undone")])
    assert read_corrections(file) == [Correction("2", "café", False), Correction("4", 'a;b,"c"', True)]
    assert file.read_bytes().startswith(text.encode())


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (b"1,sky,right\n2,sky,maybe\n", "row 3: the verdict must be right, wrong or undone, not 'maybe'"),
        (b"1,sky\n", "row 2: the verdict"),
        (b'1,sky,right,"two\nlines"\n,sky,right\n', "row 3 has no image_id"),
        (b"1.23457E+15,sky,right\n", "row 2: a spreadsheet has rounded"),
        (b'1,sky,right,"nice\n', "row 2: a quote"),
        (b'1,sky,right,"nice\n2,sky,wrong,6"\n', "row 2: a quote"),
        (b"1,caf\xe9,right\n", "save it as CSV UTF-8"),
    ],
)
def test_a_doubtful_file_is_named_and_left_alone(tmp_path, rows, message):
    file = tmp_path / "corrections.csv"
    file.write_bytes(held := b"image_id,keyword,verdict\n" + rows)
    for use in (read_corrections, lambda file: add_verdicts(file, [("9", "sea", "right")])):
        with pytest.raises(InputError, match=re.escape(message)):
            use(file)
    assert file.read_bytes() == held


def test_a_missing_file_has_none_and_rows_need_a_header(tmp_path):
    file = tmp_path / "corrections.csv"
    assert read_corrections(file) == []
    file.write_text("# to do")
    add_verdicts(file, [("1", "sky", "right")])
    assert file.read_text() == "# to do\nimage_id,keyword,verdict\n1,sky,right\n"
    file.write_text("1,sky,right\n")
    with pytest.raises(InputError, match="no header"):
        read_corrections(file)


def test_no_cell_is_run_or_changed_by_a_spreadsheet(tmp_path):
    file = tmp_path / "corrections.csv"
    texts = ["=1+1", "+1", "-1", "@a", "'=1", "a;=1", "#1", "007", "1234567890123456", "12e3", "2024-01-02"]
    add_verdicts(file, [(text, text, "right") for text in [*texts, "'tis", "42"]])
    with open(file, encoding="utf-8-sig", newline="") as stream:
        cells = [row["image_id"] for row in csv.DictReader(stream)]
    assert cells == [*("a;'=1" if ";" in text else "'" + text for text in texts), "'tis", "42"]
    assert read_corrections(file) == [Correction(text, text, True) for text in [*texts, "'tis", "42"]]


@settings(derandomize=True, deadline=None, max_examples=500)
@given(st.text("'=-;, \n\"#01ea", max_size=6))
def test_any_text_comes_back_from_its_cell(text):
    assert from_cell(to_cell(text)) == text
    assert not re.search(r'(^|[;,\n])["\s]*[=-]', to_cell(text))


def test_processes_may_mark_at_once(tmp_path):
    file, rows = tmp_path / "corrections.csv", [[(f"image{number}", "sky", "right")] for number in range(100)]
    with ProcessPoolExecutor(3, get_context("spawn")) as pool:
        list(pool.map(add_verdicts, [file] * len(rows), rows))
    assert len(read_corrections(file)) == len(file.read_text().splitlines()) - 1 == 100
