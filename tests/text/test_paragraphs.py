"""Paragraphs, as the shipped chunker and linker read them, and as a predictor answers them."""

import json
import warnings

import pytest

from grounding import GroundingError, Predictor, draw
from grounding.data.dependencies import as_tree
from grounding.data.readers.flickr30k import parse_sentence
from grounding.prediction.picture import colours_of
from tests.support import command, passage_of, read_json


@pytest.fixture(scope="module")
def read(find_phrases):
    return lambda text: passage_of(text, find_phrases).caption


def texts(caption):
    return [" ".join(caption.words_of(one).split()) for one in caption.phrases]


@pytest.mark.parametrize(
    ("text", "things"),
    [
        ("The image shows a woman on the phone. There is a man behind her.", ["a woman", "the phone", "a man", "her"]),
        ("A cat sleeps on a sofa. The overall vibe is cosy, suggesting a slow Sunday morning.", ["A cat", "a sofa"]),
        ("A man in a black shirt. A man in a white shirt.", ["A man", "a black shirt", "A man", "a white shirt"]),
        ("Woman talking on a\nphone next to\r\na man", ["Woman", "a phone", "a man"]),
        ("A bride and a groom under an umbrella 💍❤️ #wedding #love", ["A bride", "a groom", "an umbrella"]),
        ("<p>A <b>dog</b> chases **a ball**.</p>", ["A dog", "a ball"]),
        ("A man sells a painting. The painting is old.", ["A man", "a painting", "The painting"]),
        ("The man on the left looks at a phone.", ["The man", "a phone"]),
        ("the man to the right of the catcher", ["the man", "the catcher"]),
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
        ("A girl talks to a boy. He holds a cup.", "He", "a boy"),
    ],
)
def test_a_pronoun_is_looked_for_by_its_noun(read, text, pronoun, noun):
    caption = read(text)
    assert caption.phrases[texts(caption).index(pronoun)].mention.words == noun


def test_a_second_mention_is_the_first_and_another_man_is_not(read):
    caption = read("A player kneels beside a boy, and the boy watches the player.")
    assert [one.mention.antecedent for one in caption.phrases] == [None, None, 1, 0]
    assert read("A man is skiing. On the left, another man stands.").phrases[1].mention.rivals == (0,)


def test_clothes_hang_from_their_wearer(read):
    line = "[/EN#1/people A man] in [/EN#2/clothing a hat] and [/EN#3/clothing pants] waves to [/EN#4/people a girl] ."
    annotated = as_tree(parse_sentence(line, 0, {}, ""))
    for caption in (annotated, read(annotated.text)):
        assert [phrase.mention.parent for phrase in caption.phrases] == [-1, 0, 0, 0]


def test_what_the_text_says_is_not_there_stands_apart(read):
    caption = read("A man skis. There are no dogs or children in the picture.")
    assert [(one.mention.said_absent, one.mention.parent) for one in caption.phrases[1:]] == [(True, -1)] * (
        len(caption.phrases) - 1
    )
    assert "dogs" in texts(caption)[1] and not read("A man with no shirt on runs.").phrases[1].mention.said_absent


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


def test_the_papers_model_answers_with_viterbi_alone(tiny, scene, tmp_path, monkeypatch):
    command("train", *tiny, "model=paper_small", "trainer.max_steps=1", "test=false", f"output_dir={tmp_path}")
    for name in ("grounding.text.passages.WhoIsWho", "grounding.model.decoding.decode_entities"):
        monkeypatch.setattr(name, None)
    phrases = Predictor(tmp_path / "checkpoints/best.ckpt", device="cpu").predict(scene, PARAGRAPH)
    assert [one.entity for one in phrases] == list(range(len(phrases))) and len(phrases) > 4


@pytest.mark.parametrize("caption", ['the sign that says "COX"', "the player with number 77"])
def test_writing_that_cannot_be_read_is_named(small, scene, caption):
    with pytest.warns(UserWarning, match="cannot read.*(COX|77)"):
        small.predict(scene, caption)
