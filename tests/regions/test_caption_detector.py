"""The Grounding DINO of examples/, on a tiny random configuration. This says nothing of its accuracy."""

import pytest
import torch
import transformers
from my_ideas.grounding_dino import GroundingDino

from grounding import GroundingError, Predictor
from grounding.data.readers import Flickr30k
from grounding.io.images import read_image
from tests.support import SMALL_BERT, command, read_json


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dino")
    torch.manual_seed(0)
    backbone = transformers.SwinConfig(
        embed_dim=8, depths=[1] * 3, num_heads=[1] * 3, window_size=2, out_indices=[2, 3]
    )
    text = {
        "model_type": "bert",
        "hidden_size": 8,
        "intermediate_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    sizes = {
        f"{half}_{name}": size
        for half in ("encoder", "decoder")
        for name, size in (("ffn_dim", 8), ("attention_heads", 2))
    }
    config = transformers.GroundingDinoConfig(
        backbone_config=backbone, text_config=text, d_model=64, num_queries=20, encoder_layers=1, decoder_layers=2,
        num_feature_levels=2, init_std=0.2, **sizes,
    )  # fmt: skip
    processor = transformers.GroundingDinoImageProcessor(size={"shortest_edge": 64, "longest_edge": 64})
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMALL_BERT)
    for part in (transformers.GroundingDinoForObjectDetection(config), processor, tokenizer):
        part.save_pretrained(folder)
    return folder


@torch.no_grad()
def test_its_queries_give_its_own_logits_and_its_regions_follow_the_caption(folder, scenes):
    detector, image = GroundingDino(str(folder)), read_image(scenes / "flickr30k-images/val-0.jpg")
    regions, queries = detector.ground(image, "a red circle", [(2, 12)])
    inputs = detector.tokenizer("a red circle .", return_tensors="pt") | dict(
        detector.processor(image, return_tensors="pt")
    )
    torch.testing.assert_close(
        regions.logits(queries)[0], detector.network(**inputs).logits[0, :, 2:4].mean(1), atol=0.05, rtol=0
    )
    assert not torch.equal(regions.features, detector.ground(image, "a blue square", [(2, 13)])[0].features)


@torch.no_grad()
def test_it_reads_the_order_of_the_words_and_refuses_what_it_would_cut(folder, scene):
    detector, image = GroundingDino(str(folder)), read_image(scene)
    dog_first = detector.ground(image, "a dog left of a cat", [(0, 5)])[1]
    dog_last = detector.ground(image, "a cat left of a dog", [(14, 19)])[1]
    assert not torch.allclose(dog_first, dog_last, atol=1e-3)
    with pytest.raises(GroundingError, match="reads 256"):
        detector.ground(image, "dog " * 300, [(0, 3)])


def test_it_trains_and_predicts_what_it_was_scored_on(folder, tiny, scenes, cache, tmp_path):
    detector = ["regions._target_=my_ideas.grounding_dino.GroundingDino", f"+regions.name={folder}"]
    command(
        "train", *tiny, *detector, "data.scenes.train=4", "data.scenes.val=1", "test=false", f"output_dir={tmp_path}"
    )
    predictor, photo = Predictor(tmp_path / "checkpoints/best.ckpt", trust=True), Flickr30k(scenes).read("val")[0]
    # The brackets stand where spaces would, which leaves the detector's word pieces as they were.
    text, (first, second) = photo.captions[1].text, photo.captions[1].phrases
    marked = f"[{text[slice(*first.span)]}]{text[first.span[1] : second.span[0]]}[{text[slice(*second.span)]}]"
    scored = [boxes[0] for boxes in read_json(tmp_path / "val_predictions.json")[1]["boxes"]]
    path = scenes / "flickr30k-images" / photo.file
    assert [phrase.box for phrase in predictor.predict(path, marked)] == [pytest.approx(box, abs=0.1) for box in scored]
    assert predictor.predict(path, marked, pins={0: (1, 2, 30, 40)})[0].box == (1, 2, 30, 40)
