"""`detect` and `learn`, on a detector whose right answers are known."""

import pytest
import torch
from PIL import Image

from grounding import Detector, GroundingError, Predictor
from grounding.detection.calibration import UNCALIBRATED
from grounding.detection.fusion import fused
from grounding.detection.views import AugmentedRegions, views_for
from grounding.regions.store import Regions
from tests.prediction.paint import Paint, painted

NAMES = {"red": "RBC", "green": "WBC"}


@pytest.fixture
def predictor(paint_model):
    return Predictor(paint_model, trust=True)


def boxes_of(found, label, digits=0):
    return sorted(tuple(round(x, digits) for x in one.box) for one in found if one.label == label)


def examples(seeds, inset=2):
    """Under names that the detector does not know, with boxes smaller than its own."""
    photos = (painted(seed, inset=inset) for seed in seeds)
    return [(image, {name: boxes[colour] for colour, name in NAMES.items()}) for image, boxes in photos]


@pytest.mark.parametrize("effort", ["fast", "normal"])
def test_every_thing_gets_a_box_with_no_cap(paint_model, effort):
    image, boxes = painted(0, count=12)
    found = Predictor(paint_model, trust=True, effort=effort).detect(
        image, {"Red ONE": "red", "blue": "blue", "yeti": "yeti"}
    )
    assert (boxes_of(found, "Red ONE"), boxes_of(found, "blue")) == (sorted(boxes["red"]), sorted(boxes["blue"]))
    assert len(found) == 24 and [one.score for one in found] == sorted((one.score for one in found), reverse=True)


def test_a_thing_has_one_class_unless_more_are_asked_for(predictor):
    image, labels = painted(0)[0], ["red", "red thing"]
    assert len(predictor.detect(image, labels)) == 3 and len(predictor.detect(image, labels, one_class=False)) == 6
    assert (
        len(predictor.detect(image, labels, threshold=0)) == 72 and predictor.detect(image, labels, threshold=1) == []
    )
    assert len(predictor.detect(image, [f"thing {number}" for number in range(365)], threshold=0)) == 300


def test_predict_fills_its_fields_from_the_same_scores(predictor):
    image, boxes = painted(1)
    red, yeti, sentence = (*predictor.predict(image, ["red", "yeti"]), *predictor.predict(image, "[red]"))
    assert red.instances == [(one.box, one.score) for one in predictor.detect(image, ["red"])]
    assert red.box[0] == min(box[0] for box in boxes["red"]) and red.present > 0.5 > yeti.present
    assert len(yeti.instances) == 1 and red.is_class and not sentence.is_class
    pinned, gone = predictor.predict(image, ["red", "blue"], pins={0: (1, 2, 30, 40), 1: None})
    assert (pinned.instances, gone.present) == ([((1, 2, 30, 40), 1)], 0)
    assert predictor.explain(image, ["red"]).phrases[0].candidates[:3] == [box for box, _ in red.instances]


def test_labels_and_sentences_share_a_photos_views(predictor):
    image, before = painted(2)[0], Paint.extracted
    predictor.predict(image, "[a red square]")
    for threshold in (0, None):
        predictor.detect(image, ["red"], threshold)
    assert Paint.extracted - before == 2


@pytest.mark.parametrize(
    ("size", "counts"),
    [((640, 480), [1, 2, 10]), ((1024, 768), [1, 6, 10]), ((4000, 3000), [1, 14, 26]), ((300, 100), [4, 5, 8])],
)
def test_more_effort_and_a_larger_photo_get_more_views(size, counts):
    assert [len(set(views_for(size, effort))) for effort in ("fast", "normal", "thorough")] == counts


def test_a_small_thing_in_a_large_photo_is_found_by_a_tile(paint_model):
    image = Image.new("RGB", (1200, 1200))
    image.paste("red", box := (120, 240, 240, 360))
    fast, normal = (Predictor(paint_model, trust=True, effort=one).detect(image, ["red"]) for one in ("fast", "normal"))
    assert normal[0].box == box and box not in [one.box for one in fast]


def test_views_that_agree_are_averaged_and_one_that_sees_nothing_counts_against():
    boxes = torch.tensor([[0.1, 0.1, 0.3, 0.3], [0.6, 0.6, 0.9, 0.9], [0.12, 0.1, 0.32, 0.3]])
    viewed = AugmentedRegions(
        Regions(boxes, torch.zeros(3, 1)), torch.tensor([0, 0, 1]), torch.tensor([[0.0, 0, 1, 1]] * 2)
    )
    things, logits = fused(viewed, boxes, torch.zeros(3))
    torch.testing.assert_close(things, torch.tensor([[0.11, 0.1, 0.31, 0.3], [0.6, 0.6, 0.9, 0.9]]))
    agreed, doubted = logits.sigmoid().tolist()
    assert (agreed, doubted) == pytest.approx((0.5, 0.25**0.7 * 0.5**0.3), abs=0.01)


def test_two_names_that_differ_past_what_the_detector_reads_need_prompts(predictor):
    image, names = painted(0)[0], ["very " * 12 + colour for colour in ("red", "blue")]
    with pytest.raises(GroundingError, match="only the start"):
        predictor.detect(image, names)
    assert len(predictor.detect(image, dict(zip(names, ("red", "blue"), strict=True)))) == 6


@pytest.mark.parametrize("name", ["no_red", "without red", "NoRed", "non-red", "isn't red"])
def test_a_negated_class_never_boxes_what_it_negates(predictor, name):
    with pytest.warns(UserWarning, match="Give it a prompt"):
        assert predictor.detect(painted(0)[0], [name], one_class=False) == []


def test_a_class_less_another_loses_only_the_objects_that_have_it(predictor):
    image, boxes = painted(0)
    image.paste("magenta", boxes["red"][0])
    assert boxes_of(predictor.detect(image, ["red_without_blue"]), "red_without_blue") == sorted(boxes["red"][1:])


def test_a_detector_stands_alone_and_claims_no_other_detectors_calibration(paint_model, predictor):
    detector, image = Detector(paint_model, trust=True), painted(0)[0]
    assert detector.detect(image, ["red"]) == predictor.detect(image, ["red"])
    assert detector.classifier.calibration is UNCALIBRATED


def test_classes_and_their_extent_are_learnt_saved_and_leave_the_rest_alone(predictor, tmp_path, capsys):
    learnt, ((image, wanted),) = predictor.learn(examples(range(10))), examples([99])
    assert learnt.outcome.before < 0.1 and learnt.outcome.after > 0.9 and "before" in capsys.readouterr().err
    found = learnt.detect(image, ["RBC", "WBC", "blue"])
    for name in NAMES.values():
        assert boxes_of(found, name, 2) == [pytest.approx(box, abs=0.7) for box in sorted(wanted[name])]
    assert predictor.detect(image, ["RBC"]) == [] and learnt.detect(image, ["blue"]) == predictor.detect(
        image, ["blue"]
    )
    assert learnt.predict(image, "[a square]") == predictor.predict(image, "[a square]")
    assert len(learnt.predict(image, "RBC")[0].instances) == 3
    for name in ("model.safetensors", "model.ckpt"):
        learnt.save(tmp_path / name)
        assert Predictor(tmp_path / name, trust=True).detect(image, ["RBC", "WBC", "blue"]) == found
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(GroundingError, match="not written by this program"):
        learnt.save(tmp_path / "notes.txt")


def test_learning_again_keeps_the_other_classes(predictor):
    first = predictor.learn(examples(range(6)))
    second = first.learn([(image, {"third": boxes["blue"]}) for image, boxes in map(painted, range(6))])
    image = painted(99)[0]
    assert second.classes == ["RBC", "WBC", "third"] and second.detect(image, ["RBC"]) == first.detect(image, ["RBC"])
    assert len(second.detect(image, ["third"])) == 3


def test_what_cannot_be_bettered_is_left_as_it_was(predictor):
    learnt = predictor.learn([(image, {"red": boxes["red"]}) for image, boxes in map(painted, range(6))])
    image = painted(99)[0]
    assert learnt.outcome.before == learnt.outcome.after == pytest.approx(1) and "did not raise" in str(learnt.outcome)
    assert boxes_of(learnt.detect(image, ["red"]), "red", 2) == boxes_of(predictor.detect(image, ["red"]), "red", 2)


def test_a_class_that_a_photo_leaves_out_is_not_taken_for_absent(predictor):
    partial = [
        (image, boxes if number < 4 else {"RBC": boxes["RBC"]})
        for number, (image, boxes) in enumerate(examples(range(16)))
    ]
    found = predictor.learn(partial).detect(painted(99)[0], ["WBC"])
    assert len(found) == 3 and found[-1].score > 0.8


def test_with_two_photos_there_is_no_figure(predictor):
    assert "too few photos" in str(predictor.learn(examples(range(2))).outcome)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda predictor, image: predictor.detect(image, "dog, cat"), "as a list"),
        (lambda predictor, image: predictor.detect(image, ["dog"], 30), "from 0 to 1"),
        (lambda predictor, image: predictor.learn([image]), "photo, boxes by class"),
        (lambda predictor, image: predictor.learn([(image, {"dog": []})]), "no box"),
        (lambda predictor, image: predictor.learn([(image, {"dog": (1, 2, 30, 40)})]), "list of boxes"),
        (lambda predictor, image: predictor.learn([(image, {"dog": [(0.1, 0.1, 0.5, 0.5)]})]), "fractions"),
        (lambda predictor, image: Predictor(effort="slow"), "fast, normal or thorough"),
    ],
)
def test_bad_arguments_are_named(predictor, call, message):
    with pytest.raises(GroundingError, match=message):
        call(predictor, painted(0)[0])


def test_a_model_with_no_detector_answers_labels_with_its_network(small, scene):
    (phrase,) = small.predict(scene, ["circle"])
    assert [one.box for one in small.detect(scene, ["circle"])] == [pytest.approx(box) for box, _ in phrase.instances]
    with pytest.raises(GroundingError, match="need a model whose regions come from a detector"):
        small.learn([(scene, {"circle": [(1, 2, 30, 40)]})])


def test_a_word_gets_the_probes_of_the_classes_that_it_is_like():
    classes, corrections = torch.eye(3)[:2], torch.tensor([[1.0, 0, 0, 0], [0, 0, 0, -2]])
    calibration = UNCALIBRATED._replace(classes=classes, corrections=corrections, centre=torch.zeros(3))
    features, logits = torch.tensor([[4.0, 0], [0, 4]]), torch.ones(2)
    for query, expected in (
        ((1, 0, 0), (5, 1)),
        ((0, 2, 0), (-1, -1)),
        ((0, 0, 1), (1, 1)),
        ((1, 0, 3**0.5), (1.5, 1)),
    ):
        assert calibration.corrected(features, logits, torch.tensor(query).float()).tolist() == pytest.approx(expected)
