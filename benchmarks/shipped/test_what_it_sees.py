"""The shipped model on real photos. Four of them are among its training photos, so this shows no generalisation."""

import itertools

import pytest
from PIL import Image, ImageDraw

from grounding.data.readers import Flickr30k
from grounding.evaluation.recall import score
from grounding.structures.boxes import iou, stacked
from tests.prediction.test_predictor import bracketed


@pytest.fixture
def ask(shipped, flickr):
    return lambda photo, caption: shipped.predict(flickr / f"flickr30k-images/{photo}.jpg", caption)[0]


def overlap(first, second):
    return iou(stacked([[first]]), stacked([[second]])).item()


CROUCHING = [(447, 175, 498, 305), (337, 220, 390, 308)]
BOYS = {"black": (212, 125, 277, 315), "striped": (83, 130, 165, 343), "yellow": (298, 107, 357, 315)}


@pytest.mark.parametrize(
    ("caption", "shirt"),
    [
        ("A boy in a yellow shirt", "yellow"),
        ("[A boy in a yellow shirt]", "yellow"),
        ("A boy in a black shirt", "black"),
        ("[A boy in a black shirt]", "black"),
        ("A boy in a striped shirt", "striped"),
        ("[A boy in a striped shirt]", "striped"),
    ],
)
def test_a_description_picks_its_boy(ask, caption, shirt):
    assert overlap(ask(3773323977, caption).box, BOYS[shirt]) > 0.5


@pytest.mark.parametrize(("photo", "noun"), [(1572532018, "boy"), (2064417101, "dog"), (2095478050, "girl")])
def test_left_and_right_are_two_things(ask, photo, noun):
    left, right = (ask(photo, f"the {noun} on the {side}").box for side in ("left", "right"))
    assert left[0] + left[2] < 500 < right[0] + right[2] and overlap(left, right) < 0.1


@pytest.mark.xfail(reason="the shipped model gives the two overlapping children nearly one box")
def test_the_tallest_is_not_the_smallest(ask):
    tall, small = (ask(1802092493, f"the {word} child").box for word in ("tallest", "smallest"))
    assert tall[3] - tall[1] > small[3] - small[1] and overlap(tall, small) < 0.5


def test_one_boy_is_one_boy(ask):
    (instance,) = ask(1572532018, "[a boy]").instances
    assert instance.box[2] - instance.box[0] < 220


@pytest.mark.parametrize("caption", ["every boy", "three boys"])
def test_several_boys_are_an_instance_each(ask, caption):
    phrase = ask(3773323977, caption)
    assert len(phrase.instances) >= 3
    assert all(max(overlap(box, boy) for boy in [*BOYS.values(), *CROUCHING]) > 0.5 for box, _ in phrase.instances)
    for (first, surer), (second, less) in itertools.combinations(phrase.instances, 2):
        assert overlap(first, second) < 0.5 and surer >= less
    for box, _ in phrase.instances:
        assert all(phrase.box[side] <= box[side] and box[side + 2] <= phrase.box[side + 2] for side in (0, 1))


@pytest.mark.parametrize(
    ("photo", "absent", "present"),
    [
        (190638179, "[a bus]", "[a jeep]"),
        (190638179, "[a giraffe]", "[a man]"),
        (1262454669, "[a horse]", "[a dog]"),
        (128912885, "a cat", "a ball"),
    ],
)
def test_what_is_not_there_is_not_present(ask, photo, absent, present):
    assert ask(photo, absent).present < 0.5 < ask(photo, present).present


def test_a_thing_is_found_in_a_panorama(shipped, flickr):
    photo = Image.open(flickr / "flickr30k-images/128912885.jpg")
    panorama = Image.new("RGB", (3000, 500))
    for left in range(0, 3000, 100):
        panorama.paste(photo.crop((369, 0, 469, 250)).resize((100, 500)), (left, 0))
    panorama.paste(photo, (1900, 0))
    (ball,) = shipped.predict(panorama, ["red ball"])
    assert overlap(ball.box, (2232, 255, 2278, 302)) > 0.5 and ball.present > 0.5


@pytest.mark.parametrize("side", [3, 5])
def test_each_disc_gets_a_box(shipped, side):
    image, step = Image.new("RGB", (750, 750), "white"), 750 // side
    for x, y in itertools.product(range(step // 2, 750, step), repeat=2):
        ImageDraw.Draw(image).circle((x, y), step // 4, "red")
    assert len(shipped.detect(image, ["red circle"])) == side * side


def test_a_small_thing_in_a_large_photo_is_found(shipped, flickr):
    if not (photo := flickr.parent / "cases/small_giraffe.jpg").is_file():
        pytest.skip("The large photo is not beside the data")
    (giraffe, *_) = shipped.detect(photo, ["giraffe"])
    assert overlap(giraffe.box, (2781, 1728, 2881, 1867)) > 0.5


def test_the_shipped_model_on_real_photos(shipped, flickr):
    corpus = Flickr30k(flickr)
    phrases, ranked = [], []
    for photo in [photo for photo in corpus.read("val") if (corpus.images / photo.file).exists()][:5]:
        image = Image.open(corpus.images / photo.file).resize((int(photo.width), int(photo.height)))
        captions = [caption._replace(phrases=caption.boxed) for caption in photo.captions if caption.boxed]
        phrases += [phrase for caption in captions for phrase in caption.phrases]
        ranked += [[one.box] for own in shipped.predict_many(image, list(map(bracketed, captions))) for one in own]
    assert score(phrases, {"merged": ranked, "any": ranked})["merged"]["recall@1"]["all"] > 0.65


@pytest.mark.parametrize("photo", ["coco_566282", "coco_360960", "flickr_1042590306"])
def test_people_are_found_as_person(shipped, flickr, photo):
    if not (file := flickr.parent / f"cases/{photo}.jpg").is_file():
        pytest.skip("The photo is not beside the data")
    assert len(shipped.detect(file, ["person"], 0.5)) >= 2
