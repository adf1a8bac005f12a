import json
import shutil
from collections.abc import Mapping

import pytest
import torch
from PIL import Image

from grounding import GroundingError, Predictor, draw
from grounding.crf import reference
from grounding.data.readers import Flickr30k
from grounding.io.weight_files import SHIPPED
from grounding.prediction.answers import GroundedPhrase
from grounding.regions.shapes import ShapeExtractor
from tests.support import command, read_json, refusal, script


def bracketed(caption):
    text = caption.text
    for start, end in reversed([phrase.span for phrase in caption.phrases]):
        text = f"{text[:start]}[{text[start:end]}]{text[end:]}"
    return text


def test_prediction_agrees_with_evaluation(run, scenes):
    photo = Flickr30k(scenes).read("test")[0]
    predictor = Predictor(run / "checkpoints/best.ckpt", device="cpu")
    answers = predictor.predict_many(scenes / "flickr30k-images" / photo.file, list(map(bracketed, photo.captions)))
    for phrases, record in zip(answers, read_json(run / "test_predictions.json")[:4], strict=True):
        for phrase, boxes in zip(phrases, record["boxes"], strict=True):
            assert phrase.box == pytest.approx(boxes[0], abs=0.1)


def test_the_command_prints_json_alone_and_draws(run, scenes, tmp_path):
    Image.open(scenes / "flickr30k-images/val-0.jpg").resize((480, 240)).save(tmp_path / "it's (1), a=b.png")
    caption = "[A red circle], left of [ a blue square]."
    command("export", run / "checkpoints/best.ckpt", tmp_path / "model.safetensors")
    assert str(run.parents[1]).encode() not in (tmp_path / "model.safetensors").read_bytes()
    options = ["--checkpoint", tmp_path / "model.safetensors", "--picture", tmp_path / "out.png", "--json"]
    phrases = json.loads(command("predict", tmp_path / "it's (1), a=b.png", caption, *options))["phrases"]
    assert [caption[slice(*phrase["span"])] for phrase in phrases] == ["A red circle", "a blue square"]
    for phrase in phrases:
        assert list(phrase) == [
            "text",
            "span",
            "box",
            "probability",
            "alternatives",
            "head",
            "present",
            "instances",
            "entity",
        ]
        x1, y1, x2, y2 = phrase["box"]
        assert 0 <= x1 < x2 <= 480 and 0 <= y1 < y2 <= 240
        assert 0 < phrase["probability"] + sum(other["probability"] for other in phrase["alternatives"]) <= 1.0001
    colours = {colour for _, colour in Image.open(tmp_path / "out.png").getcolors(10**6)}
    assert {(255, 176, 0), (86, 200, 255)} <= colours


def test_a_file_of_requests_keeps_its_order_and_encodes_each_photo_once(run, scenes, tmp_path, monkeypatch):
    for name in ("val-0.jpg", "val-1.jpg"):
        shutil.copy(scenes / "flickr30k-images" / name, tmp_path)
    requests = [{"image": f"val-{n % 2}.jpg", "caption": f"[shape {n}]"} for n in range(4)]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, requests)))
    calls, extract = [], ShapeExtractor.extract
    monkeypatch.setattr(ShapeExtractor, "extract", lambda self, images: calls.append(1) or extract(self, images))
    output = command("predict", "--batch", tmp_path / "in.jsonl", "--checkpoint", run / "checkpoints/best.ckpt")
    assert [json.loads(line)["phrases"][0]["text"] for line in output.splitlines()] == [f"shape {n}" for n in range(4)]
    assert len(calls) == 2
    (tmp_path / "val-1.jpg").unlink()
    assert "in.jsonl, line 2" in refusal(
        "predict", "--batch", tmp_path / "in.jsonl", "--checkpoint", run / "checkpoints/best.ckpt"
    )


@pytest.mark.parametrize(
    ("caption", "message"),
    [
        (" ", "empty"),
        ("[a man", "unmatched"),
        ("[a [b]]", "nested"),
        ("a [ ]", "no phrase"),
        ("[a] " * 601, "601 phrases"),
    ],
    ids=range(5),
)
def test_bad_captions_are_named(scenes, caption, message):
    assert message in refusal("predict", scenes / "flickr30k-images/val-0.jpg", caption)


def test_the_shipped_model_is_small_and_grounds_text_as_people_type_it(shipped):
    assert sum(path.stat().st_size for path in SHIPPED.iterdir()) <= 16e6
    photo = Image.new("RGB", (400, 300), "white")
    photo.paste("red", (40, 60, 140, 160))
    photo.paste("blue", (250, 150, 370, 270))
    captions = ["A BLUE SQUARE near a red square.", "A man who's wearing a red hat.", "..."]
    squares, man, nothing = shipped.predict_many(photo, captions)
    assert [phrase.text for phrase in squares + man + nothing] == [
        "A BLUE SQUARE",
        "a red square",
        "A man",
        "a red hat",
    ]
    assert squares[0].box == pytest.approx((250, 150, 370, 270), abs=20)
    assert squares[1].box == pytest.approx((40, 60, 140, 160), abs=20)
    with pytest.raises(GroundingError, match="longer than the encoder"):
        shipped.predict(photo, "a dog" + ",;" * 300)


def test_labels_are_independent_of_their_order_and_their_company(small, scene):
    labels = ["red circle", "square", "a blue triangle"]
    forwards, backwards, alone = (
        small.predict(scene, labels),
        small.predict(scene, labels[::-1]),
        small.predict(scene, labels[1:2]),
    )
    assert [(phrase.text, phrase.span, phrase.head) for phrase in forwards] == [
        ("red circle", (0, 10), "circle"), ("square", (0, 6), "square"), ("a blue triangle", (0, 15), "triangle")
    ]  # fmt: skip
    for first, second in zip([*forwards, forwards[1]], [*backwards[::-1], *alone], strict=True):
        assert first.box == pytest.approx(second.box, abs=0.02)
    many = small.predict(scene, ["square"] * 70, pins={69: (1, 2, 30, 40)})
    assert many[68].box == pytest.approx(alone[0].box, abs=0.02) and many[69].box == (1, 2, 30, 40)


def test_the_others_are_decoded_by_exact_inference_given_a_pin(small, scene):
    caption, pins = "[a red circle] above [a square] left of [a triangle]", {1: (3.5, 100, 47, 500)}
    pinned = small.predict(scene, caption, pins=pins)[1]
    assert (pinned.box, pinned.present, pinned.instances) == ((3.5, 100, 47, 160), 1, [((3.5, 100, 47, 160), 1)])
    first, middle, last = small.explain(scene, caption, pins=pins).phrases
    torch.testing.assert_close(first.marginals, (first.emissions + middle.transitions[:, middle.chosen]).softmax(0))
    torch.testing.assert_close(last.marginals, (last.emissions + last.transitions[middle.chosen]).softmax(0))
    free = small.explain(scene, caption).phrases[0]
    torch.testing.assert_close(free.emissions, first.emissions)
    assert not torch.allclose(free.marginals, first.marginals)


@pytest.mark.parametrize(
    ("pins", "message"),
    [
        ({2: (0, 0, 9, 9)}, "has 2 phrases"),
        ({0: (9, 9, 0, 0)}, "some area"),
        ({0: (1, 2, 3)}, "x1, y1"),
        ([(0, 0, 9, 9)], "by phrase number"),
        ({0: (200, 200, 300, 300)}, "160 x 160"),
    ],
)
def test_a_bad_pin_is_named(small, scene, pins, message):
    with pytest.raises(GroundingError, match=message):
        small.predict(scene, "[a circle] above [a square]", pins=pins)


def test_an_explanation_holds_the_crf_that_gave_the_answer(small, scene, scenes, run, tmp_path):
    caption = Flickr30k(scenes).read("val")[0].captions[0]
    explanation = small.explain(scene, bracketed(caption), gold={0: caption.phrases[0].boxes[0]})
    first, second = explanation.phrases
    assert [first.phrase, second.phrase] == small.predict(scene, bracketed(caption)) and second.previous == 0
    scores = torch.stack([first.emissions, second.emissions]), second.transitions[None]
    torch.testing.assert_close(torch.stack([first.marginals, second.marginals]), reference.marginals(*scores))
    assert [first.chosen, second.chosen] == reference.viterbi(
        *scores
    ) and first.chosen_alone == first.emissions.argmax()
    assert (
        first.contenders[0].to_next
        == second.contenders[0].from_previous
        == pytest.approx(second.transitions[first.chosen, second.chosen].item(), abs=1e-3)
    )
    assert first.targets.sum() == pytest.approx(1) and first.targets.count_nonzero() == 2 and second.targets is None
    json.dumps(explanation.as_json(), allow_nan=False)
    command(
        "predict",
        scene,
        r"[a $\circle$] by [a square]",
        "--checkpoint",
        run / "checkpoints/best.ckpt",
        "--explain",
        tmp_path / "why.png",
    )
    assert Image.open(tmp_path / "why.png").size == (1150, 580)


def test_a_photo_is_encoded_once_until_it_changes_and_every_cache_is_bounded(run, scene, tmp_path, monkeypatch):
    predictor, calls, extract = Predictor(run / "checkpoints/best.ckpt"), [], ShapeExtractor.extract
    monkeypatch.setattr(ShapeExtractor, "extract", lambda self, images: calls.append(1) or extract(self, images))
    path = shutil.copy(scene, tmp_path / "photo.jpg")
    before = [predictor.predict(path, f"[shape {number}]") for number in range(40)]
    Image.open(scene).rotate(90).save(path)
    assert predictor.predict(path, "[shape 39]") != before[-1] and len(calls) == 2
    for number in range(40):
        predictor.predict(Image.new("RGB", (20 + number, 20)), "[shape]")
    owners = (predictor, predictor._model.photos, predictor._pipeline)
    assert max(len(value) for one in owners for value in vars(one).values() if isinstance(value, Mapping)) == 16


def test_a_picture_has_glyphs_for_european_text_and_no_box_for_what_is_absent(scene):
    def drawn(caption, present=1.0):
        phrase = GroundedPhrase(caption, (0, len(caption)), (10, 60, 90, 120), 0.5, [], present=present)
        return draw(scene, caption, [phrase])

    assert len({drawn(character).tobytes() for character in "Łé€—ñ\u0378"}) == 6
    assert (255, 176, 0) not in {colour for _, colour in drawn("a yeti", 0.1).getcolors(10**6)}


@pytest.mark.slow
def test_the_predictor_is_quiet(shipped, scene):
    shipped.predict(scene, "a circle")  # A download may show its progress.
    result = script("-c", f"import grounding; grounding.Predictor().predict({str(scene)!r}, 'a circle')")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_a_phrase_pinned_as_absent_leaves_the_chain(small, scene):
    gone, left = small.predict(scene, "[a red circle] above [a square]", pins={0: None})
    (alone,) = small.predict(scene, " a red circle  above [a square]")
    assert (
        gone.present == 0
        and left.box == pytest.approx(alone.box, abs=0.02)
        and left.probability == pytest.approx(alone.probability)
    )
