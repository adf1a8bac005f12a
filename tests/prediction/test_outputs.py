"""Grounded captions go out with their ids, entities, scores and masks."""

import json
import pickle

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from grounding import Predictor, draw
from grounding.data.readers import Odvg
from grounding.jobs.exports import Labelled, Question
from grounding.jobs.odvg import odvg_text
from grounding.prediction.answers import GroundedPhrase, Instance
from grounding.prediction.masks import Masker
from tests.support import command, read_json, refusal

LEFT, RIGHT = (1, 2, 30, 40), (50, 2, 90, 40)
TYPED = " **[Two zebras]** graze  by [a yeti] .\n[They] nudge [each] other."


def phrase(text, entity, boxes, head, present=0.8):
    span, instances = (TYPED.index(text), TYPED.index(text) + len(text)), [Instance(box, 0.5) for box in boxes]
    return GroundedPhrase(text, span, boxes[0], 0.5, [], head, present, instances, entity=entity)


@pytest.fixture
def photo(tmp_path):
    phrases = [
        phrase("Two zebras", 0, [LEFT, RIGHT], "zebras"),
        phrase("a yeti", 1, [LEFT], "yeti", present=0.1),
        phrase("They", 0, [LEFT, RIGHT], "zebras"),
        phrase("each", 2, [LEFT], "each"),
    ]
    questions = [Question.of(TYPED, phrases, 0.5, id="mine"), Question.of(TYPED, phrases[1:2], 0.5)]
    return Labelled(tmp_path / "photos/a.jpg", "a.jpg", (100, 50), questions)


def test_odvg_has_what_both_of_its_loaders_need(photo, tmp_path):
    (line,) = odvg_text([photo], tmp_path)
    fields = json.loads(line)
    assert (fields["id"], fields["filename"], fields["width"], fields["height"]) == ("mine", "photos/a.jpg", 100, 50)
    caption, regions = fields["grounding"].values()
    assert caption == "Two zebras graze by a yeti. They nudge each other."
    assert [(tuple(one["bbox"]), one["phrase"], one["entity"], one["score"]) for one in regions[:2]] == [
        (box, "Two zebras", 0, 0.4) for box in (LEFT, RIGHT)
    ]
    assert [caption[start:end] for start, end in regions[0]["tokens_positive"]] == ["Two zebras", "They"]
    (tmp_path / "val.jsonl").write_text(line)
    (read,) = Odvg(tmp_path).read("val")
    assert read.phrase_texts == ["Two zebras", "They", "each"] and read.phrases[1].boxes == (LEFT, RIGHT)


def test_a_category_is_a_singular_noun(photo):
    assert [(one.annotation.label, one.more["request_id"]) for one in photo.written().boxes] == [("zebra", "mine")] * 2


def test_every_output_keeps_the_id_and_another_job_replaces_none(run, scene, tmp_path):
    lines = [{"id": 7, "image": str(scene), "caption": "[A circle] is here. [It] is red."}, {"id": "bad", "image": "x"}]
    (tmp_path / "asked.jsonl").write_text(json.dumps(lines[0]))
    asked = ["predict", "--batch", tmp_path / "asked.jsonl", "--checkpoint", run / "checkpoints/best.ckpt"]
    files = {name: tmp_path / f"out.{name}" for name in ("odvg", "jsonl", "coco")}
    printed = command(*asked, *(word for name, file in files.items() for word in (f"--{name}", file)))
    assert [json.loads(text)["id"] for text in (printed, files["odvg"].read_text(), files["jsonl"].read_text())] == [
        7
    ] * 3
    assert [(one["entity"], len(one["scores"])) for one in read_json(files["jsonl"])["phrases"]] == [(0, 1)] * 2
    assert [(one["request_id"], one["entity"]) for one in read_json(files["coco"])["annotations"]] == [(7, 0)]
    (tmp_path / "asked.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert "another job" in refusal(*asked, "--odvg", files["odvg"])


@pytest.fixture(scope="module")
def segmenter(tmp_path_factory):
    """SAM 2's architecture, narrow and with random weights."""
    from transformers import Sam2Config, Sam2ImageProcessor, Sam2Model

    config = Sam2Config()
    backbone = config.vision_config.backbone_config
    backbone.hidden_size, backbone.embed_dim_per_stage = 8, [8, 16, 32, 64]
    backbone.blocks_per_stage, backbone.global_attention_blocks = [1, 1, 1, 1], []
    config.vision_config.backbone_channel_list = [64, 32, 16, 8]
    folder = tmp_path_factory.mktemp("segmenter")
    Sam2Model(config).save_pretrained(folder)
    Sam2ImageProcessor().save_pretrained(folder)
    return str(folder)


def test_masks_come_only_when_asked_for_and_the_photo_is_encoded_once(run, scene, segmenter, monkeypatch):
    predictor, image = Predictor(run / "checkpoints/best.ckpt", segmenter=segmenter), Image.open(scene).resize((90, 60))
    plain = predictor.predict(image, "[a circle] above [a square]")
    assert plain[0].instances[0].mask is None and "_network" not in vars(predictor._masker)
    masked = predictor.predict(image, "[a circle] above [a square]", masks=True)
    monkeypatch.setattr(predictor._masker._network, "get_image_embeddings", None)
    ((other,),) = predictor.predict_many(image, ["[a triangle]"], masks=True)
    assert masked == plain and draw(image, "", masked) != draw(image, "", plain)
    for instance in (masked[1].instances[0], pickle.loads(pickle.dumps(other)).instances[0]):
        assert (instance.mask.shape, instance.mask.dtype, len(instance)) == ((60, 90), bool, 2)


def test_masks_reach_coco_files_also_from_a_job_that_goes_on(run, scene, segmenter, tmp_path, monkeypatch):
    (tmp_path / "asked.jsonl").write_text(json.dumps({"image": str(scene), "caption": "[a circle] is here"}))
    model = ["--checkpoint", run / "checkpoints/best.ckpt", "--segmenter", segmenter]
    asked = ["predict", "--batch", tmp_path / "asked.jsonl", *model, "--masks", "--coco", tmp_path / "coco.json"]
    printed = command(*asked)
    monkeypatch.setattr(Masker, "masked", None)
    assert command(*asked) == printed
    coco = COCO(tmp_path / "coco.json")
    (annotation,) = coco.anns.values()
    assert annotation["segmentation"] == json.loads(printed)["phrases"][0]["instances"][0]["segmentation"]
    assert annotation["area"] == np.count_nonzero(coco.annToMask(annotation))
