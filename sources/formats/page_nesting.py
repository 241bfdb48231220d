"""Finds pages that are nested too deeply to parse: the time of an HTML parser grows with the square of the depth.

This follows the standard's stack of open elements roughly, and where in doubt leaves an element open.
"""

import re

DEEPEST = 5000
_MOST_DEPTHS = 100_000_000  # summed over a page's tags, since the parser searches the open elements at each
_MOST_REPAIRS = 1_000_000  # elements searched for a stray end tag, or made anew for a missing one

_TOKEN = re.compile(
    r"""<!--(?:-?>|.*?(?:--!?>|\Z))
      | <(script|style|textarea|title|xmp|iframe|noembed|noframes)(?=[\s/>]).*?(?:</\1|\Z)
      | <(/?)([a-z][^\s/>]*+)((?:=\s*+"[^"]*+"|=\s*+'[^']*+'|[^>])*+)
      | <[!?][^>]*+""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_NEVER_NESTED = _names("area base br col embed hr img input link meta param source track wbr html head body")
_FORMATTING = _names("a b big code em font i nobr s small strike strong tt u")
_BLOCKS = _names(
    "address article aside blockquote button center dd details div dl dt fieldset figcaption figure footer form "
    "h1 h2 h3 h4 h5 h6 header li main menu nav ol p pre section select summary ul"
)
_CELLS = _names("td th caption")
_TABLE = _CELLS | _names("table tbody tfoot thead tr")
# As in a table, an end tag inside these closes nothing outside.
_SCOPE_MARKERS = _names("applet marquee object template")
_IMPLIED_ENDS = {  # a start tag, and the open elements that it closes
    **dict.fromkeys(("dd", "dt"), _names("dd dt p")),
    **dict.fromkeys(("td", "th"), _names("td th p")),
    **{"li": _names("li p"), "tr": _names("tr td th p"), "option": _names("option"), "p": _names("p")},
    "a": _names("a"),
}


def is_too_deep(html: str | bytes) -> bool:
    if isinstance(html, bytes):
        html = html.replace(b"\0", b"").decode("latin1")  # tags are ASCII in every encoding, with zeros in UTF-16
    if html.count("<") < 250:
        return False
    stack: list[tuple[str, str]] = []  # names and attributes
    reopened: set[tuple[str, str]] = set()  # formatting that was never closed: the parser repeats it in every block
    depths = repairs = 0
    for _, is_end, name, attributes in (token.groups() for token in _TOKEN.finditer(html) if token[3]):
        name = name.lower()
        if is_end:
            repairs += _close(stack, name, reopened)
        elif name not in _NEVER_NESTED and not (attributes.endswith("/") and _is_in_drawing(stack)):
            while stack and stack[-1][0] in _IMPLIED_ENDS.get(name, ()):
                stack.pop()
            stack.append((name, attributes))
            repairs += len(reopened)
        depths += len(stack)
        if len(stack) > DEEPEST or depths > _MOST_DEPTHS or repairs > _MOST_REPAIRS:
            return True
    return False


def _is_in_drawing(stack: list[tuple[str, str]]) -> bool:
    return any(name in ("svg", "math") for name, _ in stack[:-20:-1])


def _close(stack: list[tuple[str, str]], name: str, reopened: set[tuple[str, str]]) -> int:
    """Applies an end tag to the stack. Returns the number of elements that were searched in vain."""
    for depth, (inner, _) in enumerate(reversed(stack), 1):
        if inner == name and name in _FORMATTING:  # the blocks inside it stay open
            del stack[-depth]
            return depth - 1
        if inner == name:
            if name not in _TABLE:
                reopened.update(tag for tag in stack[len(stack) - depth + 1 :] if tag[0] in _FORMATTING - {"a"})
            del stack[-depth:]
            return 0
        stops_it = inner in _TABLE or (inner in _BLOCKS and name not in _BLOCKS and name not in _FORMATTING)
        if inner in _SCOPE_MARKERS or (stops_it and name not in _TABLE):
            return depth
    return len(stack)
