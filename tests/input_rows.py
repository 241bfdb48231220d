"""Reads an input as the job does, with its tags as they are published."""

import pyarrow as pa

from tagmine.crawl.settings import FetchSettings
from tagmine.sources.inputs import find_parts, read_part
from tagmine.sources.settings import ReadSettings
from tagmine.store.schemas import ROWS
from tagmine.store.text.casing import with_lower_tags

LOOPBACK = FetchSettings(allow_private_hosts=True)


def read(location, *, need_images=True, main=True, fetching=LOOPBACK, **options):
    settings = ReadSettings(**options)
    rows = []
    for part in find_parts(str(location), settings, need_images=need_images, main=main):
        batches = list(read_part(part, settings, fetching))
        if batches:
            table = pa.Table.from_batches(batches)  # refuses a change of schema
            assert list(table.schema)[: len(ROWS)] == list(ROWS)
            rows += with_lower_tags(table).to_pylist()
    return rows


def pick(rows, *names):
    return [row[names[0]] if len(names) == 1 else tuple(row[name] for name in names) for row in rows]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
