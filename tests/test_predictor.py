import json
import shutil

import pytest
from PIL import Image

from grounding import GroundingError, Predictor
from grounding.data.splits import Corpus
from grounding.evaluation.recall import score
from grounding.regions.shapes import ShapeExtractor
from grounding.weight_files import SHIPPED
from tests.support import command, read_json, refusal


@pytest.fixture(scope="module")
def shipped():
    return Predictor(device="cpu")


def bracketed(caption):
    text = caption.text
    for start, end in reversed([phrase.span for phrase in caption.phrases]):
        text = f"{text[:start]}[{text[start:end]}]{text[end:]}"
    return text


def test_prediction_agrees_with_evaluation(run, scenes):
    photo = Corpus.at("flickr30k", scenes).read("test")[0]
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
        assert list(phrase) == ["text", "span", "box", "probability", "alternatives"]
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
    assert "in.jsonl, line 2" in refusal("predict", "--batch", tmp_path / "in.jsonl")


@pytest.mark.parametrize(
    ("caption", "message"),
    [
        (" ", "empty"),
        ("[a man", "unmatched"),
        ("[a [b]]", "nested"),
        ("a [ ]", "no phrase"),
        ("[a] " * 65, "65 phrases"),
    ],
    ids=range(5),
)
def test_bad_captions_are_named(scenes, caption, message):
    assert message in refusal("predict", scenes / "flickr30k-images/val-0.jpg", caption)


def test_the_shipped_model_is_small_and_grounds_text_as_people_type_it(shipped):
    assert sum(path.stat().st_size for path in SHIPPED.iterdir()) <= 15e6
    photo = Image.new("RGB", (400, 300), "white")
    photo.paste("red", (40, 60, 140, 160))
    photo.paste("blue", (250, 150, 370, 270))
    captions = ["A BLUE SQUARE near a red square.", "A man who's wearing a red hat.", "..."]
    squares, man, nothing = shipped.predict_many(photo, captions)
    assert [phrase.text for phrase in squares + man + nothing] == [
        "A BLUE SQUARE",
        "a red square",
        "A man",
        "who",  # Entities marks it too, as a phrase with no box.
        "a red hat",
    ]
    assert squares[0].box == pytest.approx((250, 150, 370, 270), abs=20)
    assert squares[1].box == pytest.approx((40, 60, 140, 160), abs=20)
    with pytest.raises(GroundingError, match="longer than the encoder"):
        shipped.predict(photo, "a dog, " * 190)


def test_the_shipped_model_on_real_photos(shipped, flickr):
    corpus = Corpus.at("flickr30k", flickr)
    phrases, ranked = [], []
    for photo in [photo for photo in corpus.read("val") if (corpus.images / photo.file).exists()][:5]:
        image = Image.open(corpus.images / photo.file).resize((int(photo.width), int(photo.height)))
        captions = [caption._replace(phrases=caption.boxed) for caption in photo.captions if caption.boxed]
        phrases += [phrase for caption in captions for phrase in caption.phrases]
        ranked += [[one.box] for own in shipped.predict_many(image, list(map(bracketed, captions))) for one in own]
    assert score(phrases, ranked)["merged"]["recall@1"]["all"] > 0.65
