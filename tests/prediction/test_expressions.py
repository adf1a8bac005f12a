"""A marked expression is grounded as the chain of its parts, and has one answer."""

import json

import pytest

from grounding import Predictor
from grounding.runs.checkpoint import load_checkpoint
from tests.support import command, passage_of, read_json


@pytest.mark.parametrize(
    ("typed", "phrases", "given"),
    [
        ("[the man without a hat]", ["the man", "a hat"], [0]),
        ("[the man] without a hat", ["the man", "a hat"], [0]),
        ("[the man who is not wearing a helmet]", ["the man", "a helmet"], [0]),
        ("[the dog that is not white]", ["the dog", "white"], [0]),
        ("[the second person from the left]", ["the second person"], [0]),
        ("[bed on right]", ["bed"], [0]),
        ("[A boy in a red shirt] feeds [a goat] in a barn", ["A boy", "a red shirt", "a goat", "a barn"], [0, 2]),
        ("A woman waves at [a bus]", ["A woman", "a bus"], [1]),
        ("[a man and a woman]", ["a man and a woman"], [0]),
        ("[right most banana]", ["right most banana"], [0]),
        ("[traffic light pole]", ["traffic light pole"], [0]),
        ("[middle guy]", ["middle guy"], [0]),
        ("a [red] hat", ["red"], [0]),
        ("[the head of the horse]", ["the horse", "the head of the horse"], [1]),
        ("[the side of a road]", ["the side of a road"], [0]),
        ("[the man nearest the laptop]", ["the man", "the laptop"], [0]),
        ("[the person to the left of the child]", ["the person", "the child"], [0]),
    ],
)
def test_the_parts_of_a_marked_caption(find_phrases, typed, phrases, given):
    caption, rows, _ = passage_of(typed, find_phrases)
    assert (list(map(caption.words_of, caption.phrases)), list(rows)) == (phrases, given)


@pytest.fixture(scope="module")
def checkpoint(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reasoner")
    command(
        "train",
        *tiny,
        "model.reasons=true",
        "model.tree=true",
        "compose.logic=5",
        "compose.owners=1",
        "test=false",
        f"output_dir={folder}",
    )
    return folder / "checkpoints/best.ckpt"


@pytest.fixture(scope="module")
def reasoner(checkpoint):
    return Predictor(checkpoint, device="cpu")


@pytest.mark.parametrize(("logic", "changes"), [(0, False), (5, True)])
def test_fine_tuning_leaves_denials_alone_unless_it_composes_some(tiny, checkpoint, tmp_path, logic, changes):
    more = [f"init={checkpoint}", f"compose.logic={logic}", "test=false", f"output_dir={tmp_path}"]
    command("train", *tiny, *more)
    before, after = (load_checkpoint(file).weights for file in (checkpoint, tmp_path / "checkpoints/last.ckpt"))
    assert any(not before[name].equal(after[name]) for name in before if ".denies." in name) == changes


def test_brackets_change_what_is_given_back_and_not_the_boxes(reasoner, scene):
    circle, square, triangle = reasoner.predict(scene, "[a red circle] above [a square] beside [a triangle]")
    whole, last = reasoner.predict(scene, "[a red circle above a square] beside [a triangle]")
    assert (whole.text, whole.span, whole.head) == ("a red circle above a square", (1, 28), "circle")
    assert (whole.box, last.box) == (circle.box, triangle.box)
    assert reasoner.predict(scene, "a red circle above [a square] beside a triangle")[0].box == square.box


def test_pins_and_explanations_count_the_marked_phrases_alone(reasoner, scene):
    caption, pin = "[a red circle above a square] beside [a triangle]", (3, 100, 47, 150)
    wanted = reasoner.predict(scene, "[a red circle] above [a square] beside [a triangle]", pins={2: pin})[0]
    whole, pinned = reasoner.predict(scene, caption, pins={1: pin})
    assert (whole.box, whole.probability, pinned.box) == (wanted.box, wanted.probability, pin)
    first, second = reasoner.explain(scene, caption, gold={1: pin}, pins={1: pin}).phrases
    assert first.targets is None and second.targets.sum() == pytest.approx(1) and second.previous is None


def test_a_set_of_expressions_is_scored_on_the_boxes_that_prediction_gives(checkpoint, reasoner, scenes, tmp_path):
    photo, lines = scenes / "flickr30k-images/val-1.jpg", []
    for caption in ("a red circle above a square", "the square with no triangle", "triangle"):
        phrases = [{"span": [0, len(caption)], "boxes": [reasoner.predict(photo, f"[{caption}]")[0].box]}]
        lines.append(json.dumps({"image": str(photo), "caption": caption, "phrases": phrases}))
    (tmp_path / "val.jsonl").write_text("\n".join(lines))
    own = ["data=jsonl", f"data.root={tmp_path}", "split=val", f"output_dir={tmp_path / 'run'}"]
    command("evaluate", f"checkpoint={checkpoint}", *own)
    assert read_json(tmp_path / "run/metrics.json")["val"]["phrases"] == 3
    predicted = [entry["boxes"][0][0] for entry in read_json(tmp_path / "run/val_predictions.json")]
    assert predicted == [pytest.approx(json.loads(line)["phrases"][0]["boxes"][0], abs=0.05) for line in lines]
