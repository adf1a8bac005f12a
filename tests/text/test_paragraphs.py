"""Paragraphs, as the shipped chunker and linker read them, and as a predictor answers them."""

import json
import warnings

import pytest

from grounding import GroundingError, draw
from grounding.data.dependencies import as_tree
from grounding.data.readers.flickr30k import parse_sentence
from grounding.prediction.picture import colours_of
from grounding.text.reading import read_typed
from grounding.text.sentences import sentences_of
from tests.support import command, read_json


@pytest.fixture(scope="module")
def read(find_phrases):
    def linked(text):
        (chain,) = read_typed(text, find_phrases)
        return find_phrases.linked(chain.caption, tree=True)

    return linked


def texts(caption):
    return list(map(caption.words_of, caption.phrases))


@pytest.mark.parametrize(
    ("text", "things"),
    [
        ("The image shows a woman on the phone. There is a man behind her.", ["a woman", "the phone", "a man", "her"]),
        ("A cat sleeps on a sofa. The overall vibe is cosy, suggesting a slow Sunday morning.", ["A cat", "a sofa"]),
        ("A man in a black shirt. A man in a white shirt.", ["A man", "a black shirt", "A man", "a white shirt"]),
        ("Woman talking on a\nphone next to\r\na man", ["Woman", "a\nphone", "a man"]),
        ("A bride and a groom under an umbrella 💍❤️ #wedding #love", ["A bride", "a groom", "an umbrella"]),
        ("<p>A <b>dog</b> chases **a ball**.</p>", ["A <b>dog", "a ball"]),
        ("the woman's frisbee", ["the woman", "the woman's frisbee"]),
    ],
)
def test_only_things_become_phrases(read, text, things):
    assert texts(read(text)) == things


@pytest.mark.parametrize(
    ("text", "pronoun", "noun"),
    [
        ("A soldier is listening. He has short hair.", "He", "A soldier"),
        ("A woman talks to a man. He holds a cup.", "He", "a man"),
        ("A woman talks to a man. She holds a cup.", "She", "A woman"),
        ("A man rests on a bench. A dog sits near him. It has a collar.", "It", "A dog"),
        ("Two girls ride a pony. They are laughing.", "They", "Two girls"),
        ("A boy waves at a girl. Her dress is red.", "Her", "a girl"),
    ],
)
def test_a_pronoun_is_looked_for_by_its_noun(read, text, pronoun, noun):
    caption = read(text)
    assert caption.phrases[texts(caption).index(pronoun)].words == noun


def test_a_second_mention_is_the_first_and_another_man_is_not(read):
    player, boy, boy_again, player_again = read("A player kneels beside a boy, and the boy watches the player.").phrases
    assert boy_again.coreference[0] > 0 > boy_again.coreference[1] and player_again.coreference[2] > 0
    assert read("A man is skiing. On the left, another man stands.").phrases[1].rival == 0
    assert boy.coreference[0] < 0 and not player.coreference


def test_clothes_hang_from_their_wearer(read):
    line = "[/EN#1/people A man] in [/EN#2/clothing a hat] and [/EN#3/clothing pants] waves to [/EN#4/people a girl] ."
    annotated = as_tree(parse_sentence(line, 0, {}, ""))
    for caption in (annotated, read(annotated.text)):
        assert [phrase.parent for phrase in caption.phrases] == [-1, 0, 0, 0]


def test_what_the_text_says_is_not_there_stands_apart(read):
    caption = read("A man skis. There are no dogs or children in the picture.")
    assert [(one.said_absent, one.parent) for one in caption.phrases[1:]] == [(True, -1)] * (len(caption.phrases) - 1)
    assert "dogs" in texts(caption)[1] and not read("A man with no shirt on runs.").phrases[1].said_absent


def test_no_sentence_ends_inside_a_phrase_or_outgrows_the_encoder():
    text = "A sign says Stop. Go on. Dr. Lee waits."
    assert [text[slice(*span)] for span in sentences_of(text, [(12, 20)])] == [text[:24], "Dr. Lee waits."]
    assert len(sentences_of("word " * 250)) == 3


PARAGRAPH = "A red circle lies above a blue square. It is large. The square is small, and the circle touches it."


def test_an_entity_has_one_box_one_colour_and_one_annotation(small, run, scene, tmp_path):
    phrases = small.predict(scene, PARAGRAPH)
    entities = [phrase.entity for phrase in phrases]
    assert entities[:2] + entities[3:5] == [0, 1, 1, 0] and set(entities) == {0, 1}
    for phrase, colour in zip(phrases, colours_of(phrases, 0), strict=True):
        first = phrases[phrase.entity]
        assert (phrase.box, phrase.present, phrase.instances) == (first.box, first.present, first.instances)
        assert colour == colours_of(phrases, 0)[phrase.entity]
    boxes_alone = draw(scene, "", [phrases[0], phrases[1]])
    assert draw(scene, "", phrases).crop((0, 0, 720, 720)) == boxes_alone.crop((0, 0, 720, 720))
    assert small.predict(scene, PARAGRAPH, {4: (1, 2, 30, 40)})[0].box == (1, 2, 30, 40)
    assert [one.phrase for one in small.explain(scene, PARAGRAPH, gold={3: phrases[1].box}).phrases] == phrases

    options = ["--checkpoint", run / "checkpoints/best.ckpt", "--json", "--coco", tmp_path / "coco.json"]
    assert [one["entity"] for one in json.loads(command("predict", scene, PARAGRAPH, *options))["phrases"]] == entities
    written = read_json(tmp_path / "coco.json")["annotations"]
    assert len(written) == len(phrases[0].instances) + len(phrases[1].instances)


def test_a_thousand_words_are_answered_and_far_more_are_refused(small, scene):
    with warnings.catch_warnings(action="error"):
        assert len(small.predict(scene, "A red circle lies above a blue square. " * 125)) == 250
    with pytest.raises(GroundingError, match="2,400 words"):
        small.predict(scene, "A red circle lies above a blue square. " * 300)


@pytest.mark.parametrize(
    "text", ["[A circle] is here. It holds [❤️].", "A square. " * 200 + "[A circle] is here."], ids=[0, 1]
)
def test_a_bracket_is_answered_wherever_it_stands(small, scene, text):
    assert len(small.predict(scene, text)) == text.count("[")
