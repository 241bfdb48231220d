"""Cuts a web page into blocks, so that each image takes the words of its own block."""

import re
from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser, LexborNode

LONGEST_BLOCK = 1000  # characters on each side of an image
_NAVIGATION = ("nav", "navbar", "navigation", "menu", "breadcrumb", "breadcrumbs", "site-header", "site-footer")
_NOT_CONTENT = ", ".join(
    [
        "script, style, template, select, textarea, svg, iframe, nav",
        "[role=navigation], [role=banner], [role=contentinfo], [role=menu], [role=search]",
        ":is(header, footer, #header, #footer, .footer):not(:is(article, main, section, figure, li) *)",
        *(f":is(#{name}, .{name}):not(html, body, main)" for name in _NAVIGATION),
    ]
)
_BLOCKS = "p, div, li, td, th, dt, dd, br, a, span, h1, h2, h3, h4, h5, h6, figcaption, section, blockquote"
_HEADINGS = {"h1", "h2", "h3", "h4", "h5", "h6", "hr"}
_OWN_BLOCKS = {"article", "section", "aside", "figure"}
_LAZY = ("data-src", "data-lazy-src", "data-original")


def described_images(page: LexborHTMLParser) -> Iterator[tuple[str, str]]:
    """Yields the address, as written, and the words of each image outside the navigation. It changes `page`."""
    for node in reversed(page.css(_NOT_CONTENT)):  # inner ones first
        node.decompose()
    for node in page.css(_BLOCKS):
        node.insert_after(" ")
        node.insert_before(" ")
    images = [(image, address) for image in page.css("img") if (address := _address(image))]
    holders: set[int] = set()
    for node, _ in images:
        while node is not None and node.mem_id not in holders:
            holders.add(node.mem_id)
            node = node.parent
    cuts: dict[int, dict[int, str] | None] = {}
    for image, address in images:
        node, words = image, None
        while words is None and (parent := node.parent) is not None and parent.tag != "html":
            if parent.mem_id not in cuts:
                cuts[parent.mem_id] = _cut(parent, holders)
            if (cut := cuts[parent.mem_id]) is not None:
                words = cut[node.mem_id]
            node = parent
        texts = (" ".join(text.split()) for text in (image.attrs.sget("alt"), image.attrs.sget("title"), words or ""))
        yield address, "\n".join(dict.fromkeys(filter(None, texts)))


def _address(image: LexborNode) -> str | None:
    """Returns an image's address, or None if it has no usable one.

    Lazy-loading attributes come first, since `src` then holds a placeholder.
    """
    given = image.attrs.sget
    if any(re.fullmatch(r"[0-2](px)?", given(side)) for side in ("width", "height")):  # counters and spacers
        return None
    sources = image.parent.css("source") if image.parent and image.parent.tag == "picture" else []
    candidates = [*map(given, _LAZY), _largest(given("data-srcset")), _largest(given("srcset")), given("src")]
    candidates += [_largest(source.attrs.sget("srcset") or source.attrs.sget("data-srcset")) for source in sources]
    usable = (address.strip() for address in candidates if not re.match(r"(?i)\s*(data:|#|$)|.*\.svg(\?|$)", address))
    return next(usable, None)


def _largest(srcset: str) -> str:
    """Returns the URL of the largest candidate in a `srcset`.

    A comma ends a candidate only after a size or before a space, because URLs have commas too.
    """
    candidates = re.findall(r"[\s,]*(\S*[^\s,])(?:\s+(\d+(?:\.\d+)?)[wx])?", srcset[:8192])
    return max(candidates, key=lambda candidate: float(candidate[1] or 1), default=("",))[0]


def _cut(parent: LexborNode, holders: set[int]) -> dict[int, str] | None:
    """Returns the words for each child that holds images, or None if there are none and the search must go up.

    Headings and rules start new blocks. A block is text and runs of images in turn, starting and ending with text.
    """
    blocks: list[tuple[list[list[str]], list[list[int]]]] = [([[]], [])]
    for child in parent.iter(include_text=True):
        texts, runs = blocks[-1]
        # In a card, which starts with its image, the heading comes straight after.
        if (child.tag in _HEADINGS and (texts[0] or texts[-1])) or child.tag == "hr" or child.tag in _OWN_BLOCKS:
            blocks.append(([[]], []))
            texts, runs = blocks[-1]
        if child.mem_id in holders:
            if texts[-1] or not runs:
                runs.append([])
                texts.append([])
            runs[-1].append(child.mem_id)
        elif child.tag not in _OWN_BLOCKS and (text := _words(child)):
            texts[-1].append(text)
    if not any(any(texts) for texts, _ in blocks):
        return None
    words = {}
    for texts, runs in blocks:
        follows = bool(texts[-1])  # whether words come after their image here, or before it
        for number, run in enumerate(runs):
            before = "".join(texts[number]) if number == 0 or not follows else ""
            after = "".join(texts[number + 1]) if follows else ""
            words |= dict.fromkeys(run, f"{_nearest(before[::-1])[::-1]} {_nearest(after)}")
    return words


def _nearest(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= LONGEST_BLOCK else text[:LONGEST_BLOCK].rsplit(" ", 1)[0]


def _words(node: LexborNode) -> str:
    """Returns the text of a node, unless it is a menu in all but name: several links and little else."""
    if node.is_comment_node or not (text := node.text()).strip():
        return ""
    if node.is_element_node and node.tag != "figcaption":
        links = node.css("a[href]:not([rel~=tag])")
        linked = sum(len("".join(link.text().split())) for link in links)
        if len(links) >= 2 and linked > 0.8 * sum(map(str.isalnum, text)):
            return ""
    return f" {text} "
