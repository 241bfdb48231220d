"""Refuses the inputs that `--encoder words` cannot work with, before any page is encoded."""

from ..features.encoders.settings import EncoderSettings
from ..store.errors import InputError


def check_scans(
    listed: list[str] | None, encoding: EncoderSettings, *, has_vectors: bool, has_tags: bool, has_exemplars: bool
) -> None:
    if has_vectors:
        raise InputError("--encoder words needs the pages' images, but the input has an embedding column")
    if not has_tags and not listed:
        raise InputError("--encoder words needs --vocabulary, or tagged word images as the reference")
    check_renderable([] if has_tags or has_exemplars else listed or [], encoding)


def check_renderable(keywords: list[str], encoding: EncoderSettings) -> None:
    from .word_rendering import open_fonts, why_not_rendered

    fonts = open_fonts(encoding.font)
    for keyword in keywords:
        if reason := why_not_rendered(keyword, fonts):
            raise InputError(f"the keyword {keyword!r} cannot be rendered: {reason}")
