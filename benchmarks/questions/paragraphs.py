"""Paragraphs about Flickr30k photos, beside the plain baseline of grounding each of their sentences alone."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

from tqdm import tqdm

from benchmarks.questions.asking import Asked, Question, Scores, hits, judged, summary
from benchmarks.questions.crowded import wearers
from grounding import Predictor
from grounding.data.synthetic.things import Thing, kinds, stand_apart, things_of
from grounding.structures.boxes import Box, area, centre, enclosing, overlap, share_inside
from grounding.structures.records import Caption, Photo
from grounding.text.english import HE, SHE, head_word, pronouns_for, words_of

BASELINE = ", each sentence alone"
# The linker never trained on these wordings.
_FRAMED = "This snapshot portrays {} The ambience feels tranquil."
_FRAMES = {"snapshot", "ambience"}


def marked(caption: Caption) -> str:
    text = caption.text.rstrip(" .") + "."
    for start, end in reversed([phrase.span for phrase in caption.boxed]):
        text = f"{text[:start]}[{text[start:end]}]{text[end:]}"
    return text


def _written(photo: Photo) -> Iterator[Question]:
    things = things_of(photo)
    for person, garment in wearers(things):
        if forms := pronouns_for(person.nouns[:1]):
            first, second = f"[A {person.nouns[0]}] in [{garment}] is here.", f"[{forms.subject.title()}] has stopped."
            yield Question("pronoun: its first sentence alone", first, person.box)
            yield Question("pronoun", f"{first} {second}", person.box, 2)
            yield Question("pronoun" + BASELINE, second, person.box)
            for article, noun in itertools.product(("This", "That same"), (person.nouns[0], "individual")):
                again = f"[{article} {noun}] lingers."
                yield Question(f'"this {"man" if noun != "individual" else noun}"', f"{first} {again}", person.box, 2)
    people = [one for one in things if pronouns_for(one.nouns[:1]) in (HE, SHE)]
    if len(people) != 2 or people[0].nouns[0] == people[1].nouns[0] or overlap(people[0].box, people[1].box) >= 0.3:
        return
    for one, other in itertools.permutations(people):
        noun, other_noun = one.nouns[0], other.nouns[0]
        first, second = f"[A {noun}] rests by [a {other_noun}].", f"Then [the {other_noun}] points at [the {noun}]."
        yield Question("second mention: its first sentence alone", first, one.box)
        yield Question("second mention", f"{first} {second}", one.box, 3)
        yield Question("second mention" + BASELINE, second, one.box, 1)
        for item in (item for item in things if item.worn and item.phrases):
            if share_inside(item.box, one.box) > 0.8 and share_inside(item.box, other.box) < 0.5:
                yield Question("possessive", f"[the {noun}'s {head_word(item.phrases[0])}]", item.box)
                yield Question("possessive, without its owner", f"[the {head_word(item.phrases[0])}]", item.box)


def _contrasts(things: Sequence[Thing], width: float) -> Iterator[tuple[str, list[tuple[str, Box]]]]:
    """Each way in which the text can tell two things apart, with a sentence and a box for each."""
    for (noun, *_), alike in (kind for kind in kinds(things) if 1 < len(kind[1]) < 5 and stand_apart(kind[1])):
        row, by_size = (sorted((one.box for one in alike), key=key) for key in (centre, area))
        if all(centre(two)[0] - centre(one)[0] > 0.1 * width for one, two in itertools.pairwise(row)):
            yield "side", [(f"[The {noun}] on the left waits.", row[0]), (f"[The {noun}] on the right moves.", row[-1])]
            if len(row) > 2:
                ranked = zip(("first", "second"), row, strict=False)
                yield "order", [(f"[The {rank} {noun}] from the left waits.", box) for rank, box in ranked]
        if len(alike) == 2 and area(by_size[1]) > 1.8 * area(by_size[0]):
            yield "size", [(f"[The smaller {noun}] waits.", by_size[0]), (f"[The bigger {noun}] moves.", by_size[1])]
    for pair in itertools.islice(itertools.combinations(wearers(things), 2), 3):
        if pair[0][0] is not pair[1][0]:
            yield "clothes", [(f"[The person] in {garment} waits.", person.box) for person, garment in pair]
            (first, garment), (second, other) = pair
            yield (
                "another",
                [(f"[A person] in {garment} waits.", first.box), (f"[Another person] wears {other}.", second.box)],
            )


def _told_apart(photo: Photo) -> Iterator[Question]:
    for way, sentences in _contrasts(things_of(photo), photo.width):
        paragraph = " ".join(sentence for sentence, _ in sentences)
        for number, (sentence, box) in enumerate(sentences):
            yield Question(f"told apart by {way}", paragraph, box, number)
            yield Question(f"told apart by {way}{BASELINE}", sentence, box)


def _own_captions(predictor: Predictor, asked: Asked, photo: Photo) -> Iterator[tuple[str, bool]]:
    texts = [marked(caption) for caption in photo.captions if caption.boxed]
    gold = [asked.in_file(enclosing(phrase.boxes)) for phrase in photo.phrases if phrase.boxes]
    alone = [phrase for own in predictor.predict_many(asked.path, texts) for phrase in own]
    for way, phrases in ((BASELINE, alone), ("", predictor.predict(asked.path, " ".join(texts)))):
        pairs = list(zip(gold, phrases, strict=True))
        yield from (("five captions" + way, hits(phrase.box, box)) for box, phrase in pairs)
        for (box, phrase), (other_box, other) in itertools.combinations(pairs, 2):
            if box == other_box:
                yield "mentions agree" + way, hits(phrase.box, other.box)
            if not way and phrase.entity == other.entity:
                yield "mentions of one entity are one in the gold", hits(box, other_box)
    plain = texts[0].replace("[", "").replace("]", "")
    phrases = predictor.predict(asked.path, _FRAMED.format(plain[0].lower() + plain[1:]))
    shown = {word for phrase in phrases if phrase.present >= 0.5 for word in words_of(phrase.text)}
    yield "framing", bool(shown) and shown.isdisjoint(_FRAMES)


def score(predictor: Predictor, photos: Sequence[tuple[Path, Photo]]) -> Scores:
    verdicts: list[tuple[str, bool]] = []
    for path, photo in tqdm(photos, "Asking", unit="photo"):
        asked = Asked(path, (photo.width, photo.height), [*_written(photo), *_told_apart(photo)])
        verdicts += [*_own_captions(predictor, asked, photo), *judged(predictor, asked)]
    return summary(verdicts)
