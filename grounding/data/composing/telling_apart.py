"""Captions that pick things out from among their look-alikes. A phrase's type names the ability that it needs."""

import itertools
from collections.abc import Callable, Iterator, Sequence

from grounding.data.composing import wordings
from grounding.data.composing.things import Thing, area, share_inside
from grounding.data.composing.wordings import Writer
from grounding.structures.english import NUMBERS, OWNING, VAGUE, plural, with_article
from grounding.structures.records import Caption, Photo, Phrase


def _phrase(kind: str, *things: Thing, any_one: bool = False) -> Phrase:
    return Phrase((0, 0), tuple(thing.box for thing in things), (kind,), any_one=any_one)


def _nouns(noun: str) -> dict[str, str]:
    return {"noun": noun, "a_noun": with_article(noun), "nouns": plural(noun)}


def _count(alike: Sequence[Thing]) -> str:
    return NUMBERS.get(len(alike), "many")


def _standing_out(alike: Sequence[Thing], width: float, height: float) -> dict[str, tuple[str, Thing]]:
    """For each way to single one out that leaves no doubt: its kind, and the thing."""
    found = {}

    def ends(low: str, high: str, kind: str, measure: Callable[[Thing], float], clear: Callable[..., bool]) -> None:
        ordered = sorted(alike, key=measure)
        gaps = [clear(measure(first), measure(second)) for first, second in itertools.pairwise(ordered)]
        found.update({low: (kind, ordered[0])} if gaps[0] else {})
        found.update({high: (kind, ordered[-1])} if gaps[-1] else {})
        if low == "left" and all(gaps) and len(ordered) > 2:
            found.update({"second left": ("order", ordered[1]), "second right": ("order", ordered[-2])})
            found.update({"middle": ("order", ordered[len(ordered) // 2])} if len(ordered) % 2 else {})

    ends("left", "right", "side", lambda one: (one.box[0] + one.box[2]) / 2 / width, lambda a, b: b - a > 0.08)
    ends("top", "bottom", "side", lambda one: (one.box[1] + one.box[3]) / 2 / height, lambda a, b: b - a > 0.2)
    ends("small", "large", "size", lambda one: area(one.box), lambda a, b: b > 1.4 * a)
    if "person" in alike[0].nouns:
        ends("short", "tall", "size", lambda one: one.box[3] - one.box[1], lambda a, b: b > 1.2 * a)
    # What is nearer stands lower in the picture, and looks larger.
    ends("far", "near", "size", lambda one: one.box[3] / height, lambda a, b: b - a > 0.12)
    for depth, size in (("far", "small"), ("near", "large")):
        if depth in found and found[depth] != found.get(size):
            del found[depth]
    return found


def by_place_or_size(noun: str, alike: Sequence[Thing], size: tuple[float, float], writer: Writer) -> Iterator[Caption]:
    def words(way: str, prefix: str = "") -> dict[str, str]:
        adjectives, tails = wordings.SINGLING_OUT[way]
        return {f"{prefix}adjective": writer.pick(adjectives), f"{prefix}tail": writer.pick(tails)}

    def templates(way: str, adjective: str) -> list[str]:
        draw = writer.chance.random()
        if draw < 0.25 and adjective.endswith(("er", "est", "most")):
            return wordings.PICKED_FROM
        return wordings.PLACE_FIRST if draw > 0.92 and way in ("left", "right") else wordings.SINGLED_OUT

    found = _standing_out(alike, *size)
    for way, (kind, thing) in found.items():
        # The four commonest requests are said twice.
        for _ in range(2 if way in ("left", "right", "small", "large") else 1):
            said = words(way)
            template = writer.pick(templates(way, said["adjective"]))
            yield writer.caption(
                template, [_phrase(kind, thing)], side=way, count=_count(alike), **_nouns(noun), **said
            )
    if len(alike) == 2 and "left" in found:
        side, other = writer.chance.sample(["left", "right"], 2)
        template = writer.pick(writer.chance.choice([wordings.CONTRASTED, wordings.CONTRASTED, wordings.BESIDE]))
        phrases = [_phrase("side", found[way][1]) for way in (side, other)]
        yield writer.caption(template, phrases, side=side, **_nouns(noun), **words(side), **words(other, "other_"))


def by_number(noun: str, alike: Sequence[Thing], writer: Writer) -> Iterator[Caption]:
    yield writer.caption(writer.pick(wordings.ONE), [_phrase("one of several", *alike, any_one=True)], **_nouns(noun))
    yield writer.caption(writer.pick(wordings.ALL), [_phrase("all", *alike)], count=_count(alike), **_nouns(noun))


def by_belongings(noun: str, alike: Sequence[Thing], things: Sequence[Thing], writer: Writer) -> Iterator[Caption]:
    """By what just one of them wears, holds or has."""
    for item in things:
        names = [name for name in item.phrases if name.split()[0] not in VAGUE]
        if not names or "person" in item.nouns or noun in item.nouns:
            continue
        rival, best = sorted(alike, key=lambda one: share_inside(item.box, one.box))[-2:]
        inside, also_inside = (share_inside(item.box, one.box) for one in (best, rival))
        if inside < (0.8 if item.worn else 0.5) or also_inside > inside - 0.25 or area(item.box) > area(best.box):
            continue
        # A hat inside a tree's box is worn by somebody in front of the tree.
        if "person" not in best.nouns and any(
            "person" in one.nouns and share_inside(item.box, one.box) for one in things
        ):
            continue
        name = writer.chance.choice(names)
        # "A hat" tells nobody apart if somebody else has one too.
        if any(other is not item and name in other.phrases for other in things):
            continue
        link = writer.pick(wordings.WEARS if item.worn else wordings.HAS if item.is_body_part else wordings.HOLDS)
        phrases = [_phrase("described", best), _phrase("belonging", item)]
        yield writer.caption(writer.pick(wordings.DESCRIBED), phrases, link=link, item=name, **_nouns(noun))


def whole_descriptions(photo: Photo, writer: Writer) -> Iterator[Caption]:
    """The photo's own "[a man] in [a hat]" as one phrase, which means the man."""
    for caption in photo.captions:
        for owner, item in itertools.pairwise(caption.phrases):
            if owner.boxes and caption.text[owner.span[1] : item.span[0]].strip() in OWNING:
                whole = Phrase((0, 0), owner.boxes, ("whole description",))
                yield writer.caption("[{words}]", [whole], words=caption.text[owner.span[0] : item.span[1]])
