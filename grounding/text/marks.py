"""A caption as a user types it, with any phrases marked in [square brackets]."""

import re

from grounding.errors import GroundingError
from grounding.io import limits
from grounding.structures.records import Span

_MARKED = re.compile(r"\[([^\[\]]*)\]")


def check_typed(text: str, what: str, phrases: int = 1) -> None:
    limits.check_caption(text, phrases, what)
    if not text.strip():
        raise GroundingError(f"{what} is empty. Describe what the photo shows.")
    if re.search("[\ud800-\udfff]", text):
        raise GroundingError(f"{what}, {text!r:.200}, is not valid Unicode. Give it as UTF-8.")


def read_marks(caption: str) -> tuple[str, list[Span]]:
    """The caption with a space for each bracket, so that positions stay as typed, and the span inside each pair."""
    check_typed(caption, "The caption", caption.count("["))
    text = _MARKED.sub(r" \1 ", caption)
    if stray := re.search(r"[\[\]]", text):
        raise GroundingError(
            f"The bracket at character {stray.start()} of {caption!r:.200} is unmatched or nested. "
            "Mark phrases as in: [a man] feeds [his dog]"
        )
    spans = []
    for match in _MARKED.finditer(caption):
        if not (words := match[1].strip()):
            raise GroundingError(f"The brackets at character {match.start()} of {caption!r:.200} hold no phrase.")
        start = match.start(1) + match[1].index(words)
        spans.append((start, start + len(words)))
    return text, spans
