"""Reads COCO's annotations, those of other data sets in its format, and Karpathy's split files."""

import contextlib
import dataclasses
import itertools
import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from ...features.pictures.extensions import is_image
from ...store.errors import InputError
from ...store.lists import lists, offsets_of
from .. import text_files
from ..formats.json_stream import JsonStream, invalid_json
from ..parts import Part
from ..settings import ReadSettings
from ..text_files import extension, glance, open_text
from .flickr_captions import PICTURE_FOLDERS, photo_id
from .joins import WordsById
from .pictures import Pictures, annotation_files, data_set_part, usual_folders

LIKELY_NAME = re.compile(r"(?i)annot|instances|captions|coco|lvis|dataset|labels|result|train|val|test|image_info")
_TASK = re.compile(r"(?:instances|captions|image_info|(person_keypoints|stuff|panoptic))_")
_OFFICIAL_FOLDERS = ("train2017", "val2017", "test2017", "train2014", "val2014")
_TEXTS = ("coco_id", "path", "file_name", "licence", "flickr_url", "split")
_SCHEMA = pa.schema(
    [*((name, pa.string()) for name in _TEXTS), *((name, pa.list_(pa.string())) for name in ("tags", "captions"))]
)

Record = dict[str, Any]


def find_parts(annotations: Sequence[str], found: Sequence[str], settings: ReadSettings) -> list[Part]:
    chosen = [name for name in annotations if extension(name) == ".json" and _is_coco(name, settings)]
    # Keypoints and masks add nothing to a split's instances and captions, and are the largest files.
    main_splits = {_split(name) for name in chosen if not _is_extra(name)}
    chosen = sorted((name for name in chosen if not (_is_extra(name) and _split(name) in main_splits)), key=_split)
    if not chosen:
        return []
    if is_official := _has_official_ids(chosen[0], settings):
        # Every split's annotations come in one archive, so the pictures that were unpacked say which are wanted.
        filled = {posixpath.dirname(name) for name in found if is_image(name)}
        chosen = [name for name in chosen if not filled.isdisjoint(_folders(name))] or chosen
    part = data_set_part("coco", chosen, (folder for name in chosen for folder in _folders(name)), found)
    return [dataclasses.replace(part, serials=() if is_official else ("coco",))]


def _is_coco(location: str, settings: ReadSettings) -> bool:
    """Tells the format by its first lists, since `images` and `annotations` may each run to hundreds of megabytes."""
    with contextlib.suppress(InputError, OSError):
        has_images = False
        for key, items in _lists(location, settings, "replace"):
            keys = items[0].keys() if items else set()
            if key == "images":
                if "coco_url" in keys or keys >= {"filename", "sentences"}:
                    return True
                if items and not keys >= {"id", "file_name"}:
                    return False
                has_images = True
            elif key == "annotations" and "image_id" in keys:
                return not keys.isdisjoint({"caption", "category_id", "segments_info"})
            elif key in ("annotations", "categories") and has_images:
                return True
            elif key not in ("annotations", "categories", "licenses") and len(items) > 1000:
                return False
    return False


def _has_official_ids(location: str, settings: ReadSettings) -> bool:
    return bool(re.search(r'cocodataset\.org|mscoco\.org|"sentids"', "".join(glance(location, settings.encoding))))


def _lists(location: str, settings: ReadSettings, errors: str = "strict") -> Iterator[tuple[str, list[Record]]]:
    with open_text(location, settings.encoding, errors) as stream:
        try:
            for key, items in JsonStream("", stream, text_files.BLOCK).lists_of_object():
                yield key, [item for item in items if isinstance(item, dict)]
        except (json.JSONDecodeError, RecursionError) as error:
            raise invalid_json(location, error) from None


def _is_extra(location: str) -> bool:
    return bool((task := _TASK.match(posixpath.basename(location))) and task[1])


def _split(location: str) -> tuple[str, str]:
    """Returns a file's split and its folder, as `val2017` for `captions_val2017.json`."""
    folder, name = posixpath.split(location)
    if name.startswith("_annotations"):  # Roboflow has one in each split's folder
        return posixpath.basename(folder), folder
    return _TASK.sub("", name.partition(".")[0]), folder


def _folders(location: str) -> list[str]:
    split = _split(location)[0].replace("-dev", "")
    names = [split, *re.findall(r"(?:train|valid|val|test)\d*", split)]
    if re.search("lvis|dataset_", split):  # these draw on several of the official folders
        names += [*_OFFICIAL_FOLDERS, *PICTURE_FOLDERS]
    return usual_folders(location, names)


def read(part: Part, settings: ReadSettings) -> Iterator[pa.Table]:
    pictures = Pictures(part)
    splits = [(split, list(names)) for split, names in itertools.groupby(annotation_files(part), _split)]
    for (split, folder), names in splits:
        # Outside COCO itself, each split counts its ids from the start.
        is_shared = [name for (name, _), _ in splits].count(split) > 1
        prefix = f"{posixpath.relpath(folder, part.root)}/" * is_shared + f"{split}/"
        yield from _read_split(names, prefix if part.serials and len(splits) > 1 else "", pictures, settings)
    yield from pictures.unnamed_rows(_SCHEMA)


def _read_split(names: list[str], prefix: str, pictures: Pictures, settings: ReadSettings) -> Iterator[pa.Table]:
    """Yields a row for each image of a split, with the captions and the categories that any of its files give it."""
    captions, categories = WordsById(), WordsById()
    tables: list[pa.Table] = []
    titles: dict[str, dict[str | None, str | None]] = {"categories": {}, "licenses": {}}
    seen: set[str | None] = set()
    for name in names:
        has_images = False
        for key, items in _lists(name, settings):
            if key == "images":
                fresh = [item for item in items if _id(item) not in seen]
                seen.update(map(_id, fresh))
                tables.append(_images(fresh, name, pictures))
                has_images = True
                pairs = [(_id(item), line.get("raw")) for item in fresh for line in _records(item, "sentences")]
                captions.add(*_columns(pairs))
            elif key == "annotations":
                captions.add(
                    *_columns([(item.get("image_id"), item["caption"]) for item in items if "caption" in item])
                )
                regions = ((item, own) for item in items for own in _records(item, "segments_info") or [item])
                categories.add(*_columns([(item.get("image_id"), own.get("category_id")) for item, own in regions]))
            elif key in titles:
                titles[key] |= {_text(item.get("id")): _text(item.get("name")) for item in items}
        if not has_images:
            raise InputError(f"{name} has COCO's annotations, but no list of `images`")
    for table in tables:
        ids, numbers = table["coco_id"], categories.look_up(table["coco_id"])
        columns = dict(zip(table.column_names, table.columns, strict=True)) | {
            "coco_id": pa.array([id and prefix + id for id in ids.to_pylist()], pa.string()),
            "licence": _texts(map(titles["licenses"].get, table["licence"].to_pylist())),
            "tags": lists(offsets_of(numbers), _texts(map(titles["categories"].get, numbers.flatten().to_pylist()))),
            "captions": captions.look_up(ids),
        }
        yield pa.table(columns, _SCHEMA)


def _images(items: list[Record], location: str, pictures: Pictures) -> pa.Table:
    urls = [_url(item) for item in items]
    names = [_text(item.get("file_name") or item.get("filename")) for item in items]
    names = [name or (url and posixpath.basename(url)) for name, url in zip(names, urls, strict=True)]  # as in LVIS
    return pa.table(
        {
            "coco_id": _texts(map(_id, items)),
            "path": pictures.locate(names, urls, _folders(location)),
            "file_name": _texts(names),
            "licence": _texts(item.get("license") for item in items),
            "flickr_url": _texts(item.get("flickr_url") for item in items),
            "split": _texts(item.get("split", _split(location)[0]) for item in items),
        }
    )


def _id(image: Record) -> str | None:
    if "sentences" in image and "cocoid" not in image:
        return photo_id(str(image.get("filename"))) or _text(image.get("imgid"))
    return _text(image.get("cocoid", image.get("id")))


def _url(image: Record) -> str | None:
    if "cocoid" in image and image.get("filepath") in _OFFICIAL_FOLDERS:
        return f"http://images.cocodataset.org/{image['filepath']}/{image.get('filename')}"
    urls = (_text(image.get(key)) for key in ("coco_url", "url", "flickr_url"))
    return next((url for url in urls if url and re.match("(?i)https?://", url)), None)


def _records(item: Record, key: str) -> list[Record]:
    return [inner for inner in found if isinstance(inner, dict)] if isinstance(found := item.get(key), list) else []


def _text(value: Any) -> str | None:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return None if value is None else str(value).encode(errors="replace").decode()


def _texts(values: Any) -> pa.Array:
    return pa.array(map(_text, values), pa.string())


def _columns(pairs: list[tuple[Any, Any]]) -> tuple[pa.Array, pa.Array]:
    return _texts(pair[0] for pair in pairs), _texts(pair[1] for pair in pairs)
