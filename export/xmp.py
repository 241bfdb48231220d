"""Puts keywords into an XMP packet. It splices bytes, so all else in the packet stays exactly as it was.

The keywords that tagmine added are listed in a property of its own. Only those are ever taken out again.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from xml.parsers import expat
from xml.sax.saxutils import escape, quoteattr

from ..sources.photos.xmp import ADDED, HIERARCHY, RDF, SUBJECT, TAGS_LIST, Property
from ..store.text.spelling import normalise

_EMPTY = f'<x:xmpmeta xmlns:x="adobe:ns:meta/">\n<rdf:RDF xmlns:rdf="{RDF}">\n</rdf:RDF>\n</x:xmpmeta>\n'.encode()
_NOT_XML = re.compile("[\0-\x1f\ud800-\udfff\ufffe\uffff]")

Edit = tuple[int, int, str]  # the bytes from a start to an end, and what takes their place


class BadSidecar(Exception):
    """Says why a sidecar cannot be changed safely."""


@dataclass
class _Element:
    name: tuple[str, ...]  # its namespace and local name
    prefix: str  # with its colon, or empty
    attributes: dict[tuple[str, ...], str]
    start: int
    closing: int = 0  # where its end tag starts, which is `end` if it has none
    end: int = 0
    text: str = ""
    children: list[_Element] = field(default_factory=list)

    def find(self, *name: str) -> Iterator[_Element]:
        for child in self.children:
            yield from [child] if child.name == name else child.find(*name)

    def removing(self, packet: bytes) -> Edit:
        return len(packet[: self.start].rstrip()), self.end, ""

    def appending(self, packet: bytes, content: str) -> Edit:
        """Returns the edit that adds to the end of this element."""
        if self.closing == self.end:
            return self.end - 2, self.end, f">{content}</{self.prefix}{self.name[1]}>"
        return (place := len(packet[: self.closing].rstrip())), place, content


def with_keywords(packet: bytes, keywords: Sequence[str]) -> bytes:
    """Returns a packet, which may be empty, with these keywords in place of those that tagmine added before."""
    base = packet if packet.strip() else _EMPTY
    if (root := next(_parse(base).find(RDF, "RDF"), None)) is None:
        raise BadSidecar("the sidecar is not XMP")
    lists = {kind: found for kind in (SUBJECT, HIERARCHY, TAGS_LIST, ADDED) if (found := _property(root, kind))}
    old = {item.text for item in lists[ADDED].find(RDF, "li")} if ADDED in lists else set()
    users = {
        normalise(item.text.rpartition(kind.separator or "\0")[2])
        for kind, found in lists.items()
        for item in found.find(RDF, "li")
        if item.text not in old
    }
    wanted = dict.fromkeys(_NOT_XML.sub(" ", keyword) for keyword in keywords)
    new = [keyword for keyword in wanted if normalise(keyword) not in users]
    disowned = old - set(new)
    gone = {keyword for keyword in disowned if normalise(keyword) not in users}  # the user has adopted the others
    edits: list[Edit] = []
    for kind, found in lists.items():
        edits += _updating(base, found, disowned if kind is ADDED else gone, [*filter(kind.can_hold, new)])
    # Some programs read only a hierarchy if there is one, so a new one would hide the user's keywords.
    missing = [kind for kind in (SUBJECT, *[HIERARCHY] * (not users), ADDED) if kind not in lists]
    if new and missing:
        edits.append(root.appending(base, _description(root, missing, new)))
    for start, end, text in sorted(edits, reverse=True):
        base = base[:start] + text.encode() + base[end:]
    return base if edits else packet


def _property(root: _Element, kind: Property) -> _Element | None:
    """Returns a property's element, whose one child is the Bag or Seq of its values, or None if there is none."""
    name = kind.namespace, kind.name
    found = [child for description in root.children for child in description.children if child.name == name]
    if not found and not any(name in description.attributes for description in root.children):
        return None
    if len(found) != 1 or [child.name for child in found[0].children] not in ([(RDF, "Bag")], [(RDF, "Seq")]):
        raise BadSidecar(f"the sidecar's {kind.prefix}:{kind.name} is not one list")
    return found[0]


def _updating(packet: bytes, found: _Element, gone: set[str], new: list[str]) -> list[Edit]:
    """Returns the edits that change a property's values. One that loses its last value is removed."""
    [values] = found.children
    present = {item.text for item in values.children}
    if present and present <= gone and not new:
        return [found.removing(packet)]
    items = _items(values.prefix, [keyword for keyword in new if keyword not in present])
    removals = [item.removing(packet) for item in values.children if item.text in gone]
    return [*removals, values.appending(packet, items)] if items else removals


def _items(prefix: str, keywords: Sequence[str]) -> str:
    return "".join(f"\n    <{prefix}li>{escape(keyword)}</{prefix}li>" for keyword in keywords)


def _description(root: _Element, kinds: Sequence[Property], keywords: list[str]) -> str:
    """Returns a new description with these properties. XMP wants all descriptions to be about the same thing."""
    about = next((about for child in root.children if (about := child.attributes.get((RDF, "about")))), "")
    spaces = "".join(f'\n  xmlns:{kind.prefix}="{kind.namespace}"' for kind in kinds)
    spaces += "" if root.prefix == "rdf:" else f' xmlns:rdf="{RDF}"'
    content = ""
    for kind in kinds:
        tag, items = f"{kind.prefix}:{kind.name}", _items("rdf:", [*filter(kind.can_hold, keywords)])
        content += f"\n  <{tag}>\n   <rdf:Bag>{items}\n   </rdf:Bag>\n  </{tag}>"
    return f"\n <rdf:Description rdf:about={quoteattr(about)}{spaces}>{content}\n </rdf:Description>"


def _parse(packet: bytes) -> _Element:
    """Returns the document's elements, each with its place in the bytes."""
    parser, opened = expat.ParserCreate(namespace_separator=" "), [_Element((), "", {}, 0)]

    def start(name: str, attributes: dict[str, str]) -> None:
        parts, named = name.split(" "), {tuple(key.split(" ")[:2]): value for key, value in attributes.items()}
        element = _Element(tuple(parts[:2]), f"{parts[2]}:" if parts[2:] else "", named, parser.CurrentByteIndex)
        opened[-1].children.append(element)
        opened.append(element)

    def end(_name: str) -> None:
        element, place = opened.pop(), parser.CurrentByteIndex
        is_lone_tag = not element.children and not element.text and packet.endswith(b"/>", 0, place)
        element.closing, element.end = place, place if is_lone_tag else packet.index(b">", place) + 1

    def text(data: str) -> None:
        opened[-1].text += data

    def declaration(_version: str, encoding: str | None, _standalone: int) -> None:
        if (encoding or "utf-8").lower() != "utf-8":
            raise BadSidecar("the sidecar is not in UTF-8")

    def doctype(*_: object) -> None:
        raise BadSidecar("the sidecar has a DOCTYPE, which XMP does not allow")

    parser.namespace_prefixes = True
    parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start, end, text
    parser.XmlDeclHandler, parser.StartDoctypeDeclHandler = declaration, doctype
    if b"\0" in (content := packet.rstrip(b"\0")):  # some programs pad the end
        raise BadSidecar("the sidecar is not in UTF-8")
    try:
        parser.Parse(content, True)
    except expat.ExpatError:
        raise BadSidecar("the sidecar is not well-formed XML") from None
    return opened[0]
