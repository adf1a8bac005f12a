import re
from collections import defaultdict

import pytest

from grounding.data.synthetic import Composer
from grounding.data.synthetic.absence import Absence
from grounding.data.synthetic.wordings import WORDINGS, filled
from grounding.structures.objects import AnnotatedPhoto, Annotation
from grounding.structures.records import Caption, Photo, Phrase
from grounding.text.english import COLOURS, PEOPLE, head_word, split_description
from recipes.chunker.typed import typed_captions

LEFT, MIDDLE, RIGHT, HAT = (0, 10, 20, 100), (40, 50, 50, 100), (70, 30, 85, 100), (72, 30, 83, 40)


def photo(name, *captions):
    """Each caption is a template and the boxes of its phrases."""
    built = []
    for template, *boxes in captions:
        text, spans = filled(template)
        built.append(Caption(len(built), text, tuple(map(Phrase, spans, boxes))))
    return Photo(name, f"{name}.jpg", 100, 100, tuple(built))


def boys(name):
    return photo(name, ("[Three boys] wait", (MIDDLE, RIGHT, LEFT)), ("[A boy] in [a red hat]", (RIGHT,), (HAT,)))


@pytest.mark.parametrize("held_out", [False, True])
def test_each_caption_has_the_box_that_its_words_mean(held_out):
    meant = [
        (r"second|2nd|middle|cent|between", (MIDDLE,)),
        (r"(third|3rd)\b.*left|left, the (third|3rd)", (RIGHT,)),
        (r"(third|3rd)\b.*right|right, the (third|3rd)", (LEFT,)),
        ("left", (LEFT,)),
        ("right", (RIGHT,)),
        ("small|tin|littl|least|less|short", (MIDDLE,)),
        ("larg|big|huge|massive|more of|most space|great|tall|tower", (LEFT,)),
        ("hat", (RIGHT,)),
    ]
    seen = defaultdict(int)
    for composed in Composer(40, 0, held_out=held_out).compose([boys(str(number)) for number in range(30)]):
        for caption in composed.captions:
            first, words = caption.phrases[0], caption.text.lower()
            seen[first.types[0]] += 1
            if first.types[0] in ("all", "one of several"):
                assert set(first.boxes) == {LEFT, MIDDLE, RIGHT} and first.names_several == (first.types[0] == "all")
            else:
                assert first.boxes == next(boxes for pattern, boxes in meant if re.search(rf"\b({pattern})", words)), (
                    words
                )
            assert [phrase.boxes for phrase in caption.phrases[1:]] in ([], [(HAT,)])
            assert first.types[0] not in ("side", "order", "size") or set(first.role.peers) == {LEFT, MIDDLE, RIGHT}
    assert seen.keys() == {
        "side",
        "order",
        "size",
        "described",
        "whole description",
        "by garment",
        "one of several",
        "all",
    }


DENIES = r"\b(no|not|without|w/o|minus|missing|lack\w*)\b|n't"


def logic_of(photos, **options):
    composed = Composer(0, 0, 20, **options).compose(photos)
    return [(one.id.rstrip("0123456789"), caption) for one in composed for caption in one.captions]


@pytest.mark.parametrize("held_out", [False, True])
def test_a_denial_means_the_others_and_a_description_fails_where_nobody_fits(held_out):
    lone = [photo(f"hatted{n}", ("[A boy] in [a red hat]", (RIGHT,), (HAT,))) for n in range(15)]
    bareheaded = [photo(f"bare{n}", ("[A boy] waits", (LEFT,))) for n in range(90)]
    seen = set()
    for name, caption in logic_of([*(boys(f"boys{n}") for n in range(15)), *lone, *bareheaded], held_out=held_out):
        first, *_, last = caption.phrases
        if last.types == ("another",):
            assert first.boxes != last.boxes and {*first.boxes, *last.boxes} < {LEFT, MIDDLE, RIGHT}
        elif last.role.describes:
            assert last.role.denied == bool(re.search(DENIES, caption.text)), caption.text
            seen.add((name, last.role.denied, frozenset(first.boxes), last.boxes, caption.holds(0)))
    assert seen == {
        ("boys", False, frozenset([RIGHT]), (HAT,), True),
        ("boys", True, frozenset([LEFT, MIDDLE]), (), True),
        ("hatted", False, frozenset([RIGHT]), (HAT,), True),
        ("hatted", True, frozenset([RIGHT]), (HAT,), False),
        ("bare", False, frozenset([LEFT]), (), False),
        ("bare", True, frozenset([LEFT]), (), True),
    }


def test_a_colour_is_denied_or_absent_only_where_others_are_given():
    pairs = [photo(f"pair{n}", ("[A white dog] and [a black dog]", (LEFT,), (RIGHT,))) for n in range(9)]
    brown, plain = photo("brown", ("[A brown dog] runs", (LEFT,))), photo("plain", ("[A dog] runs", (LEFT,)))
    denials = [one for name, one in logic_of([*pairs, brown, plain]) if name == "pair" and one.phrases[-1].role.denied]
    found = {(one.words_of(one.phrases[1]), frozenset(one.phrases[0].boxes)) for one in denials}
    assert found - {("brown", frozenset([LEFT, RIGHT]))} == {
        ("white", frozenset([RIGHT])),
        ("black", frozenset([LEFT])),
    }
    absence = Absence([*pairs, brown, plain])
    assert [absence.differs_in_colour("a white dog", one) for one in (pairs[0], brown, plain)] == [False, True, False]


def test_an_exchanged_phrase_is_absent_and_the_others_keep_their_words():
    cats = [photo(f"cat{n}", ("[A man] feeds [a cat] near [a tree]", (LEFT,), (HAT,), (RIGHT,))) for n in range(9)]
    yaks = [photo(f"yak{n}", ("[a big old yak] by [a tree]", (LEFT,), (RIGHT,))) for n in range(9)]
    trees = [photo(f"tree{n}", ("[A man] by [a tree]", (LEFT,), (RIGHT,))) for n in range(30)]
    found = {
        (caption.text, *((caption.words_of(one), one.boxes) for one in caption.phrases))
        for composed in Composer(0, 0, swaps=1).compose([*cats, *yaks, *trees])[:9]
        for caption in composed.captions
        if "yak near" in caption.text
    }
    assert found == {
        ("A man feeds a big old yak near a tree", ("A man", (LEFT,)), ("a big old yak", ()), ("a tree", (RIGHT,)))
    }


def test_a_set_of_labels_gives_each_box_and_leaves_nothing_out():
    def labelled(name, **boxes):
        things = tuple(Annotation(label.replace("_", " "), box) for label, own in boxes.items() for box in own)
        return AnnotatedPhoto(name, name, 100, 100, things, ()).as_photo()

    speck = (50, 0, 51, 2)
    photos = [labelled(f"a{n}", person=[LEFT, RIGHT, speck], cell_phone=[HAT]) for n in range(9)]
    photos += [labelled(f"b{n}", person=[MIDDLE]) for n in range(9)]
    composed = Composer(20, 4, 20, labelled=True).compose(photos)
    pairs = [(one.id[0], caption) for one in composed for caption in one.captions]
    assert {(name, one.text) for name, one in pairs if one.phrases[0].absent} == {
        ("b", "a cell phone"),
        ("b", "cell phone"),
    }
    assert {one.phrases[0].boxes for name, one in pairs if name == "a" and one.phrases[-1].role.denied} == {(LEFT,)}
    assert all(speck not in one.phrases[0].role.peers for _, one in pairs)


def test_composing_is_repeatable_bounded_and_varied():
    photos = [boys(str(number)) for number in range(50)]
    composed = Composer(6, 0).compose(photos)
    assert composed == Composer(6, 0).compose(photos) and {len(one.captions) for one in composed} == {6}
    assert len({caption.text.lower() for one in composed for caption in one.captions}) > 150


def test_held_out_wordings_are_never_trained_on():
    for pair in (*WORDINGS["singling_out"].values(), *WORDINGS["links"].values()):
        for options in pair.values():
            assert options["held_out"] and set(options["train"]).isdisjoint(options["held_out"])
    texts = " ".join(
        caption.text for one in Composer(40, 0).compose([boys(str(n)) for n in range(60)]) for caption in one.captions
    )
    assert "leftmost" in texts and not re.search("left-most|toward the|clad in|please mark", texts)


def test_no_question_is_asked_that_a_crowd_makes_false():
    def labelled(name, *annotations):
        return AnnotatedPhoto(name, "", 100, 100, annotations, ["person", "dog"]).as_photo(with_ignored=True)

    people = [Annotation("person", box) for box in (LEFT, MIDDLE, RIGHT)]
    crowd, dog = Annotation("person", (0, 0, 100, 30), ignored=True, is_crowd=True), Annotation("dog", HAT)
    photos = [labelled("counted", *people), labelled("with a crowd", *people, crowd), labelled("crowd", crowd, dog)]
    counted, *crowded = Composer(24, 10, 30, labelled=True).compose([*photos, labelled("dog", dog)])[:3]
    assert any(phrase.types == ("order",) for phrase in counted.phrases)
    for photo in crowded:
        about_people = [one for one, text in zip(photo.phrases, photo.phrase_texts, strict=True) if "dog" not in text]
        assert all(one.types == ("alone",) and one.role.any_one for one in about_people)


def test_a_phrase_is_absent_only_where_nothing_that_it_could_name_is_said():
    dog = [photo(f"dog{n}", ("[A dog] runs", (LEFT,)), ("[A puppy] runs", (LEFT,))) for n in range(5)]
    others = [
        photo("puppy", ("[A puppy] sleeps", (LEFT,))),
        photo("lady", ("[A lady] by a bus", (LEFT,))),
        photo("bus", ("[A bus] stops", (LEFT,))),
        boys("boys"),
    ]
    absent = defaultdict(set)
    for one in Composer(0, 5).compose([*dog, *others]):
        absent[one.id.rstrip("01234")] |= {
            head_word(words) for phrase, words in zip(one.phrases, one.phrase_texts, strict=True) if phrase.absent
        }
    assert {"dog", "puppy"} <= absent["lady"] | absent["bus"] | absent["boys"]
    assert absent["puppy"].isdisjoint({"dog", "puppy"}) and absent["lady"].isdisjoint({"boy", "boys", "bus"})


def test_a_person_is_absent_where_nobody_is_though_dogs_imply_one():
    walks = [photo(f"walk{n}", ("[A woman] walks [a dog]", (LEFT,), (RIGHT,))) for n in range(500)]
    dog, crowd, boy = (photo(noun, (f"[A {noun}] waits", (LEFT,))) for noun in ("dog", "crowd", "boy"))
    absence = Absence([*walks, dog, crowd, boy, photo("leash", ("[A dog] on [a leash]", (LEFT,), (HAT,)))])
    assert [absence.holds("a woman", one) for one in (dog, boy, crowd)] == [True, True, False]
    assert [absence.holds("a person", one) for one in (dog, boy, crowd)] == [True, False, False]
    assert not Absence([*walks[:10], boy]).holds("a woman", boy), "too few photos to know that a boy is no woman"


def test_a_slip_in_the_annotations_does_not_make_an_article_a_synonym():
    photos = [photo(f"cat{n}", ("[A cat] sleeps", (LEFT,))) for n in range(30)]
    slip = photo("slip", ("[A] bus stops", (LEFT,)), ("[A bus] stops", (LEFT,)))
    assert Absence([*photos, slip]).holds("a bus", photos[0])


def test_brackets_and_braces_in_a_users_words_stay_text():
    (composed,) = Composer(0, 1).compose(
        [Photo("1", "1.jpg", 100, 100, (Caption(0, "a [{x}] sign", (Phrase((0, 12), (LEFT,)),)),))]
    )
    assert composed.phrase_texts[0].lower().endswith("[{x}] sign")


def test_typed_text_marks_the_things_alone():
    for caption in typed_captions(boys("1").captions, 300):
        for phrase in caption.phrases:
            *before, last = caption.words_of(phrase).split()
            assert last in {"boys", "hat", *PEOPLE, *COLOURS}, caption.text
            assert {"no", "not", "with", "in", "on", "is", "from"}.isdisjoint(before), caption.text


@pytest.mark.parametrize(
    ("phrase", "thing", "description"),
    [
        ("the man who is wearing a hat", "the man", "is wearing a hat"),
        ("A woman riding a horse", "A woman", "a horse"),
        ("a tall building in town", "a tall building", "town"),
        ("the nearest dog", "the nearest dog", ""),
        ("a pair of shoes", "a pair of shoes", ""),
    ],
)
def test_a_description_is_split_from_its_thing(phrase, thing, description):
    assert split_description(phrase) == (thing, description)
