"""Text as people paste it, less its Markdown, HTML and other notation. Every character keeps its position."""

import html
import itertools
import re
from collections.abc import Iterable, Iterator
from html.parser import HTMLParser
from typing import Any

import pyromark

from grounding.structures.records import Span

# Stands just after a paragraph, a heading, a list item or a table cell. It is white space, and ends a sentence.
BREAK = "\u2029"

_OPTIONS = pyromark.Options.ENABLE_TABLES | pyromark.Options.ENABLE_STRIKETHROUGH | pyromark.Options.ENABLE_TASKLISTS
_MARKDOWN_TEXT = {"Text", "Code", "Html", "InlineHtml"}
_MARKDOWN_BLOCKS = {"Paragraph", "Heading", "Item", "List", "TableCell", "CodeBlock"}
_HTML_BLOCKS = re.compile(r"p|div|li|br|h[1-6r]|t[dhr]|d[dt]|(fig)?caption|blockquote|title")
_HTML_HIDDEN = {"script", "style", "sup"}
_BULLET = re.compile(r"^([ \t]*)[•◦▪‣–—](?= )", re.MULTILINE)
_ENTITY = re.compile(r"&#?\w{2,8};")
# What neither parser knows.
_NOTATION = re.compile(
    r"""
    # A footnote or a citation.
    \[ (?: \^\w+ | \d[\d\s,;–-]* | citation\ needed | [^][]{1,80} (?:,|et\ al\.?)\ (?:19|20)\d\d[a-z]? ) \]
    # A list's number inside a line.
    | (?<!\S) \(\d{1,2}\) | (?<=[.!?:]\s) \d{1,2}[.)] (?=\s+[A-Z][a-z\s])
    # An address, a stray star, a raised number or an emoji.
    | (?:https?://|www\.) [^\s<>\[\]]* [\w/] | [*`¹²³⁰⁴-⁹\u2600-\u27bf\ufe0f\u200d\U0001f000-\U0001faff]
    # The hashtags that end a line, and the sign of any other.
    | (?<=[^\#\s]) (?:\s+\#[^\W\d]\w*){1,30} [ \t]* (?=$|\u2029) | \# (?=[^\W\d])
    """,
    re.VERBOSE | re.MULTILINE,
)


def plain_text(typed: str) -> str:
    """As long as `typed`, with white space for all that is not its words."""
    text = _BULLET.sub(r"\1-", typed)
    text = _keeping(text, _markdown_pieces(text))
    if "<" in text:
        text = _keeping(text, _HtmlPieces(text).pieces)
    text = _ENTITY.sub(lambda match: html.unescape(match[0]).ljust(len(match[0])), text)
    return _NOTATION.sub(lambda match: _blank(match[0]), text)


def with_spans_of(source: str, text: str, spans: Iterable[Span]) -> str:
    """`text`, with these spans as they are in `source`."""
    characters = list(text)
    for start, end in spans:
        characters[start:end] = source[start:end]
    return "".join(characters)


def _blank(text: str) -> str:
    return re.sub(r"\S", " ", text)


def _keeping(text: str, pieces: Iterable[Span | None]) -> str:
    """With only these pieces. None stands for the edge of a block."""
    characters, end = list(_blank(text)), 0
    for piece in pieces:
        if piece:
            start, end = piece
            characters[start:end] = text[start:end]
        elif 0 < end < len(text):
            characters[end] = BREAK
    return "".join(characters)


def _markdown_pieces(text: str) -> Iterator[Span | None]:
    # The parser counts bytes.
    starts = itertools.accumulate((len(character.encode()) for character in text), initial=0)
    positions = {byte: position for position, byte in enumerate(starts)}
    for event, place in pyromark.events_with_range(text, options=_OPTIONS):
        kind, content = _name_and_content(event)
        if kind in _MARKDOWN_TEXT:
            yield positions[place["start"]], positions[place["end"]]
        elif kind in ("Start", "End") and _name_and_content(content)[0] in _MARKDOWN_BLOCKS:
            yield None


def _name_and_content(event: Any) -> tuple[str, Any]:
    return (event, None) if isinstance(event, str) else next(iter(event.items()))


class _HtmlPieces(HTMLParser):
    def __init__(self, text: str) -> None:
        super().__init__(convert_charrefs=False)
        self.pieces: list[Span | None] = []
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", text))]
        self._is_hidden = False
        # Entities are text here, and are read afterwards.
        self.feed(text.replace("&", "+"))
        self.close()

    def handle_data(self, data: str) -> None:
        line, column = self.getpos()
        if not self._is_hidden:
            start = self._line_starts[line - 1] + column
            self.pieces.append((start, start + len(data)))

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.handle_endtag(tag)
        self._is_hidden |= tag in _HTML_HIDDEN

    def handle_endtag(self, tag: str) -> None:
        self._is_hidden &= tag not in _HTML_HIDDEN
        if _HTML_BLOCKS.fullmatch(tag):
            self.pieces.append(None)
