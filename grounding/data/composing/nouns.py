"""What composing must know about English nouns."""

PEOPLE = frozenset(
    """person man woman boy girl child kid guy lady baby toddler adult teenager teen player worker male female
    gentleman youth infant student rider skier surfer snowboarder skateboarder cyclist biker runner dancer musician
    singer climber hiker swimmer athlete soldier officer someone mother father friend performer""".split()
)
CROWDS = frozenset("people crowd group audience spectators team family couple band others bunch pair".split())
WORN = frozenset(
    """shirt t-shirt jacket coat dress hat cap helmet pants jeans shorts skirt sweater sweatshirt hoodie top vest suit
    uniform jersey outfit scarf glasses sunglasses goggles swimsuit bikini trunks costume robe apron tie blouse clothes
    clothing shoes boots gloves wetsuit collar harness backpack headband mask""".split()
)
BODY_PARTS = frozenset(
    """hair hand arm leg foot face head mouth eye tongue nose ear finger beard back shoulder knee paw tail tooth
    lap""".split()
)
# Captions leave these out far more often than photos do, so silence does not show that they are absent.
TAKEN_FOR_GRANTED = BODY_PARTS | frozenset(
    "shirt pant shoe clothe clothing outfit top ground sky air floor wall background something one other".split()
)
NUMBERS = {2: "two", 3: "three", 4: "four", 5: "five", 6: "six"}

_PLURALS = {"man": "men", "woman": "women", "child": "children", "person": "people", "foot": "feet", "tooth": "teeth"}
_SINGULARS = {many: one for one, many in _PLURALS.items()} | {"buses": "bus", "bus": "bus"}


def singular(noun: str) -> str:
    if noun in _SINGULARS:
        return _SINGULARS[noun]
    for ending, replacement in (
        ("men", "man"),
        ("ies", "y"),
        ("sses", "ss"),
        ("ches", "ch"),
        ("shes", "sh"),
        ("xes", "x"),
    ):
        if noun.endswith(ending) and len(noun) > len(ending) + 1:
            return noun.removesuffix(ending) + replacement
    return noun if noun.endswith("ss") or len(noun) < 3 else noun.removesuffix("s")


def plural(noun: str) -> str:
    if noun in _PLURALS:
        return _PLURALS[noun]
    if noun.endswith("man"):
        return noun.removesuffix("man") + "men"
    if noun.endswith("y") and noun[-2:-1] not in "aeiou":
        return noun.removesuffix("y") + "ies"
    return noun + ("es" if noun.endswith(("s", "x", "ch", "sh")) else "s")


def with_article(noun: str) -> str:
    return f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}"
