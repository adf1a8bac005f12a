"""The rules of English: word lists, what a phrase is about, and plurals."""

import functools
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

_WORD = re.compile(r"\w[\w-]*")

DETERMINERS = frozenset("a an the this these those his her its their my your our some another every each all".split())
NUMERALS = frozenset("one two three four five six seven eight nine ten several many".split())
_OPENS_DESCRIPTION = frozenset(
    """in on at with without near nearest behind under underneath beneath beside next by above below over between from
    inside outside to towards toward against atop around that who whose which dressed closest farthest furthest
    wearing holding carrying seated""".split()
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
# Unlike "the head", "the top" of something has no look of its own to search for.
_STRETCHES = frozenset(
    """side sides top bottom edge middle center centre front back rear end corner base inside outside interior surface
    part rest half left right""".split()
)
_PART_OF = re.compile(
    r"(?:the +|(?!an? ))(\w[\w -]*?) +of +((?:the|an?|this|that|his|her|its|their) .+)", re.IGNORECASE
)

_SIDE = r"(?:(?:far|very|top|bottom|upper|lower)[ -])?(?:left|right)(?:-hand)?(?: side| edge| corner)?"
_PLACE = rf"(?:{_SIDE}|middle|center|centre|foreground|background)"
_PLACE_PHRASE = re.compile(rf"(?:the|his|her|its|their) +(?:{_SIDE} of\s+|{_PLACE}$)", re.IGNORECASE)
_PLACED = re.compile(rf"\b(?:on|to|at|in|from) +(?:the +)?{_PLACE}\b", re.IGNORECASE)
_ANOTHER = re.compile(r"another|a (?:second|third|fourth|different)|(the other)\b", re.IGNORECASE)
_DEFINITE = ("the", "this", "that", "these", "those")
# Beginning so, a phrase tells nobody apart.
VAGUE = ("his", "her", "its", "their", "something", "other", "another")
OWNING = ("in", "with", "wearing", "holding", "carrying", "dressed in", "on", "riding")
_EVERY = frozenset("every each all".split())
_NEGATION = re.compile(r"\b(no(?!\. ?\d)|not|non|without|w/?o|sans|lacking|missing|\w+n['’]t)\b\.?", re.IGNORECASE)
_WRITING = re.compile(
    r"""
    (?<=\w) ,?\ + (["“][^"“”]{1,80}["”] | ['‘]\w[^'‘’]{0,80}['’](?!\w))
    | ((?i:\b(?:number(?:ed)?|no\.)\ ?|\#) \d+)
    | \b(?:says?|saying|reads?|reading|marked|labell?ed|words?)\ + ([A-Z\d]{2,}\b(?:\ [A-Z\d]{2,}\b)*)
    """,
    re.VERBOSE,
)
CONJUNCTION = "(?:and|or|&)"
REQUEST = re.compile(r"(?:find|detect) +(?=\w)", re.IGNORECASE)
# A sentence in which the name of any thing can stand.
NAMING = "the {} is here ."
# A full stop after one of these ends no sentence.
TITLES = ("St", "Mr", "Dr", "Mrs", "Ms", "Mt")

PEOPLE = frozenset(
    """person man woman boy girl child kid guy lady baby toddler adult teenager teen player worker male female
    gentleman youth infant student rider skier surfer snowboarder skateboarder cyclist biker runner dancer musician
    singer climber hiker swimmer athlete soldier officer someone mother father friend performer""".split()
)
_MALE = frozenset("man boy guy male gentleman father dad groom son brother husband businessman cowboy".split())
_FEMALE = frozenset("woman girl lady female mother mom bride daughter sister wife waitress cheerleader".split())
CROWDS = frozenset("people crowd group audience spectators team family couple band others bunch pair".split())
WORN = frozenset(
    """shirt t-shirt jacket coat dress hat cap helmet pants jeans shorts skirt sweater sweatshirt hoodie top vest suit
    uniform jersey outfit scarf glasses sunglasses goggles swimsuit bikini trunks costume robe apron tie blouse clothes
    clothing shoes boots gloves wetsuit collar harness backpack headband mask""".split()
)
_UNWORN = re.compile(r"\b(?:no({0})s?|({0})less|un({0})ed)$".format("|".join(sorted(WORN))), re.IGNORECASE)
BODY_PARTS = frozenset(
    """hair hand arm leg foot face head mouth eye tongue nose ear finger beard back shoulder knee paw tail tooth
    lap""".split()
)
# Captions leave these out far more often than photos do, so silence does not show that they are absent.
TAKEN_FOR_GRANTED = BODY_PARTS | frozenset(
    "shirt pant shoe clothe clothing outfit top ground sky air floor wall background something one other".split()
)
COLOURS = ("black", "grey", "white", "red", "orange", "yellow", "green", "blue", "purple", "pink", "brown", "tan")
NUMBERS = {2: "two", 3: "three", 4: "four", 5: "five", 6: "six"}


class Pronouns(NamedTuple):
    subject: str
    object: str
    possessive: str


HE, SHE = Pronouns("he", "him", "his"), Pronouns("she", "her", "her")
IT, THEY = Pronouns("it", "it", "its"), Pronouns("they", "them", "their")
PRONOUNS = frozenset((*HE, *SHE, *IT, *THEY))
_POSSESSOR = re.compile(r"(?:(his|her|its|their)|(.*\w) ?(?:['’]s|(?<=s)['’]))\s+(?=\w)", re.IGNORECASE | re.DOTALL)


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def last_word(phrase: str) -> str:
    """The head of nearly every noun phrase that holds no description."""
    words = words_of(phrase)
    return words[-1] if words else phrase


def colours_in(text: str) -> set[str]:
    return set(COLOURS).intersection(re.findall(r"\w+", text.lower().replace("gray", "grey")))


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


@functools.cache
def _inflect() -> Any:
    # Imported late, since it takes two seconds.
    import inflect

    return inflect.engine()


@functools.lru_cache(2**16)
def singular(noun: str) -> str:
    """The library takes "bus" for a plural, as it does any word that ends so.

    >>> list(map(singular, ("knives", "men", "bus", "dress")))
    ['knife', 'man', 'bus', 'dress']
    """
    return noun if len(noun) < 3 or noun.endswith("us") else _inflect().singular_noun(noun) or noun


@functools.lru_cache(2**16)
def plural(noun: str) -> str:
    """Of a noun that may be plural already.

    >>> list(map(plural, ("knife", "sheep", "wine glass", "skis")))
    ['knives', 'sheep', 'wine glasses', 'skis']
    """
    return noun if singular(noun) != noun else _inflect().plural_noun(noun)


def class_of(head: str) -> str:
    """The name under which a label file gathers the phrases with that head.

    >>> list(map(class_of, ("zebras", "people", "shorts", "each", "other")))
    ['zebra', 'person', 'shorts', '', '']
    """
    if head in DETERMINERS | NUMERALS | PRONOUNS or head in ("other", "others", "both"):
        return ""
    return head if head in WORN else singular(head)


def with_article(noun: str) -> str:
    """The common case spares a prediction the library's import.

    >>> list(map(with_article, ("apple", "unicorn", "hour", "RBC", "dog")))
    ['an apple', 'a unicorn', 'an hour', 'an RBC', 'a dog']
    """
    return f"a {noun}" if re.match("(?i:[bcdfgjklmnpqrstvwz])[a-z]", noun) else _inflect().a(noun)


def may_be_a_class(phrase: str) -> bool:
    """Whether a phrase that stands alone has no article, number or description, which would pick some things out.

    >>> [may_be_a_class(one) for one in ("dog", "every red ball", "a dog", "two dogs", "dog on a mat")]
    [True, True, False, False, False]
    """
    *before, _ = words_of(phrase) or [""]
    has_article = bool(before) and before[0] in (DETERMINERS | NUMERALS) - _EVERY
    return not (has_article or split_description(phrase)[1])


def is_surely_a_class(phrase: str) -> bool:
    """As "every dog" is. So is "left hand", which is its owner's left and not the photo's."""
    return may_be_a_class(phrase) and (asks_for_all(phrase) or last_word(phrase) in BODY_PARTS)


def past_place(phrase: str) -> int:
    """Where the name of a thing begins, in a phrase that may open with a place. A place alone names nothing.

    >>> [one[past_place(one) :] for one in ("the left", "the right of the catcher", "the left hand")]
    ['', 'the catcher', 'the left hand']
    """
    match = _PLACE_PHRASE.match(phrase)
    return match.end() if match else 0


def gives_a_place(text: str) -> bool:
    """As "sits on the left" does."""
    return bool(_PLACED.search(text))


def definite_modifiers(phrase: str) -> set[str] | None:
    """The words between the article and the noun of a phrase that speaks of a known thing. None for any other.

    >>> list(map(definite_modifiers, ("this same dog", "the brown dog", "a dog")))
    [set(), {'brown'}, None]
    """
    words = words_of(phrase)
    return set(words[1:-1]) - {"same"} if len(words) > 1 and words[0] in _DEFINITE else None


def is_demonstrative(phrase: str) -> bool:
    """As "this man" and "the same man" are."""
    words = words_of(phrase)
    return bool(words) and (words[0] in _DEFINITE[1:] or words[1:2] == ["same"])


def rivals_named(phrase: str) -> Literal["none", "last", "all"]:
    """Which earlier things of its kind a phrase says that it is not.

    >>> list(map(rivals_named, ("a man", "the other man", "another man")))
    ['none', 'last', 'all']
    """
    match = _ANOTHER.match(phrase)
    return "none" if not match else "last" if match[1] else "all"


def writing_in(text: str) -> list[str]:
    """What a caption says is written somewhere. Quotation marks around whole sentences are not that.

    >>> writing_in('the sign that says "COX"'), writing_in("the player with number 77"), writing_in("a van marked UPS")
    (['"COX"'], ['number 77'], ['UPS'])
    >>> writing_in('"A dog runs." "It sits."'), writing_in("a number of dogs"), writing_in("a man reading")
    ([], [], [])
    """
    return ["".join(filter(None, match.groups())) for match in _WRITING.finditer(text)]


def negates(text: str) -> bool:
    return bool(_NEGATION.search(text))


def split_negation(name: str) -> tuple[str, str]:
    """What a class's name affirms, and what it negates. In a sentence, the model learns that instead.

    >>> split_negation("person not wearing a hat"), split_negation("no zebra"), split_negation("knot")
    (('person', 'a hat'), ('', 'zebra'), ('knot', ''))
    >>> split_negation("helmet not worn"), split_negation("nomask")
    (('', 'helmet'), ('', 'mask'))
    """
    name = _UNWORN.sub(r"no \1\2\3", name)
    if not (match := _NEGATION.search(name)):
        return name, ""
    before, after = name[: match.start()].split(), name[match.end() :].split()
    while before and (is_link(before[-1].lower()) or before[-1].lower() in ("is", "has")):
        before.pop()
    # In "mask no" and "mask not worn", what is negated comes first. "Not" reaches a thing only by a link.
    is_backward = not after or (match[1].lower().endswith(("not", "'t", "’t")) and not is_link(after[0].lower()))
    while len(after) > 1 and is_link(after[0].lower()):
        after.pop(0)
    if is_backward and before:
        return "", " ".join(before)
    return (" ".join(before), " ".join(after)) if after else (name, "")


def asks_for_all(phrase: str) -> bool:
    return phrase.partition(" ")[0].lower() in _EVERY


def photo_of(label: str) -> str:
    """The sentence that a detector knows a class best by."""
    first, _, rest = label.partition(" ")
    if rest and asks_for_all(label):
        return photo_of(rest)
    return f"a photo of {label}" if rest and first.lower() in DETERMINERS else f"a photo of {with_article(label)}"


def pronouns_for(nouns: Iterable[str]) -> Pronouns | None:
    """Of a thing that goes by all these nouns, for making training text. None for a person of unknown gender."""
    nouns = set(nouns)
    if any(noun in CROWDS or singular(noun) != noun for noun in nouns):
        return THEY
    genders = [forms for forms, words in ((HE, _MALE), (SHE, _FEMALE)) if nouns & words]
    return genders[0] if len(genders) == 1 else None if nouns & PEOPLE or genders else IT


def differ_in_gender(word: str, noun: str) -> bool:
    """Whether a pronoun or a noun is plainly not of that noun's gender.

    >>> differ_in_gender("Her", "boy"), differ_in_gender("man", "girl"), differ_in_gender("her", "child")
    (True, True, False)
    """
    word = word.lower()
    return (word in (*HE, *_MALE) and noun in _FEMALE) or (word in (*SHE, *_FEMALE) and noun in _MALE)


def split_possessor(phrase: str) -> tuple[str, str]:
    """The owner that a phrase begins with, if any, and the rest.

    >>> split_possessor("the woman's red hat"), split_possessor("His arm"), split_possessor("her")
    (('the woman', 'red hat'), ('His', 'arm'), ('', 'her'))
    >>> split_possessor("the boys' ball"), split_possessor("a man in his car")
    (('the boys', 'ball'), ('', 'a man in his car'))
    """
    match = _POSSESSOR.match(split_description(phrase)[0])
    return (match[1] or match[2], phrase[match.end() :]) if match else ("", phrase)


def split_owner(phrase: str) -> tuple[tuple[int, int], str] | None:
    """The span of the owner that a phrase names, at its start or after "of", and the words for what is owned.

    >>> split_owner("the horse's head"), split_owner("the head of the horse")
    (((0, 9), 'head'), ((12, 21), 'head'))
    >>> [split_owner(one) for one in ("the side of a road", "the rest of the team", "the glass of wine")]
    [None, None, None]
    """
    owner, owned = split_possessor(phrase)
    if owner:
        return (0, len(owner)), owned
    match = _PART_OF.fullmatch(split_description(phrase)[0])
    if match and last_word(match[1]) not in _AMOUNTS | _STRETCHES:
        return match.span(2), match[1]
    return None
