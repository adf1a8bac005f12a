"""Captions that pick things out from among their look-alikes, by place, size or number."""

import itertools
from collections.abc import Callable, Iterator, Sequence

from grounding.data.synthetic.things import Thing, phrase_of
from grounding.data.synthetic.wordings import ORDINALS, SIDES, WORDINGS, Writer, noun_forms
from grounding.structures.boxes import area, centre
from grounding.structures.records import Caption
from grounding.text.english import NUMBERS

# As a share of the photo's width, between the centres of two things whose order is plain.
_GAP = 0.07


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

    def across(thing: Thing) -> float:
        return (thing.box[0] + thing.box[2]) / 2 / width

    ends("left", "right", "side", across, lambda a, b: b - a > _GAP)
    ends("top", "bottom", "side", lambda one: (one.box[1] + one.box[3]) / 2 / height, lambda a, b: b - a > 0.2)
    ends("small", "large", "size", lambda one: area(one.box), lambda a, b: b > 1.4 * a)
    if "person" in alike[0].nouns:
        ends("short", "tall", "size", lambda one: one.box[3] - one.box[1], lambda a, b: b > 1.2 * a)
    # What is nearer stands lower in the picture, and looks larger.
    ends("far", "near", "size", lambda one: one.box[3] / height, lambda a, b: b - a > 0.12)
    for depth, size in (("far", "small"), ("near", "large")):
        if depth in found and found[depth] != found.get(size):
            del found[depth]

    row = sorted(alike, key=across)
    for place, thing in enumerate(row if len(row) > 2 else ()):
        if all(abs(across(thing) - across(other)) > _GAP for other in row if other is not thing):
            ranks = zip((place + 1, len(row) - place), SIDES, strict=True)
            found |= {f"{rank} {side}": ("order", thing) for rank, side in ranks if 1 < rank <= max(ORDINALS)}
            found |= {"middle": ("order", thing)} if 2 * place + 1 == len(row) else {}
    for level, side in itertools.product(("top", "bottom"), SIDES):
        if level in found and found[level] == found.get(side):
            found[f"{level} {side}"] = found[level]
    return found


def by_place_or_size(noun: str, alike: Sequence[Thing], size: tuple[float, float], writer: Writer) -> Iterator[Caption]:
    def words(way: str, prefix: str = "") -> dict[str, str]:
        return {prefix + part: writer.singling_out(way, part) for part in ("adjective", "tail")}

    def templates(way: str, adjective: str) -> dict[str, list[str]]:
        draw = writer.chance.random()
        if draw < 0.25 and adjective.endswith(("er", "est", "most")):
            return WORDINGS["picked_from"]
        return WORDINGS["place_first"] if draw > 0.92 and way in SIDES else WORDINGS["singled_out"]

    found = _standing_out(alike, *size)
    for way, (kind, thing) in found.items():
        phrases, (rank, _, side) = [phrase_of(kind, thing, peers=alike)], way.rpartition(" ")
        # The four commonest requests are said twice.
        for _ in range(2 if way in (*SIDES, "small", "large") else 1):
            said = words(way)
            template = writer.pick(templates(way, said["adjective"]))
            yield writer.caption(template, phrases, side=way, count=_count(alike), **noun_forms(noun), **said)
        if rank.isdigit() or (way in SIDES and len(alike) > 2):
            ordinal = writer.chance.choices(ORDINALS[int(rank or 1)], (4, 1))[0]
            yield writer.caption(writer.pick(WORDINGS["counted"]), phrases, ordinal=ordinal, side=side, noun=noun)
    if len(alike) == 2 and "left" in found:
        side, other = writer.chance.sample(SIDES, 2)
        template = writer.pick(
            writer.chance.choice([WORDINGS["contrasted"], WORDINGS["contrasted"], WORDINGS["beside"]])
        )
        phrases = [phrase_of("side", found[way][1], peers=alike) for way in (side, other)]
        yield writer.caption(template, phrases, side=side, **noun_forms(noun), **words(side), **words(other, "other_"))


def by_number(noun: str, alike: Sequence[Thing], writer: Writer) -> Iterator[Caption]:
    one, every = phrase_of("one of several", *alike, peers=alike, any_one=True), phrase_of("all", *alike, peers=alike)
    yield writer.caption(writer.pick(WORDINGS["one"]), [one], **noun_forms(noun))
    yield writer.caption(writer.pick(WORDINGS["all"]), [every], count=_count(alike), **noun_forms(noun))


def outermost(alike: Sequence[Thing], width: float) -> Iterator[tuple[str, list[Thing]]]:
    """Each side with the two or three that are plainly the furthest that way."""
    row = sorted(alike, key=lambda thing: centre(thing.box)[0])
    for side, ordered in zip(SIDES, (row, row[::-1]), strict=True):
        for count in range(2, min(len(row), 4)):
            if abs(centre(ordered[count].box)[0] - centre(ordered[count - 1].box)[0]) > _GAP * width:
                yield side, ordered[:count]


def by_count(noun: str, alike: Sequence[Thing], width: float, writer: Writer) -> Iterator[Caption]:
    """As in "3 dogs" and "the two dogs on the right"."""

    def said(things: Sequence[Thing]) -> dict[str, str]:
        count = writer.chance.choice([str(len(things)), *[_count(things)] * 2])
        return {"count": count, **noun_forms(noun)}

    if len(alike) in NUMBERS:
        yield writer.caption(writer.pick(WORDINGS["so_many"]), [phrase_of("count", *alike, peers=alike)], **said(alike))
    for side, some in outermost(alike, width):
        words = {part: writer.singling_out(side, part) for part in ("adjective", "tail")}
        phrases = [phrase_of("count", *some, peers=alike)]
        yield writer.caption(writer.pick(WORDINGS["some_of"]), phrases, **said(some), **words)
