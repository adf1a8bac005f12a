"""The XML that Pascal VOC and Flickr30k Entities keep their boxes in."""

import math
from xml.etree import ElementTree

from grounding.errors import GroundingError


def parse_xml(content: bytes, source: object, remedy: str) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(content.lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise GroundingError(f"{source} is not valid XML: {error}. {remedy}") from None


def number_in(parent: ElementTree.Element, tag: str, source: object, remedy: str) -> float:
    text = parent.findtext(tag)
    try:
        if math.isfinite(value := float(text or "")):
            return value
    except ValueError:
        pass
    raise GroundingError(f"{source}: <{tag}> must be a number, got {text!r}. {remedy}")
