"""The shipped model on denials, false descriptions, terse expressions and pins, in photos that it never saw."""

import pytest

from grounding.structures.boxes import iou, stacked

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

ROOFERS, DOGS, DINERS = (f"challenges/crowded/{number}.jpg" for number in (2162469360, 2616009069, 3400385314))
HELMETED, CROUCHING = (3, 9, 95, 182), (54, 118, 207, 209)
WHITE_DOG, BROWN_DOG = (35, 26, 142, 181), (116, 40, 172, 150)


@pytest.fixture
def ask(shipped, flickr):
    def ask(photo, caption, pins=None):
        if not (file := flickr.parent / photo).is_file():
            pytest.skip(f"{photo} is not beside the data")
        return shipped.predict(file, caption, pins)

    return ask


def hits(phrase, box):
    return iou(stacked([[phrase.box]]), stacked([[box]])).item() > 0.5


@pytest.mark.parametrize("form", ["{}", "[{}]"])
@pytest.mark.parametrize(
    ("photo", "expression", "box"),
    [
        (ROOFERS, "person with a helmet", HELMETED),
        (ROOFERS, "person without a helmet", CROUCHING),
        (ROOFERS, "the man not wearing a helmet", CROUCHING),
        (ROOFERS, "guy on right", CROUCHING),
        (DOGS, "the dog that is white", WHITE_DOG),
        (DOGS, "the dog that is not white", BROWN_DOG),
        (DOGS, "left dog", WHITE_DOG),
        (DOGS, "right most dog", BROWN_DOG),
        (DOGS, "closest dog", WHITE_DOG),
    ],
)
def test_an_expression_gives_the_thing_that_it_refers_to(ask, form, photo, expression, box):
    first = ask(photo, form.format(expression))[0]
    assert hits(first, box) and first.present > 0.5


def test_a_garment_stands_for_its_wearer_only_without_an_article(ask):
    assert hits(ask(ROOFERS, "[red shirt]")[0], HELMETED) and not hits(ask(ROOFERS, "[a red shirt]")[0], HELMETED)


@pytest.mark.parametrize(
    ("photo", "caption"),
    [(DINERS, "person with a helmet"), (DINERS, "[a person with a helmet]"), ("cases/coco_471.jpg", "blue bus")],
)
def test_a_false_description_is_absent(ask, photo, caption):
    assert ask(photo, caption)[0].present < 0.5


def test_another_man_is_not_the_pinned_one(ask):
    assert hits(ask(ROOFERS, "A man in a dark shirt works beside another man", {0: CROUCHING})[-1], HELMETED)


def test_a_denial_that_the_chain_cannot_carry_gets_a_warning(ask):
    with pytest.warns(UserWarning, match="seems to negate"):
        ask(ROOFERS, "the man who is not standing")
