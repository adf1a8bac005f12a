"""A caption as a user types it, with any phrases marked in [square brackets]."""

import re

from grounding.errors import GroundingError
from grounding.io import limits
from grounding.structures.records import Span
from grounding.text.markup import plain_text, with_spans_of

_MARKED = re.compile(r"\[([^\[\]]*)\]")


def check_typed(text: str, what: str) -> None:
    limits.check_caption(text, 1, what)
    if not text.strip():
        raise GroundingError(f"{what} is empty. Describe what the photo shows.")
    if re.search("[\ud800-\udfff]", text):
        raise GroundingError(f"{what}, {text!r:.200}, is not valid Unicode. Give it as UTF-8.")


def read_marks(caption: str) -> tuple[str, list[Span]]:
    """The caption's plain text, in which positions stay as typed, and the span inside each pair of brackets."""
    check_typed(caption, "The caption")
    plain = plain_text(caption)
    limits.check_caption(caption, plain.count("["), "The caption")
    text = _MARKED.sub(r" \1 ", plain)
    if stray := re.search(r"[\[\]]", text):
        raise GroundingError(
            f"The bracket at character {stray.start()} of {caption!r:.200} is unmatched or nested. "
            "Mark phrases as in: [a man] feeds [his dog]"
        )
    spans = []
    for match in _MARKED.finditer(plain):
        if not match[1].strip():
            # A mark is answered even if it holds nothing but an emoji.
            text = with_spans_of(caption, text, [match.span(1)])
        inside = text[slice(*match.span(1))]
        if not (words := inside.strip()):
            raise GroundingError(f"The brackets at character {match.start()} of {caption!r:.200} hold no phrase.")
        start = match.start(1) + inside.index(words)
        spans.append((start, start + len(words)))
    return text, spans
