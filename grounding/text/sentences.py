"""The sentences of a text, which the encoder reads one at a time. So time and memory grow with the text's length."""

import re
from collections.abc import Sequence

import sentencex

from grounding.structures.records import Span

# The longest Flickr30k caption has 82 words. Text that runs on for longer than this is cut.
LONGEST_SENTENCE = 100
_RUN_OF_WORDS = re.compile(rf"\S+(?:\s+\S+){{0,{LONGEST_SENTENCE - 1}}}")
# HTML tags and entities, Markdown's stars, emoji, the hashtags that end a line, and the # of any other.
_MARKUP = re.compile(
    r"</?[a-z][^<>]{0,200}>|&#?\w{2,8};|\*+|[\u2600-\u27bf\ufe0f\u200d\U0001f000-\U0001faff]"
    r"|(?<=[^#\s])(?:\s+#[^\W\d]\w*){1,30}[ \t]*$|#(?=[^\W\d])",
    re.IGNORECASE | re.MULTILINE,
)


def without_markup(text: str, phrases: Sequence[Span] = ()) -> str:
    """With spaces in its place, so that positions stay as typed. One of the `phrases` that is all markup stays."""
    plain = _MARKUP.sub(lambda match: " " * len(match[0]), text)
    for start, end in (span for span in phrases if not plain[slice(*span)].strip()):
        plain = plain[:start] + text[start:end] + plain[end:]
    return plain


def sentences_of(text: str, phrases: Sequence[Span] = ()) -> list[Span]:
    """No sentence ends inside one of the `phrases`. A single line break ends none."""
    found: list[Span] = []
    for sentence in sentencex.get_sentence_boundaries("en", text):
        for words in _RUN_OF_WORDS.finditer(text, sentence["start_index"], sentence["end_index"]):
            goes_on = found and any(start < found[-1][1] and words.start() < end for start, end in phrases)
            found.append((found.pop()[0] if goes_on else words.start(), words.end()))
    return found


def holding(sentences: Sequence[Span], phrases: Sequence[Span]) -> tuple[Span, ...]:
    """The sentences that have any of the phrases."""
    return tuple(one for one in sentences if any(start < one[1] and one[0] < end for start, end in phrases))
