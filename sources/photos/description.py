"""Defines what one source, such as an XMP packet or a sidecar, says about a photo."""

from dataclasses import dataclass, field

LARGEST = 16 << 20  # bytes of a sidecar, or of one block of metadata


class BadMetadata(Exception):
    """Says why a source cannot be read, in words that follow its name: "is not valid JSON"."""


@dataclass(slots=True)
class Description:
    tags: list[str] = field(default_factory=list)
    caption: str | None = None
    title: str | None = None  # stands in where no source has a caption
    owner: str | None = None
    licence: str | None = None

    def add(self, weaker: Description) -> None:
        """Takes the tags of another source, and whatever else only that one has."""
        self.tags += weaker.tags
        self.caption = self.caption or weaker.caption
        self.title = self.title or weaker.title
        self.owner = self.owner or weaker.owner
        self.licence = self.licence or weaker.licence


def separated(keywords: list[str]) -> list[str]:
    """Splits a list that was typed into a single keyword. Among several, `Paris, France` is taken as it is."""
    if len(keywords) != 1:
        return keywords
    return [keyword.strip() for keyword in keywords[0].split(";" if ";" in keywords[0] else ",")]


def legacy_text(data: bytes, encoding: str) -> str:
    """Decodes EXIF or IPTC text that names no character set. New programs write UTF-8, and old ones `encoding`."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode(encoding, "replace")
