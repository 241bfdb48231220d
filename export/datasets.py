"""Writes the selected images as a CSV table, as files beside such a table, or as WebDataset shards."""

import csv
import io
import itertools
import json
import tarfile
from collections.abc import Iterator
from typing import Any

from more_itertools import peekable

from ..store.errors import InputError
from ..store.text.spreadsheets import to_cell
from ..store.work import Work
from .folder import Folder
from .names import file_stem
from .outcome import Exported
from .pictures import Picture, pictures_of
from .selection import Selection, Target

TABLE = "images.csv"
SHARD_IMAGES, SHARD_BYTES = 10_000, 1 << 30
_COLUMNS = ("score", "keywords", "scores", "owner", "licence", "page_url", "source", "caption", "width", "height")


def write_csv(selection: Selection, folder: Folder, _work: Work) -> Exported:
    return Exported(_write_table(selection, folder, ["image_id", *_COLUMNS]))


def write_files(selection: Selection, folder: Folder, work: Work) -> Exported:
    folder.check(TABLE)
    outcome = Exported()
    for picture in _counted(selection, work, folder, outcome):
        folder.put(picture.target.file or "", picture.data, picture.sha256)
    for target in selection.without_picture():
        folder.keep(file_stem(target.image_id))  # it may now be the only copy
    _write_table(selection, folder, ["image_id", "file", "picture", *_COLUMNS])
    return outcome


def write_webdataset(selection: Selection, folder: Folder, work: Work) -> Exported:
    outcome = Exported()
    pictures = peekable(_counted(selection, work, folder, outcome))
    for number in itertools.takewhile(lambda _: pictures, itertools.count()):
        with folder.writing(f"{number:05}.tar") as stream, tarfile.open(fileobj=stream, mode="w") as shard:
            for picture in itertools.islice(pictures, SHARD_IMAGES):
                name, record = picture.target.file or "", json.dumps(_record(picture.target)).encode()
                for member, data in ((name, picture.data), (f"{name.partition('.')[0]}.json", record)):
                    (header := tarfile.TarInfo(member)).size = len(data)
                    shard.addfile(header, io.BytesIO(data))
                if stream.tell() >= SHARD_BYTES:
                    break
    return outcome


def _counted(selection: Selection, work: Work, folder: Folder, outcome: Exported) -> Iterator[Picture]:
    """Yields the pictures, and fills in the outcome. Refuses if none of the images has one."""
    for picture in pictures_of(selection, work, folder):
        outcome.images += 1
        outcome.copies += picture.target.picture != "original"
        yield picture
    for target in selection.without_picture():
        reason = "the picture is gone, or has changed since the run" if target.width else "the run had only a vector"
        outcome.leave_out(reason, target.image_id)
    if outcome.left_out and not outcome.images:
        raise InputError(f"there is no picture to export: {' or '.join(outcome.left_out)}; --format csv needs none")


def _record(target: Target) -> dict[str, Any]:
    record = target._asdict() | {"keywords": list(target.keywords), "scores": list(target.keywords.values())}
    record["source"] = record.pop("uri")
    return record


def _write_table(selection: Selection, folder: Folder, columns: list[str]) -> int:
    """Writes a row for each image, and returns how many. Excel needs the byte order mark to read UTF-8."""
    count = 0
    with folder.writing(TABLE) as stream, io.TextIOWrapper(stream, "utf-8-sig", newline="") as text:
        (writer := csv.writer(text)).writerow(columns)
        for target in selection:
            record = _record(target)
            record["keywords"] = ";".join(keyword.replace(";", ",") for keyword in target.keywords)
            cells = {name: to_cell(value) if isinstance(value := record[name], str) else value for name in columns}
            writer.writerow((cells | {"scores": ";".join(map(str, record["scores"]))}).values())
            count += 1
    return count
