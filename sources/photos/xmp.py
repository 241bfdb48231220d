"""Reads an XMP packet, and names the properties that hold keywords."""

from typing import NamedTuple
from xml.etree import ElementTree

from .boilerplate import written
from .description import BadMetadata, Description, separated

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_DC = "http://purl.org/dc/elements/1.1/"


class Property(NamedTuple):
    namespace: str
    prefix: str
    name: str
    separator: str | None = None  # between the levels of a hierarchy

    def can_hold(self, keyword: str) -> bool:
        return not self.separator or self.separator not in keyword


SUBJECT = Property(_DC, "dc", "subject")
HIERARCHY = Property("http://ns.adobe.com/lightroom/1.0/", "lr", "hierarchicalSubject", "|")
TAGS_LIST = Property("http://www.digikam.org/ns/1.0/", "digiKam", "TagsList", "/")
ADDED = Property("urn:tagmine:xmp:1/", "tagmine", "added")  # the keywords that tagmine's export put in


def _tag(kind: Property) -> str:
    return f"{{{kind.namespace}}}{kind.name}"


# Programs write one hierarchy in several of these, so the first that is there gives the levels.
_HIERARCHIES = {
    _tag(HIERARCHY): "|",
    _tag(TAGS_LIST): "/",
    "{http://ns.microsoft.com/photo/1.0/}LastKeywordXMP": "/",
    "{http://ns.microsoft.com/photo/1.0}LastKeywordXMP": "/",
    "{http://ns.iview-multimedia.com/mediapro/1.0/}CatalogSets": "|",
}
# The field of a `Description` that each property fills, best first.
_TEXTS = {
    f"{{{_DC}}}description": "caption",
    "{http://ns.adobe.com/tiff/1.0/}ImageDescription": "caption",
    "{http://ns.adobe.com/exif/1.0/}UserComment": "caption",
    "{http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/}AltTextAccessibility": "caption",
    f"{{{_DC}}}title": "title",
    "{http://ns.adobe.com/photoshop/1.0/}Headline": "title",
    f"{{{_DC}}}creator": "owner",
    "{http://creativecommons.org/ns#}license": "licence",
    "{http://ns.adobe.com/xap/1.0/rights/}UsageTerms": "licence",
    "{http://ns.adobe.com/xap/1.0/rights/}WebStatement": "licence",
    f"{{{_DC}}}rights": "licence",
}
_SUBJECT, _ADDED = _tag(SUBJECT), _tag(ADDED)
_WANTED = frozenset([_SUBJECT, _ADDED, *_HIERARCHIES, *_TEXTS])
_ROOT, _RESOURCE = f"{{{RDF}}}RDF", f"{{{RDF}}}resource"
_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
_INTERNAL = ("darktable|", "darktable/", "_Digikam_Internal_Tags_")  # the roots of programs' own notes


def read_xmp(packet: bytes) -> tuple[Description, set[str]]:
    """Returns what a packet says, and the keywords that it shows to be a program's, or mere copies of a hierarchy."""
    values, texts = _values(packet), {}
    for name, role in _TEXTS.items():
        if name in values and not texts.get(role):
            texts[role] = written(values[name][0]) if role in ("caption", "title") else values[name][0]
    tags, foreign = _keywords(values)
    return Description(tags, **texts), foreign


def _keywords(values: dict[str, list[str]]) -> tuple[list[str], set[str]]:
    added = set(values.get(_ADDED, ()))
    foreign, levels = added.copy(), []
    for name, separator in _HIERARCHIES.items():
        is_first = not levels
        for path in values.get(name, ()):
            if path.startswith(_INTERNAL):  # darktable also lists each level of `darktable|format|nef` as a keyword
                foreign.update(path.split(separator))
            elif is_first and path not in added:
                levels += path.split(separator)
            if separator in path:
                foreign.add(path)
    flat = [word for word in values.get(_SUBJECT, ()) if word not in foreign and not word.startswith(_INTERNAL)]
    return flat + levels if levels else separated(flat), foreign


def _values(packet: bytes) -> dict[str, list[str]]:
    """Returns the values of the wanted properties. Those of other documents, nested in a history, do not count."""
    values = {}
    for description in _parse(packet):
        for name, text in description.items():
            if name in _WANTED and text.strip():
                values[name] = [text.strip()]
        for element in description:
            if element.tag in _WANTED and (texts := _texts(element)):
                values[element.tag] = texts
    return values


def _texts(element: ElementTree.Element) -> list[str]:
    """Returns a property's one value, or those of its list, the default language first."""
    if not len(element):
        return [text] if (text := (element.text or element.get(_RESOURCE, "")).strip()) else []
    items = element[0]
    if len(items) > 1 and items[0].get(_LANGUAGE):
        items = sorted(items, key=lambda item: item.get(_LANGUAGE) != "x-default")
    return [text for item in items if item.text and (text := item.text.strip())]


def _parse(packet: bytes) -> ElementTree.Element:
    if b"\0" not in packet[:4]:  # it is not UTF-16, so the padding and any litter around the document can go
        packet = packet[packet.find(b"<") : packet.find(b">", packet.rfind(b"</")) + 1]
    try:
        root = next(ElementTree.fromstring(packet).iter(_ROOT), None)
    except ElementTree.ParseError, LookupError, ValueError:
        raise BadMetadata("is not well-formed XML") from None
    if root is None:
        raise BadMetadata("is not XMP")
    return root
