"""The sentences of a text, which the encoder reads one at a time. So time and memory grow with the text's length."""

import re
from collections.abc import Iterator, Sequence

import sentencex

from grounding.structures.records import Span
from grounding.text.markup import BREAK, with_spans_of

# The longest Flickr30k caption has 82 words. Text that runs on for longer than this is cut.
LONGEST_SENTENCE = 100
_RUN_OF_WORDS = re.compile(rf"\S+(?:\s+\S+){{0,{LONGEST_SENTENCE - 1}}}")
# The splitter never ends a sentence inside quotation marks, so it does not get to see them.
_QUOTATION_MARK = re.compile(r"""["“”„«»]|(?<!\w)['‘’]|['‘’](?!\w)""")
_BLOCK = re.compile(f"[^{BREAK}]+")


def sentences_of(text: str, phrases: Sequence[Span] = ()) -> list[Span]:
    """Of a plain text. No sentence ends inside one of the `phrases`, and a single line break ends none."""
    text = with_spans_of(text, _QUOTATION_MARK.sub(" ", text), phrases)
    found: list[Span] = []
    for start, end in _split(text):
        goes_on = found and any(first < found[-1][1] and start < last for first, last in phrases)
        found.append((found.pop()[0] if goes_on else start, end))
    return found


def _split(text: str) -> Iterator[Span]:
    for block in _BLOCK.finditer(text):
        for sentence in sentencex.get_sentence_boundaries("en", block[0]):
            start, end = block.start() + sentence["start_index"], block.start() + sentence["end_index"]
            yield from (words.span() for words in _RUN_OF_WORDS.finditer(text, start, end))


def holding(sentences: Sequence[Span], phrases: Sequence[Span]) -> tuple[Span, ...]:
    """The sentences that have any of the phrases."""
    return tuple(one for one in sentences if any(start < one[1] and one[0] < end for start, end in phrases))
