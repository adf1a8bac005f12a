"""The little English grammar that is needed to find what a phrase is about."""

import re
from collections import Counter
from collections.abc import Iterable

_WORD = re.compile(r"\w[\w-]*")

DETERMINERS = frozenset("a an the this these those his her its their my your our some another every each all".split())
NUMERALS = frozenset("one two three four five six seven eight nine ten several many".split())
_OPENS_DESCRIPTION = frozenset(
    """in on at with without near nearest behind under underneath beneath beside next by above below over between from
    inside outside to towards toward against atop around that who whose which dressed closest farthest furthest
    wearing holding carrying standing sitting seated lying walking running""".split()
)
_NOUNS_IN_ING = frozenset(
    """building ring string king swing thing something clothing railing painting ceiling wedding earring awning wing
    sibling spring sling duckling dumpling drawing opening clearing crossing lighting gathering landing""".split()
)
# In "a group of people" the head follows "of"; in "the side of a road" it comes before.
_AMOUNTS = frozenset(
    """group groups pair pairs couple bunch crowd set lot lots number piece pieces kind type sort pack herd flock row
    line pile stack team trio all both each some one two three four five several many""".split()
)


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def last_word(phrase: str) -> str:
    """The head of nearly every noun phrase that holds no description."""
    words = words_of(phrase)
    return words[-1] if words else phrase


def is_link(word: str) -> bool:
    """Whether it leads from a thing to what is said of it, as "in" and "wearing" do."""
    return word in _OPENS_DESCRIPTION


def is_participle(word: str) -> bool:
    return word.endswith("ing") and word not in _NOUNS_IN_ING


def split_description(phrase: str) -> tuple[str, str]:
    """The thing itself, and what is said of it afterwards.

    >>> split_description("a boy in a striped shirt")
    ('a boy', 'a striped shirt')
    >>> split_description("a running dog")
    ('a running dog', '')
    """
    found = list(_WORD.finditer(phrase))
    words = [match[0].lower() for match in found]

    def links(index: int) -> bool:
        leads_on = index + 1 < len(words) and (
            words[index + 1] in DETERMINERS or words[index + 1] in _OPENS_DESCRIPTION
        )
        return words[index] in _OPENS_DESCRIPTION or (is_participle(words[index]) and leads_on)

    for start in range(1, len(words) - 1):
        if words[start - 1] not in DETERMINERS and links(start):
            rest = next((index for index in range(start, len(words)) if not links(index)), start)
            return phrase[: found[start - 1].end()], phrase[found[rest].start() :]
    return phrase, ""


def head_word(phrase: str) -> str:
    """The noun that a phrase is about, in lower case.

    >>> [head_word(phrase) for phrase in ("his brown dog", "a boy in a hat", "a group of men", "the side of a road")]
    ['dog', 'boy', 'men', 'side']
    """
    thing = split_description(phrase)[0]
    words = words_of(thing)
    for index in range(1, len(words)):
        if words[index] == "of" and words[index - 1] not in _AMOUNTS:
            return words[index - 1]
    return last_word(thing)


def commonest_last_words(phrases: Iterable[str]) -> list[str]:
    counts: Counter[str] = Counter()
    for phrase, times in Counter(phrases).items():
        counts[last_word(phrase)] += times
    return sorted(counts, key=lambda word: (-counts[word], word))
