"""Keeps a stray quote in delimited text from swallowing the rows after it."""

import re
from collections.abc import Iterable, Iterator

from ..text_files import BLOCK


def mend_quotes(text: Iterable[str], delimiter: str) -> Iterator[str]:
    """Yields blocks of whole rows, in which a quote that opens a cell and never closes it is ordinary text.

    Left alone, such a quote makes one cell of all the rows up to the next quote.
    """
    d = re.escape(delimiter)
    inside = r'(?:[^"]++|"")*+'
    if delimiter == "\t":  # a cell with both tabs and line breaks is rows between two stray quotes
        inside = r'(?:(?:[^"\t]++|"")*+|(?:[^"\n]++|"")*+)'
    sound = re.compile(rf'(?:[^"]++|(?<![^{d}\n])"{inside}"(?=[{d}\n])|(?<=[^{d}\n ])")*+')
    padded = re.compile(rf'("{inside}") *(?=[{d}\n])')
    unfinished, bare = re.compile(r'"(?:[^"]++|"")*+\Z'), re.compile(rf"[^{d}\n]*")
    held = ""
    text = iter(text)
    following = next(text, None)
    while following is not None:
        block, held, following = held + following, "", next(text, None)
        pieces, done = [], 0
        at = 0 if '"' in block else len(block)
        while (at := _end(sound, block, at)) < len(block):
            start = at
            while start and block[start - 1] == " ":
                start -= 1
            if start and block[start - 1] not in (delimiter, "\n"):  # in the middle of a cell
                at += 1
            elif quoted := padded.match(block, at):
                pieces += [block[done:start], quoted[1]]
                at = done = quoted.end()
            elif following and len(block) - at < BLOCK // 4 and unfinished.match(block, at):
                held = block[at:]
                block = block[:at]
            else:
                end = _end(bare, block, at)
                pieces += [block[done:start], '"', block[at:end].replace('"', '""'), '"']
                at = done = end
        block = "".join([*pieces, block[done:]])
        if held:  # the row that the unfinished cell is in waits for the next block
            row_start = _end(re.compile(rf'(?:(?:(?<![^{d}\n])"(?:[^"]++|"")*+"|[^\n])*+\n)*+'), block, 0)
            block, held = block[:row_start], block[row_start:] + held
        if block:
            yield block


def _end(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start
