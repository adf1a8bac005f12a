"""What the page keeps, without a browser."""

import dataclasses

import pytest

from grounding import Predictor
from grounding.data.readers import JsonLines
from grounding.demo.actions import Actions, View
from grounding.demo.workspace import Correction, Workspace
from tests.support import read_json

FIRST, SECOND = (10, 10, 40, 40), (90, 90, 150, 150)


@pytest.fixture(scope="module")
def predictor(run):
    return Predictor(run / "checkpoints/best.ckpt", device="cpu")


class Listing:
    """Reads "a, b" as labels, so that no chunker is needed. Another `present` stands for another model."""

    def __init__(self, predictor, present=1.0):
        self.predictor, self.present = predictor, present

    def predict(self, path, caption, pins=None):
        phrases = self.predictor.predict(path, caption.split(", "), pins)
        return [dataclasses.replace(one, present=one.present * self.present) for one in phrases]


@pytest.fixture
def workspace(scenes, tmp_path):
    workspace = Workspace(tmp_path)
    workspace.add(scenes / "flickr30k-images/val-0.jpg")
    return workspace


def test_a_label_has_one_answer_whichever_lists_it_was_saved_in(workspace, predictor):
    (name,), model = workspace.names, Listing(predictor)
    workspace.ask(name, "circle, square, star", model)
    workspace.correct(name, [Correction(phrase=index, boxes=[FIRST]) for index in range(3)], model)
    workspace.set_saved(name, True)

    assert workspace.ask(name, "star, Square, circle", model)
    question = workspace.question(name)
    assert [phrase.box for phrase in question.phrases] == [FIRST] * 3
    changes = [Correction(phrase=1, boxes=[]), Correction(phrase=2, boxes=[SECOND])]
    workspace.correct(name, [*question.corrections, *changes], model)
    workspace.set_saved(name, True)

    boxes = {(one["phrase"], *one["bbox"]) for one in read_json(workspace.folder / "coco.json")["annotations"]}
    assert boxes == {("circle", 90, 90, 60, 60), ("star", 10, 10, 30, 30)}
    (photo,) = JsonLines(workspace.folder).read("train")
    assert sorted(zip(photo.phrase_texts, (one.boxes for one in photo.phrases), strict=True)) == [
        ("Square", ()), ("circle", (SECOND,)), ("square", ()), ("star", (FIRST,))
    ]  # fmt: skip


def test_another_model_answers_again_all_but_what_was_saved(workspace, predictor):
    (name,), tuned = workspace.names, Listing(predictor, present=0.75)
    workspace.ask(name, "circle", Listing(predictor))
    workspace.set_saved(name, True)
    workspace.ask(name, "square", Listing(predictor))
    assert not workspace.ask(name, "square", tuned) and workspace.question(name).phrases[0].present == 0.75
    assert workspace.ask(name, "circle", tuned) and workspace.question(name).phrases[0].present == 1
    workspace.ask(name, "circle, square", tuned)
    workspace.correct(name, [Correction(phrase=1, boxes=[FIRST])], tuned)
    assert workspace.question(name).phrases[0].present == 1


def test_saving_goes_through_every_uploaded_photo(scenes, predictor, tmp_path):
    actions = Actions(Workspace(tmp_path), predictor)
    view = actions.upload(View(), [scenes / f"flickr30k-images/val-{number}.jpg" for number in (2, 0, 1)], "[a circle]")
    for _ in range(3):
        view = actions.save(view, "[a circle]")
    assert len(read_json(tmp_path / "coco.json")["images"]) == 3
