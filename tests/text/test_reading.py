"""What people type, read by the shipped chunker."""

import warnings

import pytest

from grounding import GroundingError
from grounding.text.reading import read_typed
from tests.support import things_in


@pytest.fixture(scope="module")
def read(find_phrases):
    def phrases_by_chain(typed):
        question = read_typed(typed, find_phrases)
        if isinstance(question, list):
            return [[typed[slice(*label.span)]] for label in question]
        return [things_in(typed, find_phrases)]

    return phrases_by_chain


@pytest.mark.parametrize(
    "form",
    [
        "{} . {} . {} .",
        "{}, {}, {}",
        "{},{},{}",
        "{}; {}; {};",
        "{}\n{}\r\n\r\n{}\n",
        "{} | {} | {}",
        "{}/{}/{}",
        "{}.{}.{}",
        "{}, {}, and {}",
        "- {}\n- {}\n- {}",
        "1. {}\n2. {}\n3. {}",
        '"{}", "{}", "{}"',
        "{}\t{}\t{}",
        "1. {} 2. {} 3. {}",
        '["{}", "{}", "{}"]',
        "detect {}, {}, {}",
        "Labels: {}, {}, {}",
    ],
)
@pytest.mark.parametrize(
    "labels",
    [("dog", "ball", "collar"), ("person", "sky", "bench"), ("Traffic light", "a red car", "man in a yellow hat")],
)
def test_a_list_gives_a_chain_for_each_label(read, form, labels):
    assert read(form.format(*labels)) == [[label] for label in labels]


@pytest.mark.parametrize(
    ("typed", "labels"),
    [
        ("dog, collar and red ball", ["dog", "collar", "red ball"]),
        ("traffic light, fire hydrant or stop sign", ["traffic light", "fire hydrant", "stop sign"]),
        ("a dog, a ball, dining table", ["a dog", "a ball", "dining table"]),
        ("stop sign, frying pan", ["stop sign", "frying pan"]),
        ("cat, black and white dog", ["cat", "black and white dog"]),
        ("U.S. flag, dog", ["U.S. flag", "dog"]),
        ("with helmet, without helmet", ["with helmet", "without helmet"]),
        ("car, 30, 50, stop", ["car", "30", "50", "stop"]),
        ("grade A egg, A pillar, B pillar", ["grade A egg", "A pillar", "B pillar"]),
        ("locate button, stop button", ["locate button", "stop button"]),
        ("type A valve, A frame, B frame", ["type A valve", "A frame", "B frame"]),
        ("A pillar, B pillar", ["A pillar", "B pillar"]),
        ("salt and pepper shaker, cup", ["salt and pepper shaker", "cup"]),
        ("red running shoes, a wooden walking stick", ["red running shoes", "a wooden walking stick"]),
    ],
)
def test_a_label_stays_whole(read, typed, labels):
    assert read(typed) == [[label] for label in labels]


@pytest.mark.parametrize(
    "typed",
    [
        "Two dogs, one black and one white, play in the snow.",
        "A dog, dressed in pink, jumps into a pool",
        "A man with short, brown hair",
        "two small, brown dogs",
        "Two men, one with glasses",
        "The vendors are selling flowers, wine and jam",
        "Woman on a train, reading.",
    ],
)
def test_commas_do_not_make_a_sentence_a_list(read, typed):
    assert len(read(typed)) == 1


@pytest.mark.filterwarnings("ignore:.*is read as one phrase")
@pytest.mark.parametrize(
    ("typed", "phrases"),
    [
        ("collar", ["collar"]),
        ("Sky.", ["Sky"]),
        ("tennis ball", ["tennis ball"]),
        ("red running shoes", ["red running shoes"]),
        ("blue folding chair", ["blue folding chair"]),
        ("traffic light pole", ["traffic light pole"]),
        ("right most banana", ["right most banana"]),
        ("left dog", ["left dog"]),
        ("man riding horse", ["man", "horse"]),
        ("black and white dog", ["black and white dog"]),
        ("A woman walks past a shopping center", ["A woman", "a shopping center"]),
        ("A man hangs the picture", ["A man", "the picture"]),
        ("1,000 people", ["1,000 people"]),
        ("a man, smiling", ["a man"]),
        ("dog and cat", ["dog", "cat"]),
        ("red fire hydrant", ["red fire hydrant"]),
        ("Where is the dog?", ["the dog"]),
        ("show me the dog", ["the dog"]),
        ("Please mark every bicycle.", ["every bicycle"]),
        ("I am looking for my keys", ["my keys"]),
        ("Can you find a man and his hat?", ["a man", "his hat"]),
        ("the girl on the left", ["the girl"]),
        ("a boat in the background", ["a boat"]),
        ("the cup on the right side of the picture", ["the cup"]),
        ("a car at the side of the road", ["a car", "the side of the road"]),
        ("a small, brown dog", ["a small, brown dog"]),
        ("a St. Bernard", ["a St. Bernard"]),
        ("A man, wearing a red hat, throws a ball.", ["A man", "a red hat", "a ball"]),
        ("A man is walking. A dog runs after him.", ["A man", "A dog"]),
    ],
)
def test_a_sentence_or_a_request_is_one_chain_of_its_things(read, typed, phrases):
    (found,) = read(typed)
    assert [phrase for phrase in found if phrase != "him"] == phrases


@pytest.mark.filterwarnings("ignore:.*is read as one phrase")
@pytest.mark.parametrize("name", ["top hat", "older man", "old man", "first aid kit", "left hand"])
def test_a_name_is_a_class_alone_as_in_a_list(find_phrases, name):
    assert read_typed(name, find_phrases) == read_typed([name], None)


@pytest.mark.parametrize("typed", ["longest stick", "heaviest box", "second dog", "tallest child", "left dog"])
def test_a_lone_phrase_that_picks_one_out_is_no_class(find_phrases, typed):
    assert not isinstance(read_typed(typed, find_phrases), list)


def test_other_scripts_and_unparted_labels_get_a_warning(read):
    with pytest.warns(UserWarning, match="English"):
        read("一只狗在草地上")
    with pytest.warns(UserWarning, match="write: traffic, light, pole"):
        read("traffic light pole")
    with warnings.catch_warnings(action="error"):
        read("Łukasz's café, 5 € — año")


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("a \ud83d dog", "not valid Unicode"),
        (["dog", " "], "label is empty"),
        (["dog", 3], "list of texts"),
        (None, "as text"),
    ],
    ids=range(4),
)
def test_what_cannot_be_read_is_named(typed, message):
    with pytest.raises(GroundingError, match=message):
        read_typed(typed, None)
