"""What `--encoder words` implies, and what it refuses."""

from dataclasses import replace

from ..features.settings import EncoderSettings
from ..store import files
from ..store.errors import InputError
from .read import Rows
from .settings import Settings


def for_pages(settings: Settings) -> Settings:
    """The settings that `--encoder words` implies. Any other encoder's are returned as they are."""
    encoding, mining = settings.encoding, settings.mining
    if not encoding.finds_words:
        if encoding.font or encoding.boxes:
            raise InputError("--font and --boxes need --encoder words")
        return settings
    if mining.method not in ("auto", "reverse"):
        raise InputError(f"--encoder words works with --method reverse only, not {mining.method}")
    return replace(
        settings,
        mining=replace(mining, method="reverse"),
        encoding=replace(encoding, font=tuple(map(files.absolute, encoding.font))),
        pictures=replace(settings.pictures, stored_side=65_000),  # A scaled-down page is illegible.
    )


def check_pages(rows: Rows, listed: list[str] | None, settings: Settings) -> None:
    """Fail before the pages are encoded."""
    if rows.length:
        raise InputError("--encoder words needs the pages' images, but the input has an embedding column")
    if not rows.tagged and not listed:
        raise InputError("--encoder words needs --vocabulary, or tagged word images as the reference")
    check_renderable([] if rows.tagged or settings.mining.exemplars else listed or [], settings.encoding)


def check_renderable(keywords: list[str], encoding: EncoderSettings) -> None:
    from ..features.word_rendering import open_fonts, why_not_rendered

    fonts = open_fonts(encoding.font)
    for keyword in keywords:
        if reason := why_not_rendered(keyword, fonts):
            raise InputError(f"the keyword {keyword!r} cannot be rendered: {reason}")
