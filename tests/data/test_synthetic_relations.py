"""Synthetic captions of actions, landmarks, numbers and false things have the boxes that their words mean."""

import re

import pytest

from grounding.data.synthetic import Composer
from tests.data.test_synthetic import HAT, LEFT, MIDDLE, RIGHT, photo

BALL, NEAR_BALL = (2, 2, 8, 8), (88, 60, 96, 70)


def composed(photos, **counts):
    return [caption for one in Composer(0, 0, **counts).compose(photos) for caption in one.captions]


@pytest.mark.parametrize("held_out", [False, True])
def test_a_clause_is_asked_without_its_noun_or_its_clothes(held_out):
    captions = (
        ("[A man] in [a hat] is throwing [a ball] while [a woman] watches .", (RIGHT,), (HAT,), (BALL,), (LEFT,)),
        ("[A man] stands .", (RIGHT,)),
        ("[A woman] standing .", (LEFT,)),
    )
    found = composed([photo("a", *captions)], actions=8, held_out=held_out)
    meant = {(re.search("throwing a ball|watches", one.text)[0], *(own.boxes for own in one.phrases)) for one in found}
    assert meant == {("throwing a ball", (RIGHT,), (BALL,)), ("watches", (LEFT,))}
    assert len(found) == 8 and not any(re.search(r"\b(man|woman|hat)\b", one.text) for one in found)


def test_a_person_with_no_rival_is_not_asked_for():
    assert composed([photo("a", ("[A man] throws [a ball] .", (RIGHT,), (BALL,)))], actions=8) == []


@pytest.mark.parametrize("held_out", [False, True])
def test_landmarks_and_numbers_pick_the_boxes_that_they_mean(held_out):
    photos = [photo(str(seed), ("[Three boys] by [a ball]", (MIDDLE, RIGHT, LEFT), (NEAR_BALL,))) for seed in range(20)]
    meant = [
        (r"(two|2)\b.*left|left.*(two|2)\b", {LEFT, MIDDLE}),
        (r"(two|2)\b.*right|right.*(two|2)\b", {MIDDLE, RIGHT}),
        (r"three|3", {LEFT, MIDDLE, RIGHT}),
        (r"least far|left", {RIGHT}),
        (r"far|furth|away|distant|long way", {LEFT}),
        (r"", {RIGHT}),
    ]
    found = [one for one in composed(photos, relations=30, held_out=held_out) if one.phrases[0].types != ("owner",)]
    for caption in found:
        words = caption.text.lower().replace("looking away", "")
        assert set(caption.phrases[0].boxes) == next(own for pattern, own in meant if re.search(pattern, words)), words
    assert {one.phrases[0].types[0] for one in found} == {"count", "distance", "neighbour"}


def test_a_part_comes_after_its_whole_and_is_looked_for_by_its_own_noun():
    (caption,) = composed([photo("a", ("[A boy] in [a red hat]", (RIGHT,), (HAT,)))], relations=8)
    whole, part = caption.phrases
    assert (whole.boxes, part.boxes) == ((RIGHT,), (HAT,)) and part.mention.words in ("hat", "red hat")
    assert caption.words_of(part).endswith(" of " + caption.words_of(whole))


def test_one_phrase_of_a_real_caption_is_exchanged_for_one_that_the_photo_lacks():
    said = {
        "a": "[A dog] chases [a red ball] .",
        "b": "[A dog] chases [a blue ball] .",
        "c": "[A dog] chases [a cat] .",
    }
    photos = [photo(f"{name}{copy}", (text, (LEFT,), (BALL,))) for name, text in said.items() for copy in range(15)]
    false = set()
    for one in Composer(0, 0, swaps=1).compose(photos):
        for caption in one.captions:
            (exchanged,) = (caption.words_of(phrase).lower() for phrase in caption.phrases if phrase.absent)
            assert exchanged not in said[one.id[0]].lower() and len(caption.phrases) == 2
            false.add((one.id[0], exchanged))
    assert {("a", "a blue ball"), ("b", "a red ball")} <= false
