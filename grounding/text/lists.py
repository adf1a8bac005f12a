"""Telling a list of classes from a sentence with commas. The chunker's phrases are the evidence."""

import re
from collections.abc import Callable, Sequence

from grounding.structures.records import Span
from grounding.text.english import (
    CONJUNCTION,
    DETERMINERS,
    NAMING,
    NUMERALS,
    REQUEST,
    TITLES,
    split_description,
    words_of,
)
from grounding.text.markup import BREAK

FindPhrases = Callable[[Sequence[str]], list[list[Span]]]

# A full stop after an initial or a title, or within a number, separates nothing.
_NO_TITLE = "".join(rf"(?<!\b{title})" for title in ("[a-z]", *TITLES))
_SEPARATOR = re.compile(
    rf"^[\w ]+:|(?<!\S)\d+[.)]\s|[\n\r\t{BREAK};|/、，；。•·]|(?<!\d),|,(?!\d{{3}})|{_NO_TITLE}\.(?!\d)", re.IGNORECASE
)
_LETTER = re.compile(r"(?<!\S)[A-Z](?!\S)")
_CONJUNCTION = re.compile(rf"\s{CONJUNCTION}\s", re.IGNORECASE)
_AS_PROSE = re.compile(rf"""\w[.!?]["”)]?\s*(\Z|{BREAK})|\b({"|".join(sorted(DETERMINERS))})[ \t]*\r?\n""")
# Before an item stand its bullet, a conjunction and quotes.
_BEFORE_ITEM = re.compile(rf"""(?:[\s*\-–+"'“‘]|{CONJUNCTION}\s)*""", re.IGNORECASE)
_ITEM = re.compile(r""".*[^\s"'”’?!]""", re.DOTALL)


def stretches(text: str, more: Sequence[Span] = ()) -> list[Span]:
    """What stands between the separators, and any `more` cuts."""
    cuts = sorted([*(match.span() for match in _SEPARATOR.finditer(text)), *more])
    starts, ends = [0, *(after for _, after in cuts)], [*(before for before, _ in cuts), len(text)]
    items = []
    for start, end in zip(starts, ends, strict=True):
        before = _BEFORE_ITEM.match(text, start, end)
        if before and (item := _ITEM.match(text, before.end(), end)) and words_of(item[0]):
            items.append(item.span())
    return items


def _is_all_phrases(text: str, item: Span, phrases: Sequence[Span]) -> bool:
    """Whether it has no word between its phrases, such as a verb."""
    inside = (text[start:end] for start, end in phrases if item[0] <= start and end <= item[1])
    return words_of(" ".join(inside)) == words_of(text[slice(*item)])


def are_names(texts: Sequence[str], find: FindPhrases) -> list[bool]:
    """Whether each is the name of one thing. The chunker knows sentences, so it is asked about the text inside one."""
    # A name holds no determiner. The capital of "grade A egg" is none.
    bare = [text for text in texts if DETERMINERS.isdisjoint([*words_of(text)[:1], *text.split()])]
    bare = [text for text in bare if not REQUEST.match(text)]
    found = dict(zip(bare, find([NAMING.format(text) for text in bare]) if bare else (), strict=True))
    return [(0, NAMING.index("{") + len(text)) in found.get(text, ()) for text in texts]


def as_list(text: str, phrases: Sequence[Span], find: FindPhrases) -> list[Span]:
    """The items of a list, or none for a sentence. `phrases` are the chunker's, in the whole text."""
    if len(items := stretches(text)) < 2:
        return []
    # Prose leaves out the last comma, as in "dog, collar and ball".
    cuts = [match.span() for match in _CONJUNCTION.finditer(text, *items[-1])]
    if cuts and not any(start <= cuts[-1][0] < end for start, end in phrases):
        items = stretches(text, cuts[-1:])
    if request := REQUEST.match(text, *items[0]):
        items[0] = request.end(), items[0][1]
    if words_of(text[items[0][0] :])[0] in DETERMINERS | NUMERALS or _AS_PROSE.search(text):
        # It begins, wraps or ends as prose does, so it is prose unless it holds nothing but phrases.
        return items if all(_is_all_phrases(text, item, phrases) for item in items) else []
    things = [split_description(text[start:end])[0] for start, end in items]
    # A letter that stands alone, as in "type A valve", is part of a name.
    long = [thing for thing in things if len(words_of(_LETTER.sub("", thing))) > 2]
    are_whole = ((0, len(thing)) in found for thing, found in zip(long, find(long), strict=True))
    sentences = list(map(max, are_whole, are_names(long, find))).count(False)
    # Lines and semicolons are a surer sign of a list than commas, so there a few items may read as sentences.
    return items if 2 * sentences < (1 if "," in text else len(items)) else []
