"""Declares the options for reading inputs whose column names or shapes are not the usual ones."""

from dataclasses import dataclass

from ..store.options import option

FORMATS = ("csv", "tsv", "json", "jsonl", "parquet", "urls", "cc3m", "yfcc100m", "nuswide", "pages", "images")


@dataclass(frozen=True)
class ReadSettings:
    format: str = option("auto", "format of the main input", choices=("auto", *FORMATS))
    url_column: str | None = option(None, "column that holds each image's URL or path", metavar="NAME")
    id_column: str | None = option(None, "column that holds ids", metavar="NAME")
    tags_column: str | None = option(None, "column that holds tags", metavar="NAME")
    caption_column: str | None = option(None, "column that holds captions", metavar="NAME")
    embedding_column: str | None = option(None, "column that holds ready vectors", metavar="NAME")
    tag_separator: str | None = option(None, "text between tags, in place of , ; | or else spaces", metavar="TEXT")
    encoding: str = option("utf-8-sig", "encoding of text inputs, such as cp1252 or utf-16", metavar="NAME")
    folder_tags: bool = option(False, "in a folder of images, use the names of the subfolders as tags")
    text_sidecars: str = option("auto", "what the .txt files beside images hold", choices=("auto", "tags", "captions"))
    allow_local_paths: bool = option(
        False, "let a list that has web URLs, or a saved page, name files outside its folder"
    )
