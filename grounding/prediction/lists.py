"""Telling a list of labels from a sentence with commas. The chunker's phrases are the evidence."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

from grounding.structures.english import (
    COMMAND,
    CONJUNCTION,
    DETERMINERS,
    NAMING,
    NUMERALS,
    PRONOUNS,
    TITLES,
    is_link,
    is_participle,
    split_description,
    words_of,
)
from grounding.structures.records import Span

FindPhrases = Callable[[Sequence[str]], list[list[Span]]]

# A full stop after an initial or a title, or within a number, separates nothing.
_NO_TITLE = "".join(rf"(?<!\b{title})" for title in ("[a-z]", *TITLES))
_SEPARATOR = re.compile(rf"[\n\r\t;|/、，；。•·]|(?<!\d),|,(?!\d{{3}})|{_NO_TITLE}\.(?!\d)", re.IGNORECASE)
_COMMA = re.compile(rf" *, *(?:{CONJUNCTION} +)?", re.IGNORECASE)
_NUMBERING = re.compile(r"(?<!\S)\d+[.)]\s")
_HEADING = re.compile(r"[\w ]+:")
_CONJUNCTION = re.compile(rf"\s{CONJUNCTION}\s", re.IGNORECASE)
# An item less its bullet, number, conjunction and quotes.
_ITEM = re.compile(rf"""(?:[\s*\-–+"'“‘]|\d+\)|{CONJUNCTION}\s)*(.*?)[\s"'”’?!]*""", re.IGNORECASE | re.DOTALL)
_LONGEST_ITEM = 8


class Item(NamedTuple):
    """One entry of a list. `phrases` counts from its own start, and is empty for a plain label."""

    span: Span
    phrases: Sequence[Span]


def _opens_a_phrase(text: str) -> bool:
    """Whether it starts as a caption's phrases do, and as bare labels do not."""
    return any(word in DETERMINERS | NUMERALS for word in words_of(text)[:1])


def _covered(place: int, phrases: Sequence[Span]) -> bool:
    return any(start <= place < end for start, end in phrases)


def _between(text: str, cuts: Sequence[Span], start: int, end: int) -> list[Span]:
    starts, ends = [start, *(after for _, after in cuts)], [*(before for before, _ in cuts), end]
    matches = (_ITEM.fullmatch(text, *bounds) for bounds in zip(starts, ends, strict=True))
    return [match.span(1) for match in matches if match and words_of(match[1])]


def stretches(text: str, phrases: Sequence[Span]) -> list[Span]:
    """What stands between separators. A comma inside "a small, brown dog" or "with short, red hair" is not one."""
    start = heading.end() if (heading := _HEADING.match(text)) else 0
    if _NUMBERING.match(text[start:].lstrip()):
        return [
            item
            for numbered in _between(text, [match.span() for match in _NUMBERING.finditer(text)], start, len(text))
            for item in _between(text, [match.span() for match in _SEPARATOR.finditer(text, *numbered)], *numbered)
        ]
    whole = [
        (start, end)
        for start, end in phrases
        if _opens_a_phrase(text[start:end]) or any(map(is_link, text[:start].lower().split()[-1:]))
    ]
    separators = _SEPARATOR.finditer(text, start)
    cuts = [match.span() for match in separators if not (match[0] in ",/" and _covered(match.start(), whole))]
    return _between(text, cuts, start, len(text))


def _with_last_parted(text: str, items: Sequence[Span], phrases: Sequence[Span]) -> list[Span]:
    """Prose leaves out the last comma, as in "dog, collar and ball"."""
    *others, (start, end) = items
    cuts = [match.span() for match in _CONJUNCTION.finditer(text, start, end) if not _covered(match.start(), phrases)]
    if cuts and text[others[-1][1] : start].strip() == "," and not split_description(text[start : cuts[-1][0]])[1]:
        return [*others, *_between(text, cuts[-1:], start, end)]
    return list(items)


def _less_request(text: str, item: Span, phrases: Sequence[Span]) -> Span:
    """The first item, less "show me" or "where are". One word before a bare noun may be its own, as in "stop sign"."""
    start, end = item
    if phrases and start < (first := phrases[0][0]) < end:
        lead = words_of(text[start:first])
        if lead and not _leads_on(lead[0]) and (len(lead) > 1 or _opens_a_phrase(text[first:])):
            return first, end
    return (command.end() if (command := COMMAND.match(text, start, end)) else start), end


def _leads_on(word: str) -> bool:
    return is_link(word) or is_participle(word)


def are_names(texts: Sequence[str], find: FindPhrases) -> list[bool]:
    """Whether each is the name of one thing. The chunker knows sentences, so it is asked about the text inside one."""
    bare = [text for text in texts if DETERMINERS.isdisjoint(words_of(text)) and not COMMAND.match(text)]
    found = dict(zip(bare, find([NAMING.format(text) for text in bare]) if bare else (), strict=True))
    return [(0, NAMING.index("{") + len(text)) in found.get(text, ()) for text in texts]


def _is_one_thing(text: str, phrases: Sequence[Span]) -> bool:
    """Whether it is a thing, perhaps with a description, and not a sentence or several things."""
    thing = split_description(text)[0]
    return len(words_of(thing)) <= 2 or (0, len(thing)) in phrases or (0, len(text)) in phrases


def _reads_as_a_sentence(text: str, items: Sequence[Span], phrases: Sequence[Span]) -> bool:
    """Whether an item says more of another, as "smiling", "play in the snow" and "one with a hat" do."""
    is_closed = text.rstrip().endswith(".")
    for start, end in items:
        first, *rest = words_of(text[start:end])
        if split_description(text[start:end])[1] and (is_closed or first in PRONOUNS):
            return True
        if is_participle(first) and not rest and (is_closed or _opens_a_phrase(text)):
            return True
        # The chunker may leave out the first word of "frying pan", so two bare words prove nothing.
        if not _covered(start, phrases) and (len(rest) > 1 or (rest and (is_link(first) or _opens_a_phrase(text)))):
            return True
    return False


def as_list(text: str, items: Sequence[Span], phrases: Sequence[Span], find: FindPhrases) -> list[Item]:
    """The list's entries, or none for a sentence. `items` are the whole text's stretches, and `phrases` its phrases."""
    if len(items) < 2:
        return []
    only_commas = all(_COMMA.fullmatch(text, end, start) for (_, end), (start, _) in pairwise(items))
    items = _with_last_parted(text, items, phrases)
    items[0] = _less_request(text, items[0], phrases)
    texts = [text[start:end] for start, end in items]
    if max(len(words_of(one)) for one in texts) > _LONGEST_ITEM:
        return []
    # With no article before it, no full stop after it and no long item, nothing speaks against the literal reading.
    looks_like_prose = _opens_a_phrase(text) or text.rstrip().endswith(".") or max(map(len, map(words_of, texts))) > 3
    if only_commas and looks_like_prose and _reads_as_a_sentence(text, items, phrases):
        return []
    names = are_names([split_description(one)[0] for one in texts], find)
    own = [
        [] if is_name or _is_one_thing(one, found) else found
        for one, is_name, found in zip(texts, names, find(texts), strict=True)
    ]
    sentences = sum(map(bool, own))
    # Lines and semicolons are a surer sign of a list, so there a few items may be sentences.
    return [] if (sentences if only_commas else 2 * sentences >= len(own)) else list(map(Item, items, own))
