import json

import pytest

from grounding.evaluation.analysis import analyse, outcomes
from grounding.evaluation.recall import PROTOCOLS, score
from grounding.evaluation.results import Answer, instance_scores, presence_scores
from grounding.model.ranking import Ranking
from grounding.structures.records import Caption, Photo, Phrase
from tests.support import command, read_json, refusal, write_entities

LEFT, RIGHT, BOTH, FAR = (0, 0, 10, 10), (30, 0, 40, 10), (0, 0, 40, 10), (70, 70, 90, 90)


def instance_f1(found, phrase):
    return instance_scores([Answer(phrase, Ranking(found, [1.0], None, [(box, 1.0) for box in found]))])[0][0]


def instance_calibration_error(answers):
    return instance_scores(answers)[1]


def test_protocols_ranks_and_types():
    phrases = [Phrase((0, 1), (LEFT, RIGHT), ("people", "other")), Phrase((2, 3), (LEFT,), ("people",))]
    results = score(phrases, {name: [[RIGHT, FAR, BOTH], [FAR] * 5 + [LEFT]] for name in PROTOCOLS})
    assert results["any"]["recall@1"] == {"all": 0.5, "other": 1, "people": 0.5}
    assert [results["merged"][f"recall@{k}"]["all"] for k in (1, 5, 10)] == [0, 0.5, 1]


@pytest.mark.parametrize(("boxes", "recall"), [([(0, 0, 10, 20)], 1), ([(0, 0, 10, 20.001)], 0), ([], 0)])
def test_a_hit_starts_at_one_half(boxes, recall):
    assert score([Phrase((0, 1), (LEFT,))], {name: [boxes] for name in PROTOCOLS})["any"]["recall@1"]["all"] == recall


def test_mdetrs_figures_are_reproduced(flickr):
    scoring = flickr.parent / "scoring"
    if not scoring.is_dir():
        pytest.skip("the reference predictions are not beside FLICKR30K_ROOT")
    results = json.loads(
        command("score", scoring / "val_predictions.json", "--root", flickr, "--split", "val", "--json")
    )
    expected = read_json(scoring / "val_expected.json")
    assert results["phrases"] == 14_433
    assert {name: results[name] for name in expected} == expected
    for protocol, (low, high) in results["intervals"].items():
        assert 0.002 < results[protocol]["recall@1"]["all"] - low < 0.03 and 0.004 < high - low < 0.06


@pytest.fixture
def scoring(tmp_path):
    write_entities(tmp_path, "[/EN#0/notvisual It] rains\n\n[/EN#1/people A man] waves\n", [([1], LEFT)], "8251604257")

    def arguments(*records):
        (tmp_path / "p.json").write_bytes(
            b"\xef\xbb\xbf" + json.dumps(records, indent=1).replace("\n", "\r\n").encode()
        )
        return "score", tmp_path / "p.json", "--root", tmp_path, "--split", "val"

    return arguments


RECORD = {"image_id": 8251604257, "sentence_id": 1, "boxes": [[LEFT]], "scores": "ignored"}


@pytest.mark.parametrize("name", [8251604257, "8251604257"])
def test_a_caption_with_no_boxed_phrase_needs_no_record(scoring, name):
    results = json.loads(command(*scoring({**RECORD, "image_id": name}), "--json"))
    assert (results["phrases"], results["merged"]["recall@1"]) == (1, {"all": 1, "people": 1})


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([], "image 8251604257, sentence 1 has no record"),
        ([{**RECORD, "boxes": [[LEFT], [LEFT]]}], "image 8251604257, sentence 1 has boxes for 2 phrases"),
        ([RECORD, RECORD], "two records"),
        ([{**RECORD, "sentence_id": 2}], "non-empty lines from 0"),
        ([{**RECORD, "boxes": [LEFT]}], "record 0: boxes.0.0"),
        ([{**RECORD, "boxes": [[(0, 0, 0.1, 1.01)]]}], "fractions of the image"),
        ([{**RECORD, "boxes": [[(30, 30, 10, 10)] * 20]}], "x, y, width, height"),
    ],
)
def test_bad_predictions_are_named(scoring, records, message):
    assert message in refusal(*scoring(*records))


def test_the_error_analysis():
    kinds = [(LEFT, "people"), (RIGHT, "people"), (FAR, "clothing"), (FAR, "clothing")]
    phrases = tuple(Phrase((n, n + 1), (box,), (name,)) for n, (box, name) in enumerate(kinds))
    photo = Photo("1", "1.jpg", 100, 100, (Caption(0, "abcd", phrases),))
    described = outcomes(
        [photo],
        [
            Answer(phrase, Ranking([box], [0.75], box))
            for phrase, box in zip(phrases, (RIGHT, FAR, BOTH, FAR), strict=True)
        ],
    )
    verdicts = [phrase["merged"] for phrase in described[0]["captions"][0]["phrases"]]
    assert verdicts == ["same type", "other type", "neither", "hit"]
    analysis = analyse(described)
    assert {group: (values["phrases"], values["merged"]) for group, values in analysis["recall@1"].items()} == {
        "chain of 4": (4, 0.25),
        "one box": (4, 0.25),
        "type not unique": (2, 0),
        "type unique in caption": (2, 0.5),
    }
    assert analysis["calibration"] == [{"probability": 0.75, "phrases": 4, "merged": 0.25, "any": 0.25}]


@pytest.mark.parametrize(
    ("found", "any_one", "f1"),
    [
        ([RIGHT, LEFT], False, 1),
        ([LEFT], False, 2 / 3),
        ([LEFT, LEFT, FAR], False, 2 / 5),
        ([BOTH], False, 0),
        ([RIGHT], True, 1),
        ([RIGHT, LEFT], True, 2 / 3),
    ],
)
def test_each_gold_box_matches_one_instance(found, any_one, f1):
    assert instance_f1(found, Phrase((0, 1), (LEFT, RIGHT)).with_role(any_one=any_one)) == pytest.approx(f1)


def test_presence_counts_a_tie_as_half_and_weighs_both_kinds_alike():
    scores = presence_scores([0.9, 0.6, 0.4, 0.2], [0.4, 0.1])
    # The bins hold 0.9; 0.6; both values of 0.4; 0.2; and 0.1. An absent phrase weighs twice a present one.
    assert scores.pop("calibration_error") == pytest.approx((0.1 + 0.4 + abs(-0.6 + 2 * 0.4) + 0.8 + 2 * 0.1) / 8)
    assert scores == {"absent_phrases": 2, "auroc": 6.5 / 8, "balanced_accuracy": 0.75}


def test_an_instance_comes_true_once_for_each_gold_box():
    twice = Ranking([LEFT], [1.0], None, [(LEFT, 0.875), (LEFT, 0.875)])
    assert instance_calibration_error([Answer(Phrase((0, 1), (LEFT, RIGHT)), twice)]) == pytest.approx(0.375)
    assert instance_calibration_error([Answer(Phrase((0, 1), (LEFT, LEFT)), twice)]) == pytest.approx(0.125)
    assert instance_calibration_error([Answer(Phrase((0, 1), (RIGHT,)), twice)]) == pytest.approx(0.875)
